/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What one tick learned about the machine. Sources fill it; the model and the policy read it. */
#pragma once

#include "base/cgroup.h"
#include "base/cleanup.h"
#include "base/cpuset.h"
#include "base/decision.h"
#include "base/migration.h"
#include "base/pod.h"
#include "base/thread.h"

#define NICE_0_WEIGHT 1024

/* Facts that bear on whether a thread may be held. */
typedef enum {
    TRAIT_UNEXAMINED = 1 << 0, /* its facts have not been, or cannot be, read */
    TRAIT_SYSTEM = 1 << 1,     /* a kernel thread, PID 1, a container runtime, or plbd */
    TRAIT_REALTIME = 1 << 2,
    TRAIT_OWN_MASK = 1 << 3,
    TRAIT_THROTTLED = 1 << 4,
    TRAIT_READS_MASK = 1 << 5, /* it reads its mask, or forks, too often to be made to wait */
    TRAIT_CLAIMED = 1 << 6,    /* by another instance */
    TRAIT_WORKER = 1 << 7,     /* not a program's main thread: a later thread, or a process that has not execed */
    TRAIT_PREFERENCE = 1 << 8, /* it has preferred CPUs, from us or from anyone */
    /* Older traces use the five bits between. */
    TRAIT_VCPU = 1 << 14,      /* it has run a virtual machine's code */
    TRAIT_EXCLUSIVE = 1 << 15, /* the kubelet has given all its CPUs to one container */
    TRAIT_UNWATCHED = 1 << 16, /* its reads of its mask cannot be made to wait */
} Trait;

/* Counts and times cover the snapshot's span. */
typedef struct {
    ThreadId id;
    pid_t pid;
    char name[THREAD_NAME_SIZE];    /* raw bytes: pass through text_safe() before showing */
    char program[THREAD_NAME_SIZE]; /* its process's name, likewise; empty if that is not known */
    int cpu;
    bool runnable; /* at the end of the span */
    bool has_ipc;
    float ipc;
    uint64_t run_ns;
    uint64_t wait_ns;
    uint32_t switches;
    uint32_t preemptions;
    uint32_t outside_wakes; /* by a timer, a device or a thread out of scope; estimated from samples */
    uint32_t migrations[CAUSE_COUNT];
    uint32_t weight;             /* by nice and cgroup weight */
    float load_share;            /* of the load that its cgroup has on its CPU, by the kernel's averages */
    uint64_t process_start_usec; /* or its last exec, if that was seen */
    uint64_t last_fork_usec;     /* 0 if none was seen */
    uint32_t mask_stamp;         /* changes when the affinity does; 0 if the source cannot tell */
    uint32_t setting_stamp;      /* changes with the cgroup or the user; 0 if the source cannot tell */
    uint32_t program_stamp;      /* the same for a process's threads; changes at exec and with its name */

    uint32_t verdicts; /* how often the load balancer considered it */
    uint32_t hot_refusals;
    int puller;          /* the CPU that did so last, if there are `verdicts` */
    float balancer_risk; /* of a forced migration, going by the latest refusal; 0 if none was scored */

    /* Progress. Sends on sockets are counted only along with wake-ups, and instructions only while it is on trial. */
    uint32_t messages; /* writes and sends */
    uint64_t bytes;
    uint64_t user_instructions;
    uint64_t user_ns; /* these two are sums of samples, so only their ratio counts */
    uint64_t system_ns;

    uint32_t traits;
    int rule;             /* the first rule that matches, or -1 */
    uint32_t cgroup_hash; /* equal for the threads of one cgroup */
    Quota quota;
    const char *unit;      /* raw bytes, valid until the next snapshot; or NULL */
    const PodNames *pod;   /* valid for as long; NULL if it is in no pod, or that has no name yet */
    const CpuSet *allowed; /* the mask that it would have without us; equal sets have one address */
    const CpuSet *home;    /* of its lease, if only on paper in observe mode; or NULL */
    bool narrowed;         /* that lease is real */
    bool deferred;         /* the last tick had no time for its hold or move */
    bool on_trial;
    bool may_be_counted; /* a perf counter interrupts it: false if it is real-time, isolated or to be left alone */
} ThreadSample;

/* CPU-bound threads that are out of scope, summed up. Holding others must not cost them their share. */
typedef struct {
    uint32_t count;
    uint32_t weight;
    uint64_t run_ns;
} Bystanders;

typedef struct {
    uint64_t idle_ns;
    uint64_t stolen_ns;   /* by the hypervisor or by interrupts */
    uint64_t stranded_ns; /* a thread waited here while the watched CPU was idle */
    uint64_t idle_for_ns; /* how long it has been idle now */
    float mean_queue;     /* runnable threads */
    uint32_t queue;
    uint32_t balance_failures;      /* the most in any of its scheduling domains */
    uint32_t balance_interval_msec; /* of the lowest of those */
    float load;                     /* the kernel's average, in threads of nice 0 */
    float forced_pull_msec;         /* until its first balance that may take a cache-hot thread */
    Bystanders bystanders;
    uint64_t switches; /* of all threads; 0 if not traced */
    uint64_t packets;  /* received, from anywhere; likewise */
} CpuSample;

