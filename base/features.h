/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The one registry of features. The recorder and inference are built from it, and a trace carries it to the trainer. */
#pragma once

/* The features of a source that is missing are all 0, and one of them says so. */
#define FEATURE_SOURCES(X) \
    X(SCHEDULER, "scheduler") \
    X(BPF, "bpf") \
    X(TIMING, "timing") \
    X(VERDICTS, "verdicts") \
    X(PMU, "pmu")

/* X(id, name, unit, source, past, meaning). `past` is how many earlier ticks' values are inputs too.
 * "Lately" is a mean that fades in 0.3 s, "for a while" one that fades in 2 s. A unit log_X is log(1 + X). */
#define FEATURES(X) \
    X(RUN, "run", "share", SCHEDULER, 0, "time that it ran, lately") \
    X(WAIT, "wait", "share", SCHEDULER, 0, "time that it waited for a CPU, lately") \
    X(RUN_NOW, "run_now", "share", SCHEDULER, 0, "time that it ran in the last tick") \
    X(WAIT_NOW, "wait_now", "share", SCHEDULER, 1, "time that it waited in the last tick") \
    X(RUNNABLE, "runnable", "flag", SCHEDULER, 0, "it is running or waiting now") \
    X(SLEEP_RATE, "sleep_rate", "log_hz", SCHEDULER, 0, "voluntary switches, lately") \
    X(PREEMPT_RATE, "preempt_rate", "log_hz", SCHEDULER, 0, "preemptions, lately") \
    X(MIGRATION_RATE, "migration_rate", "log_hz", SCHEDULER, 0, "migrations by balancing, lately") \
    X(MIGRATION_RATE_SLOW, "migration_rate_slow", "log_hz", SCHEDULER, 0, "migrations by balancing, for a while") \
    X(SINCE_MIGRATION, "since_migration", "log_ms", SCHEDULER, 0, "time that it has been free without migrating") \
    X(PEER_MIGRATION_RATE, "peer_migration_rate", "log_hz", SCHEDULER, 0, \
      "migrations by balancing per free busy thread, for a while") \
    X(SINCE_PEER_MIGRATION, "since_peer_migration", "log_ms", SCHEDULER, 0, "time since any busy thread migrated") \
    X(QUEUE, "queue", "log_threads", SCHEDULER, 0, "runnable threads on its CPU now") \
    X(QUEUE_GAP, "queue_gap", "log_threads", SCHEDULER, 1, "how many more that is than on the emptiest CPU") \
    X(MEAN_QUEUE, "mean_queue", "log_threads", SCHEDULER, 0, "runnable threads on its CPU in the last tick") \
    X(MACHINE_QUEUE, "machine_queue", "log_threads", SCHEDULER, 0, "runnable threads per CPU in the last tick") \
    X(IMBALANCE, "imbalance", "share", SCHEDULER, 2, "how much longer its CPU's queue was than the shortest") \
    X(CPU_IDLE, "cpu_idle", "share", SCHEDULER, 0, "time that its CPU was idle in the last tick") \
    X(BEST_IDLE, "best_idle", "share", SCHEDULER, 0, "time that the idlest CPU was idle in the last tick") \
    X(TRACED, "traced", "flag", BPF, 0, "BPF gave causes and the balancer's state") \
    X(FORCED_RATE, "forced_rate", "log_hz", BPF, 0, "forced migrations, lately") \
    X(FORCED_RATE_SLOW, "forced_rate_slow", "log_hz", BPF, 0, "forced migrations, for a while") \
    X(PEER_FORCED_RATE, "peer_forced_rate", "log_hz", BPF, 0, "forced migrations per free busy thread, for a while") \
    X(BALANCE_FAILURES, "balance_failures", "log_count", BPF, 1, "failed balances in a row, on the CPU with the most") \
    X(LOAD_IMBALANCE, "load_imbalance", "share", BPF, 1, "how much more load its CPU has than the lightest") \
    X(PULLER_FAILURES, "puller_failures", "log_count", BPF, 2, "failed balances in a row on the lightest CPU") \
    X(PULLER_INTERVAL, "puller_interval", "log_ms", BPF, 0, "the lightest CPU's interval between balances") \
    X(HAS_TIMING, "has_timing", "flag", TIMING, 0, "the times of balances are seen") \
    X(FORCED_PULL, "forced_pull", "log_ms", TIMING, 0, "time until another CPU may pull it while cache-hot") \
    X(PULL_DUE, "pull_due", "share", TIMING, 0, "its part in a pull that falls due within 100 ms") \
    X(LOAD_SHARE, "load_share", "share", TIMING, 0, "its part in the load of its queue") \
    X(HAS_VERDICTS, "has_verdicts", "flag", VERDICTS, 0, "the balancer's verdicts are seen") \
    X(VERDICT_RATE, "verdict_rate", "log_hz", VERDICTS, 0, "how often the balancer considered it, lately") \
    X(HOT_REFUSALS, "hot_refusals", "log_count", VERDICTS, 1, "pulls refused as cache-hot in the last tick") \
    X(HAS_IPC, "has_ipc", "flag", PMU, 0, "IPC has been read") \
    X(IPC, "ipc", "per_cycle", PMU, 1, "its latest instructions per cycle") \
    X(IPC_FALL, "ipc_fall", "share", PMU, 0, "how far that is below its mean for a while")

#define X(id, name) SOURCE_##id,
typedef enum {
    FEATURE_SOURCES(X) SOURCE_COUNT
} FeatureSource;
#undef X

#define X(id, name, unit, source, past, meaning) FEATURE_##id,
typedef enum {
    FEATURES(X) FEATURE_COUNT
} Feature;
#undef X

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it makes the terms of a sum. */
#define X(id, name, unit, source, past, meaning) +(past)
enum {
    PAST_INPUT_COUNT = 0 FEATURES(X),
    INPUT_COUNT = FEATURE_COUNT + PAST_INPUT_COUNT,
};
#undef X

/* By Feature, and after those the values of earlier ticks. */
typedef struct {
    float values[INPUT_COUNT];
} FeatureRow;

typedef struct {
    char name[32]; /* an earlier tick's is NAME_AGE */
    Feature feature;
    int age; /* in ticks. An input of age 2 or more follows the one that is a tick younger. */
    FeatureSource source;
    const char *unit;
    const char *meaning;
} Input;

/* The chance of a migration in the next 100 ms. */
typedef struct {
    float forced;
    float any;
} Risk;

/* A risk is the chance of a migration within this time. */
#define FORECAST_HORIZON_USEC 100000

typedef enum {
    FORECAST_AUTO,  /* the model and what is learned on site, unless they do worse than the rule */
    FORECAST_MODEL, /* as it was trained */
    FORECAST_RULE,  /* "it migrated recently" */
} ForecastMode;

extern const char *const feature_source_names[SOURCE_COUNT];

/* INPUT_COUNT of them, in the order of a row. */
const Input *feature_inputs(void);
/* The index in a row; -1 if no input has that name. */
int feature_find(const char *name);
