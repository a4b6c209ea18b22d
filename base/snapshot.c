/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "base/snapshot.h"

#include <string.h>

#include "base/clock.h"

#define X(id, name) name,
const char *const balance_verdict_names[BALANCE_VERDICT_COUNT] = {BALANCE_VERDICTS(X)};
const char *const migration_cause_names[CAUSE_COUNT] = {MIGRATION_CAUSES(X)};
const char *const migration_distance_names[DISTANCE_COUNT] = {MIGRATION_DISTANCES(X)};
#undef X

Snapshot *snapshot_new(int cpu_limit)
{
    Snapshot *snapshot = g_new0(Snapshot, 1);
    snapshot->threads = array_new(ThreadSample);
    snapshot->cpus = g_array_set_size(array_new(CpuSample), (guint)cpu_limit);
    snapshot->wakes = array_new(Wake);
    snapshot->requests = array_new(RequestSample);
    snapshot->decisions = array_new(BalanceDecision);
    return snapshot;
}

void snapshot_free(Snapshot *snapshot)
{
    g_array_unref(snapshot->threads);
    g_array_unref(snapshot->cpus);
    g_array_unref(snapshot->wakes);
    g_array_unref(snapshot->requests);
    g_array_unref(snapshot->decisions);
    g_free(snapshot);
}

void snapshot_begin(Snapshot *snapshot, uint64_t now_usec)
{
    snapshot->span_usec = MAX(advance(snapshot->time_usec, now_usec), 1);
    snapshot->time_usec = now_usec;
    g_array_set_size(snapshot->threads, 0);
    g_array_set_size(snapshot->wakes, 0);
    g_array_set_size(snapshot->requests, 0);
    g_array_set_size(snapshot->decisions, 0);
    snapshot->has_timing = snapshot->has_verdicts = false;
    ARRAY_FOREACH (CpuSample, cpu, snapshot->cpus)
        *cpu = (CpuSample){0};
}

const CpuSample *snapshot_cpu(const Snapshot *snapshot, int cpu)
{
    static const CpuSample nothing;
    return cpu >= 0 && (guint)cpu < snapshot->cpus->len ? &g_array_index(snapshot->cpus, CpuSample, cpu) : &nothing;
}

uint32_t thread_forced_migrations(const ThreadSample *thread)
{
    return thread->migrations[CAUSE_FORCED] + thread->migrations[CAUSE_ACTIVE];
}

uint32_t thread_balancing_migrations(const ThreadSample *thread)
{
    return thread_forced_migrations(thread) + thread->migrations[CAUSE_WAKEUP] + thread->migrations[CAUSE_PULL] +
           thread->migrations[CAUSE_UNKNOWN];
}

uint64_t thread_all_migrations(const ThreadSample *thread)
{
    uint64_t sum = 0;
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        sum += thread->migrations[cause];
    return sum;
}

void migration_totals_add(MigrationTotals *totals, const MigrationTotals *more)
{
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        totals->by_cause[cause] += more->by_cause[cause];
    for (int distance = 0; distance < DISTANCE_COUNT; distance++)
        totals->by_distance[distance] += more->by_distance[distance];
    for (int verdict = 0; verdict < BALANCE_VERDICT_COUNT; verdict++)
        totals->verdicts[verdict] += more->verdicts[verdict];
}

uint64_t migration_totals_sum(const MigrationTotals *totals)
{
    uint64_t sum = 0;
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        sum += totals->by_cause[cause];
    return sum;
}
