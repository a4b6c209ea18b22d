/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/policy/ipc_rule.h"

#include <math.h>

static Home *next_domain(const Tick *tick, const Pool *pool, const Group *group)
{
    GPtrArray *domains = pool->homes.levels[HOME_DOMAIN];
    const Home *current = group->home ?: homes_around(&pool->homes, group->members->sample->cpu, HOME_DOMAIN);
    guint index = 0;
    if (!g_ptr_array_find(domains, current, &index))
        return NULL;
    for (guint step = 1; step < domains->len; step++) {
        Home *next = home_at(domains, (index + step) % domains->len);
        if (home_distance(current, next, tick->settings->cross_numa) >= 0)
            return next;
    }
    return NULL;
}

static Reason apply(Tick *tick, const Pool *pool, Group *group)
{
    ThreadState *thread = group->members;
    if (thread->demand < thread->profile->min_busy) {
        if (tick->now_usec >= group->busy_usec + thread->profile->lease_usec)
            group_release(group, REASON_QUIET);
        return REASON_QUIET;
    }
    group->busy_usec = tick->now_usec;
    if (!thread->sample->has_ipc)
        return REASON_NO_IPC;

    float reading = thread->sample->ipc;
    float *threshold = &thread->ipc.best;
    if (reading >= *threshold) {
        *threshold = *threshold > 0 ? reading : floorf(reading * 100) / 100;
        return REASON_IPC_STEADY;
    }
    Home *home = next_domain(tick, pool, group);
    if (!home || tick->move_budget <= 0)
        return home ? REASON_RATE_LIMITED : REASON_NO_ROOM;
    *threshold = 0;
    group_hold(tick, group, home, REASON_CONTENTION);
    return REASON_CONTENTION;
}

void ipc_rule_apply(Tick *tick, Pool *pool)
{
    POINTERS_FOREACH (Group, group, pool->groups) {
        Reason reason = apply(tick, pool, group);
        group->reason = group->home ? group->reason : reason;
    }
}
