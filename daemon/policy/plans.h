/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Which plans may pay for a service, and the homes that carry out the one that it is on. */
#pragma once

#include "daemon/policy/services.h"

/* Sets each service's proposal. */
void plans_propose(const Tick *tick, Pool *pool);
/* Lets go of the groups that should no longer be held, and takes their homes from those that need others. */
void plans_review(Tick *tick, Pool *pool);
/* Finds homes for the groups that should be held, or for the observed ones. */
void plans_place(Tick *tick, Pool *pool, bool observed);
