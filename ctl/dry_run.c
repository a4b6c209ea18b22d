/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/dry_run.h"

#include "daemon/settings/rules.h"

typedef struct {
    ThreadRecord record;
    const CpuSet *home;
    bool narrowed;
} AssumedLease;

DryRun *dry_run_new(const Settings *settings, const Model *model)
{
    DryRun *dry_run = g_new(DryRun, 1);
    *dry_run = (DryRun){settings, model, .homes = cpuset_pool_new()};
    return dry_run;
}

static void forget_machine(DryRun *dry_run)
{
    g_clear_pointer(&dry_run->topology, topology_free);
    g_clear_pointer(&dry_run->leases, thread_table_free);
}

void dry_run_free(DryRun *dry_run)
{
    g_clear_pointer(&dry_run->engine, engine_free);
    forget_machine(dry_run);
    cpuset_pool_free(dry_run->homes);
    g_free(dry_run);
}

static void annotate(DryRun *dry_run, Snapshot *snapshot)
{
    ARRAY_FOREACH (ThreadSample, thread, snapshot->threads) {
        const AssumedLease *lease = thread_table_touch(dry_run->leases, thread->id);
        thread->rule = rules_match(dry_run->settings, &(RuleSubject){.thread = thread->name, .uid = (uid_t)-1});
        thread->home = lease->home;
        thread->narrowed = lease->narrowed;
    }
}

static void assume_done(DryRun *dry_run, const Action *action)
{
    dry_run->released += !action->home;
    AssumedLease *lease = thread_table_find(dry_run->leases, action->thread.tid);
    if (!lease || !thread_id_equal(lease->record.id, action->thread))
        return;
    dry_run->taken += action->home && !lease->home;
    dry_run->moved += action->home && lease->home;
    lease->home = action->home ? cpuset_pool_intern(dry_run->homes, action->home) : NULL;
    lease->narrowed = action->home && !action->observe;
}

const Decision *dry_run_tick(DryRun *dry_run, const TraceTick *tick)
{
    /* As in the daemon, the leases end and the policy begins afresh. */
    if (tick->places) {
        forget_machine(dry_run);
        dry_run->topology = topology_from_places(LEVEL_CUSTOM, tick->places);
        if (dry_run->engine)
            engine_restart(dry_run->engine, dry_run->topology);
        else
            dry_run->engine = engine_new(dry_run->topology);
        dry_run->leases = thread_table_new(sizeof(AssumedLease), NULL, NULL);
    }
    annotate(dry_run, tick->snapshot);
    const Decision *decision = engine_tick(dry_run->engine, tick->snapshot, dry_run->settings, dry_run->model);
    ARRAY_FOREACH (Action, action, decision->actions)
        assume_done(dry_run, action);
    thread_table_sweep(dry_run->leases);
    return decision;
}
