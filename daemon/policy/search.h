/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The one local search that lowers the cost: it finds a home for a group, and moves or swaps those that have one. */
#pragma once

#include "daemon/policy/pool.h"

/* False if the group has outgrown its home, or could do with fewer domains. */
bool search_still_fits(const Pool *pool, const Group *group);
/* For a group that has no home: `wish` if that can be reached, or else, unless it is anchored, the cheapest of its
 * level. NULL, with a reason, if there is no place. */
Home *search_find_home(const Tick *tick, Pool *pool, const Group *group, Home *wish, Reason *obstacle);
/* Makes the moves and swaps that pay, among the really held groups or among the observed ones. */
void search_improve(Tick *tick, Pool *pool, bool observed);
