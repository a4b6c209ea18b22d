/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "model/history.h"

#include <math.h>

#include "base/average.h"
#include "base/clock.h"

#define LATELY_SECONDS 0.3
#define A_WHILE_SECONDS 2.0
/* Beyond this, a longer time says no more, and would only tell how long a recording has run. */
#define LONG_AGO_MSEC 2000.0F
/* A pull can come a balance early or late. */
#define BALANCE_JITTER_MSEC 60.0F

typedef struct {
    ThreadRecord record;
    bool known;
    guint index; /* in the latest snapshot */
    Average run, wait, sleeps, preemptions;
    Average migrations, migrations_slow, forced, forced_slow, verdicts, all_moves;
    float still_msec;
    float ipc;
    Average ipc_slow;
    float window[PAST_INPUT_COUNT]; /* the past inputs of its next row */
} Past;

struct History {
    ThreadTable *threads;
    GArray *rows;
    Average peer_migrations;
    Average peer_forced;
    float peers_still_msec;
};

typedef struct {
    const Snapshot *snapshot;
    double seconds;
    float keep;
    float keep_slow;
    float shortest_mean_queue;
    uint32_t shortest_queue;
    const CpuSample *lightest;
    const GArray *pullers; /* int: the CPUs that balance, the lightest first */
    FeatureRow shared;     /* the features that are the same for every thread */
} Tick;

History *history_new(void)
{
    History *history = g_new0(History, 1);
    history->threads = thread_table_new(sizeof(Past), NULL, NULL);
    history->rows = array_new(FeatureRow);
    history->peers_still_msec = LONG_AGO_MSEC;
    return history;
}

void history_free(History *history)
{
    thread_table_free(history->threads);
    g_array_unref(history->rows);
    g_free(history);
}

static float log_of(float value)
{
    return value > 0 ? logf(1 + value) : 0;
}

static float log_rate(const Average *average)
{
    return log_of(average_value(average));
}

static float idle_share(const Snapshot *snapshot, int cpu)
{
    return (float)MIN(snapshot_share(snapshot, snapshot_cpu(snapshot, cpu)->idle_ns), 1);
}

/* As a share of both. */
static float excess(float value, float least)
{
    return MAX(value - least, 0) / MAX(value + least, 0.01F);
}

static float lengthen_stillness(float msec, bool migrated, const Tick *tick)
{
    return migrated ? 0 : MIN(msec + 1000 * (float)tick->seconds, LONG_AGO_MSEC);
}

static gint compare_lightest_first(gconstpointer left, gconstpointer right, gpointer snapshot)
{
    float difference =
        snapshot_cpu(snapshot, *(const int *)left)->load - snapshot_cpu(snapshot, *(const int *)right)->load;
    return (difference > 0) - (difference < 0);
}

/* An isolated CPU is in no scheduling domain, and so has no interval. */
static GArray *list_pullers(const Snapshot *snapshot, const CpuSet *online)
{
    GArray *pullers = array_new(int);
    CPUSET_FOREACH (cpu, online)
        if (snapshot_cpu(snapshot, cpu)->balance_interval_msec > 0)
            g_array_append_val(pullers, cpu);
    g_array_sort_with_data(pullers, compare_lightest_first, (gpointer)snapshot);
    return pullers;
}

static void describe_cpus(Tick *tick, const CpuSet *online)
{
    float *shared = tick->shared.values;
    uint32_t failures = 0;
    float queued = 0;
    CPUSET_FOREACH (cpu, online) {
        const CpuSample *sample = snapshot_cpu(tick->snapshot, cpu);
        tick->shortest_mean_queue = MIN(tick->shortest_mean_queue, sample->mean_queue);
        tick->shortest_queue = MIN(tick->shortest_queue, sample->queue);
        tick->lightest = tick->lightest && tick->lightest->load <= sample->load ? tick->lightest : sample;
        failures = MAX(failures, sample->balance_failures);
        queued += sample->mean_queue;
        shared[FEATURE_BEST_IDLE] = MAX(shared[FEATURE_BEST_IDLE], idle_share(tick->snapshot, cpu));
    }
    tick->lightest = tick->lightest ?: snapshot_cpu(tick->snapshot, -1);
    shared[FEATURE_MACHINE_QUEUE] = log_of(queued / (float)MAX(cpuset_count(online), 1));
    shared[FEATURE_BALANCE_FAILURES] = log_of((float)failures);
    shared[FEATURE_PULLER_FAILURES] = log_of((float)tick->lightest->balance_failures);
    shared[FEATURE_PULLER_INTERVAL] = log_of((float)tick->lightest->balance_interval_msec);
}

