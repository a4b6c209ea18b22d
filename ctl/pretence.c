/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/pretence.h"

#include "daemon/settings/rules.h"

typedef struct {
    ThreadRecord record;
    const CpuSet *home;
    bool narrowed;
} PretendedLease;

Pretence *pretence_new(const Settings *settings, const Model *model)
{
    Pretence *pretence = g_new(Pretence, 1);
    *pretence = (Pretence){settings, model, .forecaster = forecaster_new(), .homes = cpuset_pool_new()};
    return pretence;
}

static void forget_machine(Pretence *pretence)
{
    g_clear_pointer(&pretence->policy, policy_free);
    g_clear_pointer(&pretence->topology, topology_free);
    g_clear_pointer(&pretence->leases, thread_table_free);
}

void pretence_free(Pretence *pretence)
{
    forget_machine(pretence);
    forecaster_free(pretence->forecaster);
    cpuset_pool_free(pretence->homes);
    g_free(pretence);
}

static void annotate(Pretence *pretence, Snapshot *snapshot)
{
    ARRAY_FOREACH (ThreadSample, thread, snapshot->threads) {
        const PretendedLease *lease = thread_table_touch(pretence->leases, thread->id);
        thread->rule = rules_match(pretence->settings, &(RuleSubject){.thread = thread->name, .uid = (uid_t)-1});
        thread->home = lease->home;
        thread->narrowed = lease->narrowed;
    }
}

static void pretend(Pretence *pretence, const Action *action)
{
    pretence->released += !action->home;
    PretendedLease *lease = thread_table_find(pretence->leases, action->thread.tid);
    if (!lease || !thread_id_equal(lease->record.id, action->thread))
        return;
    pretence->taken += action->home && !lease->home;
    pretence->moved += action->home && lease->home;
    lease->home = action->home ? cpuset_pool_intern(pretence->homes, action->home) : NULL;
    lease->narrowed = action->home && !action->observe;
}

const Decision *pretence_tick(Pretence *pretence, const TraceTick *tick)
{
    /* As in the daemon, the leases end and the policy begins afresh. */
    if (tick->places) {
        forget_machine(pretence);
        pretence->topology = topology_from_places(LEVEL_CUSTOM, tick->places);
        pretence->policy = policy_new(pretence->topology);
        pretence->leases = thread_table_new(sizeof(PretendedLease), NULL, NULL);
    }
    annotate(pretence, tick->snapshot);
    const Risk *risks = forecaster_update(pretence->forecaster, pretence->model, pretence->settings->forecast,
                                          tick->snapshot, &pretence->topology->online);
    const Decision *decision = policy_decide(pretence->policy, tick->snapshot, risks, pretence->settings);
    ARRAY_FOREACH (Action, action, decision->actions)
        pretend(pretence, action);
    thread_table_sweep(pretence->leases);
    return decision;
}
