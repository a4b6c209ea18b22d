/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Why can_migrate_task() refused a thread, which it does not say. Plain C, so that it can be tested for kernels that
 * are not at hand. */
#pragma once

#include <stdbool.h>

#include "base/decision.h"
#include "base/migration.h"

typedef struct {
    bool tests_eligibility; /* the kernel has the refusals that 6.14 added */
    bool delayed;           /* asleep, but still queued */
    bool moves_load;
    bool has_failed; /* the domain's failure count is above 0 */
    bool destination_has_queue;
    bool blocked_on_mutex;
    bool would_leave_preferred_llc;
    bool pinned;
    bool running;
    bool insisting;
    bool ran_lately;
} RefusalFacts;

/* A refusal counts as cache-hot only where nothing else can explain it. */
static inline BalanceVerdict refusal_explain(const RefusalFacts *facts)
{
    if (facts->pinned)
        return BALANCE_PINNED;
    if (facts->running)
        return BALANCE_RUNNING;
    bool left_asleep = facts->delayed && !facts->moves_load;
    bool may_be_ineligible = !facts->has_failed && facts->destination_has_queue;
    if ((facts->tests_eligibility && (left_asleep || may_be_ineligible || facts->blocked_on_mutex)) ||
        facts->would_leave_preferred_llc)
        return BALANCE_REFUSED;
    return !facts->insisting && facts->ran_lately ? BALANCE_HOT : BALANCE_REFUSED;
}