static void describe_peers(History *history, Tick *tick)
{
    const Snapshot *snapshot = tick->snapshot;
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
        history->peers_still_msec = lengthen_stillness(history->peers_still_msec, migrations > 0, tick);
    }
    tick->shared.values[FEATURE_PEER_MIGRATION_RATE] = log_rate(&history->peer_migrations);
    tick->shared.values[FEATURE_PEER_FORCED_RATE] = log_rate(&history->peer_forced);
    tick->shared.values[FEATURE_SINCE_PEER_MIGRATION] = log_of(history->peers_still_msec);
}

/* Here and below: a held thread cannot migrate, which says nothing about what it would do if it were free. */
static void fill_from_scheduler(Past *past, const ThreadSample *thread, const Tick *tick, float *row)
{
    double run = snapshot_share(tick->snapshot, thread->run_ns);
    double wait = snapshot_share(tick->snapshot, thread->wait_ns);
    double migrations = thread_balancing_migrations(thread) / tick->seconds;
    average_add(&past->run, run, tick->keep);
    average_add(&past->wait, wait, tick->keep);
    average_add(&past->sleeps, (double)advance(thread->preemptions, thread->switches) / tick->seconds, tick->keep);
    average_add(&past->preemptions, thread->preemptions / tick->seconds, tick->keep);
    average_add(&past->all_moves, (double)thread_all_migrations(thread) / tick->seconds, tick->keep_slow);
    if (!thread->narrowed) {
        average_add(&past->migrations, migrations, tick->keep);
        average_add(&past->migrations_slow, migrations, tick->keep_slow);
        past->still_msec = lengthen_stillness(past->still_msec, migrations > 0, tick);
    }
    const CpuSample *cpu = snapshot_cpu(tick->snapshot, thread->cpu);
    row[FEATURE_RUN] = MIN(average_value(&past->run), 1);
    row[FEATURE_WAIT] = MIN(average_value(&past->wait), 1);
    row[FEATURE_RUN_NOW] = (float)MIN(run, 1);
    row[FEATURE_WAIT_NOW] = (float)MIN(wait, 1);
    row[FEATURE_RUNNABLE] = thread->runnable;
    row[FEATURE_SLEEP_RATE] = log_rate(&past->sleeps);
    row[FEATURE_PREEMPT_RATE] = log_rate(&past->preemptions);
    row[FEATURE_MIGRATION_RATE] = log_rate(&past->migrations);
    row[FEATURE_MIGRATION_RATE_SLOW] = log_rate(&past->migrations_slow);
    row[FEATURE_SINCE_MIGRATION] = log_of(past->still_msec);
    row[FEATURE_QUEUE] = log_of((float)cpu->queue);
    row[FEATURE_QUEUE_GAP] = log_of((float)advance(tick->shortest_queue, cpu->queue));
    row[FEATURE_MEAN_QUEUE] = log_of(cpu->mean_queue);
    row[FEATURE_IMBALANCE] = excess(cpu->mean_queue, tick->shortest_mean_queue);
    row[FEATURE_CPU_IDLE] = idle_share(tick->snapshot, thread->cpu);
}

static void fill_from_bpf(Past *past, const ThreadSample *thread, const Tick *tick, float *row)
{
    double forced = thread_forced_migrations(thread) / tick->seconds;
    if (!thread->narrowed) {
        average_add(&past->forced, forced, tick->keep);
        average_add(&past->forced_slow, forced, tick->keep_slow);
    }
    row[FEATURE_TRACED] = 1;
    row[FEATURE_FORCED_RATE] = log_rate(&past->forced);
    row[FEATURE_FORCED_RATE_SLOW] = log_rate(&past->forced_slow);
    row[FEATURE_LOAD_IMBALANCE] = excess(snapshot_cpu(tick->snapshot, thread->cpu)->load, tick->lightest->load);
}

/* The CPU that is likeliest to pull the thread: the one that the verdicts show has just tried, or else the lightest
 * other that it may run on. Where there is none, its own stands in, and no pull is then due. */
static const CpuSample *find_puller(const ThreadSample *thread, const Tick *tick)
{
    if (thread->verdicts > 0 && thread->puller != thread->cpu)
        return snapshot_cpu(tick->snapshot, thread->puller);
    ARRAY_FOREACH (int, cpu, tick->pullers)
        if (*cpu != thread->cpu && (!thread->allowed || cpuset_has(thread->allowed, *cpu)))
            return snapshot_cpu(tick->snapshot, *cpu);
    return snapshot_cpu(tick->snapshot, thread->cpu);
}

