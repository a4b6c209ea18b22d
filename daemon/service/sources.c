/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/sources.h"

#include "base/clock.h"
#include "base/proc_source.h"

struct Sources {
    ProcSource *proc;
    uint64_t migrations;
};

Sources *sources_open(const Scope *scope, const Settings *settings, BirthHook *on_birth, void *context)
{
    Sources *sources = g_new0(Sources, 1);
    sources->proc = proc_source_new(scope, on_birth, context);
    return sources;
}

void sources_close(Sources *sources)
{
    proc_source_free(sources->proc);
    g_free(sources);
}

void sources_set_topology(Sources *sources, const Topology *topology)
{
}

int sources_descriptor(const Sources *sources)
{
    return -1;
}

News sources_drain(Sources *sources)
{
    return (News){.births_lost = !proc_source_drain(sources->proc)};
}

void sources_sample(Sources *sources, Snapshot *snapshot)
{
    snapshot_begin(snapshot, clock_now_usec());
    proc_source_sample(sources->proc, snapshot);
    ARRAY_FOREACH (ThreadSample, thread, snapshot->threads)
        sources->migrations += thread->migrations[CAUSE_UNKNOWN];
}

void sources_mark_held(Sources *sources, pid_t tid, bool held)
{
}

void sources_arm(Sources *sources, const GArray *watches, bool report_births, bool dormant)
{
}

MigrationTotals sources_migrations(const Sources *sources)
{
    return (MigrationTotals){.by_cause[CAUSE_UNKNOWN] = sources->migrations,
                             .by_distance[DISTANCE_UNKNOWN] = sources->migrations};
}

void sources_describe(const Sources *sources, json_object *object)
{
    json_set_text(object, "activity", "proc");
    json_set_text(object, "binding", "sched_setaffinity");
}
