/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A large group often outgrows its home only as a batch of work ends: its neighbours have finished, and it soon will.
 * Set free, its members would be moved at nearly every wake-up. So it first overflows: for one lease, each member is
 * held in a domain by itself. That is too short for a trial, so only the guard judges it. */
#pragma once

#include "daemon/policy/pool.h"

/* Call once the pool's other groups have their homes. */
void overflow_place(Tick *tick, Pool *pool);