typedef struct {
    pid_t waker;
    pid_t wakee;
    uint32_t count; /* the wake-ups that this sample stands for */
} Wake;

/* From data arriving on a socket that was accepted, to the next send on it. */
typedef struct {
    pid_t tid; /* that sent */
    uint32_t usec;
    uint32_t count; /* the requests that this sample stands for */
    int arrival_cpu;
    bool is_timed; /* its connection takes strict turns; else `usec` is no request's time */
} RequestSample;

typedef struct {
    uint64_t by_cause[CAUSE_COUNT];
    uint64_t by_distance[DISTANCE_COUNT];
    uint64_t verdicts[BALANCE_VERDICT_COUNT];
} MigrationTotals;

typedef struct {
    uint64_t time_usec;
    uint64_t span_usec;
    uint32_t seed;   /* for what the policy leaves to chance */
    bool traced;     /* by BPF; else causes, wake-ups, stranded time and balancer state are unknown */
    bool has_timing; /* forced_pull_msec and load_share, which an older trace lacks */
    bool has_verdicts;
    bool has_pmu;
    bool wakes_unsampled; /* for this span, to save their cost */
    bool switches_unseen; /* likewise; what the CPUs did is then reckoned from `threads` alone */
    bool soft;            /* leases are preferences, which a thread cannot see and its children do not inherit */
    bool unsettled;       /* a real lease stands, or a thread awaits its examination */
    bool lingering;       /* one has just ended, and a child may still inherit its mask */
    GArray *threads;      /* ThreadSample: the threads in scope that ran lately */
    GArray *cpus;         /* CpuSample, by CPU number */
    GArray *wakes;        /* Wake */
    GArray *requests;     /* RequestSample; sampled along with wake-ups */
    GArray *decisions;    /* BalanceDecision; only while they are recorded */
} Snapshot;

/* Where a CPU is. Equal numbers mean a shared core, cache, and so on. */
typedef struct {
    bool online;
    int core;
    int llc;
    int package;
    int node;
    int domain;          /* -1 for a CPU that is not to be used */
    float speed;         /* 1 for the fastest kind of core */
    float cache_deficit; /* the part of the largest last-level cache that its own lacks */
} CpuPlace;

/* A thread that may have inherited a mask. */
typedef struct {
    pid_t child;
    pid_t parent;    /* the thread that made it; 0 where the source cannot tell */
    int cpu_count;   /* in its mask at birth, if the parent is known */
    bool is_watched; /* the releaser has been asked to repair it */
} Birth;

/* What cannot wait for a tick. */
typedef struct {
    void (*on_birth)(const Birth *birth, void *context);
    void (*on_release)(pid_t tid, void *context); /* by the releaser; NULL where nothing is held */
    void *context;
} SourceHooks;

/* What a source has to tell between ticks. */
typedef struct {
    bool alarm;       /* a held thread is stranded, or a sleeping daemon has work */
    bool imminent;    /* the alarm is for a forced migration that is near */
    bool births_lost; /* some went unreported */
    bool backlog;     /* some are still to be reported */
} News;

Snapshot *snapshot_new(int cpu_limit);
void snapshot_free(Snapshot *snapshot);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Snapshot, snapshot_free)
/* Empties it for the span that ends at `now_usec`. */
void snapshot_begin(Snapshot *snapshot, uint64_t now_usec);

/* Zeroes for a CPU beyond the snapshot's limit. */
const CpuSample *snapshot_cpu(const Snapshot *snapshot, int cpu);

/* `nanoseconds` as a share of the span. */
static inline double snapshot_share(const Snapshot *snapshot, uint64_t nanoseconds)
{
    return (double)nanoseconds / (1000.0 * (double)MAX(snapshot->span_usec, 1));
}

/* Most processes are gone before a hold could pay. One that has workers has mostly started, and will stay. */
static inline uint64_t thread_min_age_usec(const ThreadSample *thread, uint64_t min_age_usec)
{
    return thread->traits & TRAIT_WORKER ? min_age_usec / 4 : min_age_usec;
}

static inline bool thread_is_young(const ThreadSample *thread, uint64_t min_age_usec, uint64_t now_usec)
{
    return now_usec < thread->process_start_usec + thread_min_age_usec(thread, min_age_usec);
}

/* Cache-hot pulls and active balances. */
uint32_t thread_forced_migrations(const ThreadSample *thread);
/* Those that the kernel's balancing chose, at wake-up or later; not those that a mask or an exec caused. */
uint32_t thread_balancing_migrations(const ThreadSample *thread);
uint64_t thread_all_migrations(const ThreadSample *thread);
void migration_totals_add(MigrationTotals *totals, const MigrationTotals *more);
uint64_t migration_totals_sum(const MigrationTotals *totals);