static void fill_from_timing(Past *past, const ThreadSample *thread, const Tick *tick, float *row)
{
    const CpuSample *cpu = snapshot_cpu(tick->snapshot, thread->cpu);
    const CpuSample *puller = find_puller(thread, tick);
    float spare_msec = FORECAST_HORIZON_USEC / 1000.0F - puller->forced_pull_msec;
    float due = CLAMP(0.5F + spare_msec / BALANCE_JITTER_MSEC, 0, 1);
    row[FEATURE_HAS_TIMING] = 1;
    row[FEATURE_FORCED_PULL] = log_of(puller->forced_pull_msec);
    row[FEATURE_PULL_DUE] = cpu->queue > puller->queue ? due / (float)cpu->queue : 0;
    row[FEATURE_LOAD_SHARE] = MIN(thread->load_share, 1);
}

static void fill_from_verdicts(Past *past, const ThreadSample *thread, const Tick *tick, float *row)
{
    if (!thread->narrowed)
        average_add(&past->verdicts, thread->verdicts / tick->seconds, tick->keep);
    row[FEATURE_HAS_VERDICTS] = 1;
    row[FEATURE_VERDICT_RATE] = log_rate(&past->verdicts);
    row[FEATURE_HOT_REFUSALS] = log_of((float)thread->hot_refusals);
}

/* Threads take turns at the counters, so the latest reading stands until the next. */
static void fill_from_pmu(Past *past, const ThreadSample *thread, const Tick *tick, float *row)
{
    if (thread->has_ipc) {
        past->ipc = thread->ipc;
        average_add(&past->ipc_slow, thread->ipc, tick->keep_slow);
    }
    row[FEATURE_HAS_IPC] = 1;
    row[FEATURE_IPC] = past->ipc;
    row[FEATURE_IPC_FALL] = MAX(1 - past->ipc / MAX(average_value(&past->ipc_slow), 1e-3F), 0);
}

/* A new thread's past is taken to be like its present. */
static void commit(Past *past, const bool present[SOURCE_COUNT], float *row)
{
    const Input *inputs = feature_inputs();
    for (int index = FEATURE_COUNT; index < INPUT_COUNT; index++)
        if (present[inputs[index].source])
            row[index] = past->known ? past->window[index - FEATURE_COUNT] : row[inputs[index].feature];
    for (int index = FEATURE_COUNT; index < INPUT_COUNT; index++)
        past->window[index - FEATURE_COUNT] = row[inputs[index].age > 1 ? index - 1 : (int)inputs[index].feature];
    past->known = true;
}

const FeatureRow *history_update(History *history, const Snapshot *snapshot, const CpuSet *online)
{
    typedef void Filler(Past *, const ThreadSample *, const Tick *, float *);
    static Filler *const fillers[SOURCE_COUNT] = {fill_from_scheduler, fill_from_bpf, fill_from_timing,
                                                  fill_from_verdicts, fill_from_pmu};
    double seconds = usec_to_seconds(MAX(snapshot->span_usec, 1));
    g_autoptr(GArray) pullers = list_pullers(snapshot, online);
    Tick tick = {
        .pullers = pullers,
        .snapshot = snapshot,
        .seconds = seconds,
        .keep = average_keep(seconds, LATELY_SECONDS),
        .keep_slow = average_keep(seconds, A_WHILE_SECONDS),
        .shortest_mean_queue = 1e9F,
        .shortest_queue = UINT32_MAX,
    };
    describe_cpus(&tick, online);
    describe_peers(history, &tick);
    for (int feature = 0; feature < FEATURE_COUNT; feature++)
        if (feature_inputs()[feature].source == SOURCE_BPF && !snapshot->traced)
            tick.shared.values[feature] = 0;
    FeatureRow *rows = (FeatureRow *)(void *)g_array_set_size(history->rows, snapshot->threads->len)->data;
    FeatureRow *row = rows;
    ARRAY_FOREACH (ThreadSample, thread, snapshot->threads) {
        Past *past = thread_table_touch(history->threads, thread->id);
        const bool present[SOURCE_COUNT] = {true, snapshot->traced, snapshot->has_timing, snapshot->has_verdicts,
                                            thread->has_ipc || past->ipc_slow.mass > 0};
        past->index = (guint)(row - rows);
        *row = tick.shared;
        for (int source = 0; source < SOURCE_COUNT; source++)
            if (present[source])
                fillers[source](past, thread, &tick, row->values);
        commit(past, present, row->values);
        row++;
    }
    thread_table_sweep(history->threads);
    return rows;
}

const ThreadSample *history_find(const History *history, const Snapshot *snapshot, ThreadId thread)
{
    const Past *past = thread_table_find(history->threads, thread.tid);
    bool is_there = past && thread_id_equal(past->record.id, thread);
    return is_there ? &g_array_index(snapshot->threads, ThreadSample, past->index) : NULL;
}

float history_migration_rate(const History *history, pid_t tid)
{
    const Past *past = thread_table_find(history->threads, tid);
    return past ? average_value(&past->all_moves) : 0;
}
