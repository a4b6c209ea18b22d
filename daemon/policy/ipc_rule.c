/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Policy `ipc`, the published PLB rule, kept as a baseline. It has no groups, no fairness and no guard. */
#include <math.h>

#include "daemon/policy/state.h"

static Home *next_domain(const Policy *policy, const Pool *pool, const ThreadState *thread)
{
    const Bin *core = pool_core(policy, pool, thread->sample->cpu);
    const Bin *current = thread->home ? home_bin(thread->home) : core;
    if (!current)
        return NULL;
    current = current->domain ?: current;
    const Bin *domains = (const Bin *)(void *)pool->domains->data;
    for (guint step = 1; step < pool->domains->len; step++) {
        const Bin *next = &domains[((guint)(current - domains) + step) % pool->domains->len];
        if (bin_distance(policy, current, next) >= 0)
            return next->home;
    }
    return NULL;
}

static Reason apply(Policy *policy, const Pool *pool, ThreadState *thread)
{
    if (thread->demand < thread->profile->min_busy) {
        if (policy->now_usec >= thread->busy_usec + thread->profile->lease_usec)
            thread_release(policy, thread, REASON_QUIET);
        return REASON_QUIET;
    }
    thread->busy_usec = policy->now_usec;
    if (!thread->sample->has_ipc)
        return REASON_NO_IPC;

    float reading = thread->sample->ipc;
    float *threshold = &thread->ipc.best;
    if (reading >= *threshold) {
        *threshold = *threshold > 0 ? reading : floorf(reading * 100) / 100;
        return REASON_IPC_STEADY;
    }
    Home *home = next_domain(policy, pool, thread);
    if (!home || policy->move_budget <= 0)
        return home ? REASON_RATE_LIMITED : REASON_NO_ROOM;
    *threshold = 0;
    thread_hold(policy, thread, home, REASON_CONTENTION);
    return REASON_CONTENTION;
}

void ipc_rule_apply(Policy *policy, Pool *pool)
{
    for (guint i = 0; i < pool->members->len; i++) {
        ThreadState *thread = pool->members->pdata[i];
        if (thread->eligible)
            thread->reason = apply(policy, pool, thread);
    }
}
