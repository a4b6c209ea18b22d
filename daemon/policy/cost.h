/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The one cost of a pool's placement, in seconds lost per second. Its terms are queueing, slow or shared cores, lag
 * behind a fair share, wake-ups and forecast migrations across caches, IPC contention, caches that are small or not the
 * service's, and the moves to get there. Free threads are not in it: the kernel moves them to wherever we leave room.
 */
#pragma once

#include "daemon/policy/pool.h"

/* Enters the foreign load, and the groups that are really held; or, on top of those, the ones that are only observed.
 */
void cost_fill(const Tick *tick, Pool *pool, bool observed);
/* What it would add to have the group, which must be in no home, in this one. */
double cost_of_entering(const Group *group, Home *home);
/* What it would save to take the group out of its home. */
double cost_of_staying(const Group *group);
/* The part of that which is for being apart from its service, or in a small cache. */
double cost_of_cache(const Group *group, const Home *home);
/* These change the homes' loads, and not the group. */
void cost_enter(const Group *group, Home *home);
void cost_leave(const Group *group, Home *home);
/* 0 for no move; negative if the move is not allowed. */
double cost_of_moving(const Tick *tick, const Pool *pool, const Group *group, const Home *from, const Home *to);
/* What the shortest move would cost. */
double cost_of_any_move(const Pool *pool, const Group *group);
/* The part of their share that the home's threads go without; negative where they get more. */
double cost_shortfall(const Home *home);
