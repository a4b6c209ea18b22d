/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What each thread of a pool would run if the pool's CPUs were shared perfectly, by weight, and who is behind that. */
#pragma once

#include "daemon/policy/pool.h"

/* The longest that a thread with this share may go without running, and still be treated fairly. */
double share_round_seconds(double share);
/* Gives each member its share, and each group its lag and its load. */
void shares_divide(const Tick *tick, Pool *pool);
