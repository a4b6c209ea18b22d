/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The one table of features. Inference and the recorder are built from it; traces and model files carry its names. */
#pragma once

/* X(id, name, meaning). "Lately" is a mean that fades in 0.3 s, "for a while" one that fades in 2 s.
 * A rate is log(1 + events a second). */
#define FEATURES(X) \
    X(RUN, "run", "share of the time that it ran, lately") \
    X(WAIT, "wait", "share of the time that it waited for a CPU, lately") \
    X(RUN_NOW, "run_now", "share of the last tick that it ran") \
    X(WAIT_NOW, "wait_now", "share of the last tick that it waited") \
    X(RUNNABLE, "runnable", "1 if it is running or waiting now") \
    X(SLEEP_RATE, "sleep_rate", "voluntary switches, lately") \
    X(PREEMPT_RATE, "preempt_rate", "preemptions, lately") \
    X(MIGRATION_RATE, "migration_rate", "migrations by balancing, lately") \
    X(MIGRATION_RATE_SLOW, "migration_rate_slow", "migrations by balancing, for a while") \
    X(FORCED_RATE, "forced_rate", "forced migrations, lately") \
    X(FORCED_RATE_SLOW, "forced_rate_slow", "forced migrations, for a while") \
    X(PEER_MIGRATION_RATE, "peer_migration_rate", "migrations by balancing per free busy thread, for a while") \
    X(PEER_FORCED_RATE, "peer_forced_rate", "forced migrations per free busy thread, for a while") \
    X(QUEUE, "queue", "log(1 + runnable threads on its CPU now)") \
    X(MEAN_QUEUE, "mean_queue", "log(1 + mean runnable threads on its CPU in the last tick)") \
    X(IMBALANCE, "imbalance", "how much longer its CPU's queue was than the shortest, as a share of both") \
    X(CPU_IDLE, "cpu_idle", "share of the last tick that its CPU was idle") \
    X(BEST_IDLE, "best_idle", "share of the last tick that the idlest CPU was idle") \
    X(BALANCE_FAILURES, "balance_failures", "log(1 + failed balances in a row), on the CPU that has the most") \
    X(TRACED, "traced", "1 if BPF gave causes and balancer state") \
    X(HAS_IPC, "has_ipc", "1 if IPC has been read") \
    X(IPC, "ipc", "its latest instructions per cycle; meaningless unless has_ipc")

#define X(id, name, meaning) FEATURE_##id,
typedef enum {
    FEATURES(X) FEATURE_COUNT
} Feature;
#undef X

typedef struct {
    float values[FEATURE_COUNT];
} FeatureRow;

/* The chance of a migration in the next 100 ms. */
typedef struct {
    float forced;
    float any;
} Risk;

extern const char *const feature_names[FEATURE_COUNT];

/* -1 if no feature has that name. */
int feature_find(const char *name);
