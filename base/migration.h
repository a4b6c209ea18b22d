/* SPDX-License-Identifier: GPL-2.0-or-later */
/* How migrations are classified. The BPF programs include this too, so it includes nothing. */
#pragma once

#define MIGRATION_CAUSES(X) \
    X(WAKEUP, "wakeup") \
    X(PULL, "pull") \
    X(FORCED, "forced") \
    X(ACTIVE, "active_balance") \
    X(AFFINITY, "affinity") \
    X(EXEC, "exec") \
    X(STOPPER, "numa_or_hotplug") \
    X(REALTIME, "realtime") \
    X(UNKNOWN, "unknown")

#define MIGRATION_DISTANCES(X) \
    X(SMT, "smt") \
    X(SAME_LLC, "same_llc") \
    X(OTHER_LLC, "other_llc") \
    X(OTHER_NODE, "other_node") \
    X(UNKNOWN, "unknown")

/* What the load balancer answers when it asks whether it may pull a thread. All but the first three are refusals. */
#define BALANCE_VERDICTS(X) \
    X(ALLOWED, "allowed") \
    X(FORCED, "forced") \
    X(ACTIVE, "active_balance") \
    X(PINNED, "pinned") \
    X(RUNNING, "running") \
    X(HOT, "cache_hot") \
    X(REFUSED, "other_refusal") \
    X(THROTTLED, "throttled") \
    X(NO_GAIN, "no_gain") \
    X(PREFERENCE, "preference")

#define X(id, name) BALANCE_##id,
typedef enum {
    BALANCE_VERDICTS(X) BALANCE_VERDICT_COUNT
} BalanceVerdict;
#undef X

#define X(id, name) CAUSE_##id,
typedef enum {
    MIGRATION_CAUSES(X) CAUSE_COUNT
} MigrationCause;
#undef X

#define X(id, name) DISTANCE_##id,
typedef enum {
    MIGRATION_DISTANCES(X) DISTANCE_COUNT
} MigrationDistance;
#undef X

/* Where the balancer's decisions are scored. */
typedef enum {
    SCORING_AUTO,
    SCORING_KERNEL,
    SCORING_DAEMON,
    SCORING_OFF,
} Scoring;

extern const char *const balance_verdict_names[BALANCE_VERDICT_COUNT];
extern const char *const migration_cause_names[CAUSE_COUNT];
extern const char *const migration_distance_names[DISTANCE_COUNT];
