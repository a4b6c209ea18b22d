/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The veto. Whatever the evidence says, a group is let go if it waits beside an idle CPU, falls behind its share, or
 * starves a bystander. */
#pragma once

#include "daemon/policy/decision.h"
#include "daemon/policy/pool.h"

/* `watched` is the array of Watch under which the snapshot was taken. */
void guard_check(const Tick *tick, Pool *pool, const GArray *watched);
/* Fills in the Watch of each CPU that the pool's groups are held on. */
void guard_watch(const Tick *tick, Pool *pool, GArray *watches);
