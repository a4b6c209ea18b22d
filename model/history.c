/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "model/history.h"

#include <math.h>

#include "base/average.h"
#include "base/clock.h"

#define LATELY_SECONDS 0.3
#define A_WHILE_SECONDS 2.0
#define BUSY_DEMAND 0.1

typedef struct {
    ThreadRecord record;
    Average run, wait, sleeps, preemptions;
    Average migrations, migrations_slow, forced, forced_slow;
    bool has_ipc;
    float ipc;
} Past;

struct History {
    ThreadTable *threads;
    GArray *rows;
    Average peer_migrations;
    Average peer_forced;
};

typedef struct {
    const Snapshot *snapshot;
    double seconds;
    float keep;
    float keep_slow;
    float shortest_queue;
    FeatureRow shared; /* the features that are the same for every thread */
} Tick;

History *history_new(void)
{
    History *history = g_new0(History, 1);
    history->threads = thread_table_new(sizeof(Past), NULL, NULL);
    history->rows = array_new(FeatureRow);
    return history;
}

void history_free(History *history)
{
    thread_table_free(history->threads);
    g_array_unref(history->rows);
    g_free(history);
}

static float log_rate(const Average *average)
{
    return logf(1 + average_value(average));
}

static float idle_share(const Snapshot *snapshot, int cpu)
{
    return (float)MIN(snapshot_share(snapshot, snapshot_cpu(snapshot, cpu)->idle_ns), 1);
}

static void describe_machine(History *history, Tick *tick, const CpuSet *online)
{
    const Snapshot *snapshot = tick->snapshot;
    float *shared = tick->shared.values;
    uint32_t failures = 0;
    tick->shortest_queue = INFINITY;
    CPUSET_FOREACH (cpu, online) {
        const CpuSample *sample = snapshot_cpu(snapshot, cpu);
        tick->shortest_queue = MIN(tick->shortest_queue, sample->mean_queue);
        failures = MAX(failures, sample->balance_failures);
        shared[FEATURE_BEST_IDLE] = MAX(shared[FEATURE_BEST_IDLE], idle_share(snapshot, cpu));
    }
    double peers = 0;
    double migrations = 0;
    double forced = 0;
    ARRAY_FOREACH (ThreadSample, thread, snapshot->threads) {
        if (thread->narrowed || snapshot_share(snapshot, thread->run_ns + thread->wait_ns) < BUSY_DEMAND)
            continue;
        peers++;
        migrations += thread_balancing_migrations(thread);
        forced += thread_forced_migrations(thread);
    }
    if (peers > 0) {
        average_add(&history->peer_migrations, migrations / peers / tick->seconds, tick->keep_slow);
        average_add(&history->peer_forced, forced / peers / tick->seconds, tick->keep_slow);
    }
    shared[FEATURE_PEER_MIGRATION_RATE] = log_rate(&history->peer_migrations);
    shared[FEATURE_PEER_FORCED_RATE] = log_rate(&history->peer_forced);
    shared[FEATURE_BALANCE_FAILURES] = logf(1 + (float)failures);
    shared[FEATURE_TRACED] = snapshot->traced;
}

static void remember(Past *past, const ThreadSample *thread, const Tick *tick)
{
    average_add(&past->run, snapshot_share(tick->snapshot, thread->run_ns), tick->keep);
    average_add(&past->wait, snapshot_share(tick->snapshot, thread->wait_ns), tick->keep);
    average_add(&past->sleeps, (double)advance(thread->preemptions, thread->switches) / tick->seconds, tick->keep);
    average_add(&past->preemptions, thread->preemptions / tick->seconds, tick->keep);
    if (thread->has_ipc) {
        past->has_ipc = true;
        past->ipc = thread->ipc;
    }
    /* A held thread cannot migrate, which says nothing about what it would do if it were free. */
    if (thread->narrowed)
        return;
    double migrations = thread_balancing_migrations(thread) / tick->seconds;
    double forced = thread_forced_migrations(thread) / tick->seconds;
    average_add(&past->migrations, migrations, tick->keep);
    average_add(&past->migrations_slow, migrations, tick->keep_slow);
    average_add(&past->forced, forced, tick->keep);
    average_add(&past->forced_slow, forced, tick->keep_slow);
}

static void describe_thread(const Past *past, const ThreadSample *thread, const Tick *tick, float *row)
{
    const CpuSample *cpu = snapshot_cpu(tick->snapshot, thread->cpu);
    float shortest = MIN(tick->shortest_queue, cpu->mean_queue);
    row[FEATURE_RUN] = MIN(average_value(&past->run), 1);
    row[FEATURE_WAIT] = MIN(average_value(&past->wait), 1);
    row[FEATURE_RUN_NOW] = (float)MIN(snapshot_share(tick->snapshot, thread->run_ns), 1);
    row[FEATURE_WAIT_NOW] = (float)MIN(snapshot_share(tick->snapshot, thread->wait_ns), 1);
    row[FEATURE_RUNNABLE] = thread->runnable;
    row[FEATURE_SLEEP_RATE] = log_rate(&past->sleeps);
    row[FEATURE_PREEMPT_RATE] = log_rate(&past->preemptions);
    row[FEATURE_MIGRATION_RATE] = log_rate(&past->migrations);
    row[FEATURE_MIGRATION_RATE_SLOW] = log_rate(&past->migrations_slow);
    row[FEATURE_FORCED_RATE] = log_rate(&past->forced);
    row[FEATURE_FORCED_RATE_SLOW] = log_rate(&past->forced_slow);
    row[FEATURE_QUEUE] = logf(1 + (float)cpu->queue);
    row[FEATURE_MEAN_QUEUE] = logf(1 + cpu->mean_queue);
    row[FEATURE_IMBALANCE] = (cpu->mean_queue - shortest) / MAX(cpu->mean_queue + shortest, 0.01F);
    row[FEATURE_CPU_IDLE] = idle_share(tick->snapshot, thread->cpu);
    row[FEATURE_HAS_IPC] = past->has_ipc;
    row[FEATURE_IPC] = past->ipc;
}

const FeatureRow *history_update(History *history, const Snapshot *snapshot, const CpuSet *online)
{
    double seconds = usec_to_seconds(MAX(snapshot->span_usec, 1));
    Tick tick = {
        .snapshot = snapshot,
        .seconds = seconds,
        .keep = average_keep(seconds, LATELY_SECONDS),
        .keep_slow = average_keep(seconds, A_WHILE_SECONDS),
    };
    describe_machine(history, &tick, online);
    g_array_set_size(history->rows, 0);
    ARRAY_FOREACH (ThreadSample, thread, snapshot->threads) {
        Past *past = thread_table_touch(history->threads, thread->id);
        FeatureRow row = tick.shared;
        remember(past, thread, &tick);
        describe_thread(past, thread, &tick, row.values);
        g_array_append_val(history->rows, row);
    }
    thread_table_sweep(history->threads);
    return (const FeatureRow *)(void *)history->rows->data;
}
