/* SPDX-License-Identifier: GPL-2.0-or-later */
/* How long a lease lasts that only the forecast speaks for. A held thread cannot migrate, so whether it is still at
 * risk shows only when it is freed. Without such an end, any threshold would be reached sooner or later, and for good.
 */
#pragma once

#include "daemon/policy/pool.h"

/* Call as the group is given a home for that motive. */
void terms_begin(const Tick *tick, Pool *pool, Group *group, Reason motive);
/* Frees the groups whose terms are over. They are held again if their risk reaches the threshold again. */
void terms_review(const Tick *tick, Pool *pool);
/* Whether its term has only just ended. Were it held at once, a forecast that is too high would never be found out. */
bool terms_keep_free(const Tick *tick, const Group *group);
