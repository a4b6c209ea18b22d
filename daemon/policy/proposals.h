/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Which groups get a home, how wide it is, and for how long. */
#pragma once

#include "daemon/policy/pool.h"

/* Lets go of the groups that should no longer be held, and takes their homes from those that need others. */
void proposals_review(const Tick *tick, Pool *pool);
/* Finds homes for the groups that should be held, or for the observed ones, and puts those that need it on trial. */
void proposals_make(Tick *tick, Pool *pool, bool observed);
