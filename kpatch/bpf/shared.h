/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the BPF programs and their loader exchange. Thread ids are those of the daemon's pid namespace. */
#pragma once

#include <linux/types.h>

#include "base/decision.h"
#include "base/migration.h"
#include "base/spill.h"

#define PROBE_MAX_THREADS 16384
/* Slots are counted in blocks, so that a sweep skips those that a burst of threads has left empty. */
#define PROBE_BLOCK_SLOTS 16
#define PROBE_BLOCKS (PROBE_MAX_THREADS / PROBE_BLOCK_SLOTS)
#define PROBE_MAX_PROCESSES 32768
#define PROBE_MAX_CGROUPS 16
#define PROBE_NAME_SIZE 16
/* A packet seldom wakes more threads than this. */
#define PROBE_WAKES_PER_PACKET 4
/* A tail needs more samples than a wake-up's edge does. */
#define PROBE_REQUESTS_PER_WAKE 4
/* A second of samples of wake-ups, with room for births. */
#define PROBE_RING_BYTES (1024 * 1024)
#define PROBE_NO_PEER (-1)
#define PROBE_BYSTANDER 0x80000000U
#define PROBE_NO_SLOT 0xffffffffU
/* In a request to a releaser: the rest is not a slot, but a CPU whose threads are all to be released. */
#define PROBE_SPILL 0x80000000U
/* One of them may be behind the thread that waits for it. */
#define PROBE_RELEASERS 2

/* Adds a value to a stamp, which tells whether what went into it has changed. */
static inline __u32 mix(__u64 stamp, __u64 value)
{
    return ((stamp ^ value) * 0x9e3779b97f4a7c15ULL + value) >> 32;
}

/* The kernel's own running totals for a thread, and ours. */
struct probe_counters {
    __u64 run_ns;
    __u64 wait_ns;
    __u64 user_ns;
    __u64 system_ns;
    __u64 bytes;
    __u32 outside_wakes;
    __u32 messages;
    __u32 sleeps;
    __u32 preemptions;
    __u32 migrations[CAUSE_COUNT];
    __u32 verdicts;
    __u32 hot_refusals;
    __u32 scored_refusals;
};

/* Our part in one thread's affinity mask. Tasks are given by their addresses. */
struct probe_mask {
    __u64 release;  /* the daemon's address of the CpuSet that gives it back */
    __u64 narrower; /* the daemon's task, while that writes the mask */
    __u64 reader;   /* the task that last began to read it */
    __u64 asked_ns; /* when one first waited, since it was last narrowed */
    __u64 paid_ns;  /* when time will have made up for its reads and births; these two count from boot */
    __u64 free_until_ns;
    __u32 stamp; /* of the last two masks that we gave it */
    __u32 previous_stamp;
    __s32 only_cpu;        /* of the last one; -1 if that has more */
    __u32 released_sleeps; /* how often the thread had slept when a releaser last came */
    __u32 is_ours;
    __u32 is_ending;    /* the daemon is about to give it back for good */
    __u32 was_released; /* by a releaser */
    __u32 was_released_before;
    __u32 has_timed_out;
    __u32 is_asked[PROBE_RELEASERS];
};

struct probe_releaser {
    __u64 task;
    __u32 cpu;
    __u32 slot;      /* that it is at now, or PROBE_NO_SLOT */
    __u32 waiters;   /* on its CPU */
    __u32 displaced; /* those that have asked for it too */
    __u32 is_writing;
    __u32 overlaps_narrowing;
};

struct probe_mask_counts {
    __u64 reads;
    __u64 waits;
    __u64 timeouts;
    __u64 wait_ns;
};

/* Each with its argument. */
enum probe_mask_step {
    PROBE_ENLIST_RELEASER, /* which releaser */
    PROBE_WAKE_RELEASER,   /* likewise */
    PROBE_ENLIST_TESTER,
    PROBE_BEGIN_NARROWING, /* the stamp of the home; gives whether it may be written */
    PROBE_END_NARROWING,   /* whether it was */
    PROBE_BEGIN_RELEASE,   /* which releaser; gives whether the mask is to be written */
    PROBE_END_RELEASE,     /* which releaser */
    PROBE_FIND_REAPER,     /* gives its pid */
};

/* One active thread. The sweep brings it up to date; the daemon reads it in place. */
struct probe_thread {
    __u64 task; /* 0 while the slot is free */
    __u64 start_ns;
    __u64 process_start_ns;
    __u64 last_fork_ns;
    __u64 last_ran_ns;
    __u64 enrolled_run_ns;
    __u64 own_key; /* in slot_of_own_tid */
    __u32 slot;
    __u32 host_tid;
    __u32 tid; /* for a bystander, its host tid with PROBE_BYSTANDER set */
    __u32 pid;
    __u32 sweep; /* the number of the last sweep that found it alive */
    __u32 cpu;
    __u32 weight;
    __u32 load;       /* the kernel's average */
    __u32 queue_load; /* of the threads that it shares a cgroup and a CPU with, itself included */
    __u32 puller;     /* the CPU whose balancer last considered it */
    __u32 mask_stamp;
    __u32 setting_stamp;
    __u32 program_stamp;
    __u8 runnable;
    __u8 realtime;
    __u8 never_execed;
    __u8 runs_guest;
    __u8 busy;
    __u8 has_preference;
    __u8 is_held; /* set by the daemon: its births are urgent */
    __u8 awaited; /* set by the daemon: it would hold this thread if the risk were higher */
    char name[PROBE_NAME_SIZE];
    struct probe_mask mask;
    __u64 sent_bytes; /* these eight are counted as they happen */
    __u32 outside_wakes;
    __u32 mode_samples[2]; /* in the kernel, and in user mode */
    __u32 sends;
    __u32 migrations[CAUSE_COUNT];
    __u32 verdicts;
    __u32 hot_refusals;
    __u32 scored_refusals;
    __s64 refusal_logit;          /* of the latest, if it was scored in the kernel */
    BalanceDecision refusal;      /* or else the latest itself, for the daemon to score */
    struct probe_counters before; /* at the sweep before the last */
    struct probe_counters now;
};

struct probe_decision {
    __u32 kind;
    __u32 padding;
    BalanceDecision decision;
};

/* Where one scheduling domain stands between two of its periodic balances. */
struct probe_domain {
    __u32 jiffies_since_balance;
    __u32 interval_msec;
    __u32 retry_interval_msec; /* after a balance that failed */
    __u32 busy_factor;         /* both intervals are this many times longer on a busy CPU */
    __u32 failures;
    __u32 cache_nice_tries;
};

/* Takes one event in `period`. */
struct probe_sampler {
    __s32 to_skip;
    __u32 period;
    __u32 mean; /* of the periods */
    /* Since that was set. */
    __u16 samples;
    __u16 events;
    __u64 adapted_ns;
};

/* One CPU. Times are by its run queue's clock. */
struct probe_cpu {
    /* Written at every switch, by that CPU alone. */
    __u64 switched_ns;
    __u64 idle_since_ns; /* 0 while it is busy */
    __u64 idle_ns;
    __u64 crowded_ns; /* with a thread waiting, since the last sample */
    __u64 burst_ns;   /* the part of that which went beyond SPILL_WAIT_NS in one turn */
    __u64 queue_area; /* runnable threads times nanoseconds */
    __u64 sampled_ns;
    __u64 thread_sample_due_ns;
    __u64 switches;
    __u64 packets;
    __u32 queue_left; /* runnable threads just after the last switch */
    struct probe_sampler wake_sampler;
    struct probe_sampler request_sampler;
    __u64 sends; /* by threads in scope, for a probe that only measures */

    /* Addresses: the packet last queued here for local delivery, its sender, and that of the one being delivered. */
    __u64 packet;
    __u64 packet_sender;
    __u64 delivering_for;

    __s32 sampled_peer;
    __u64 peer_idle_ns;
    __u64 stranded_ns;
    __u64 calm_ns; /* when it last had no thread waiting, or rang the alarm */
    __u64 sampled_queue_area;
    __u64 rq;

    /* For bursts; the times are by the monotonic clock. */
    __u64 open_ns;
    __u64 open_until_ns;
    __u64 stranded_at_switch;

    /* Written by the sweep. */
    __u64 swept_idle_ns;
    __u64 swept_idle_for_ns;
    __u64 swept_queue_area;
    __u64 stolen_ns;
    __u32 queue;
    struct probe_domain domain; /* the one that is likeliest to pull a cache-hot thread */
    __u32 balance_interval_msec;
    __u32 load;
    __u32 bystanders;
    __u32 bystander_weight;
    __u64 bystander_run_ns;

    /* Written by the daemon. */
    __s32 peer;
    __s32 core;
    __s32 llc;
    __s32 node;
    __u64 max_wait_ns;
    __u64 is_packed;

    /* Of threads in scope, moved by code that ran on this CPU. */
    __u64 by_cause[CAUSE_COUNT];
    __u64 by_distance[DISTANCE_COUNT];
    __u64 verdicts[BALANCE_VERDICT_COUNT];
    __s32 allowed_host_tid; /* the thread that this CPU's balancer has just been allowed to pull; or 0 */
    __u32 allowed_verdict;
    /* The one being noted. On the stack, it would not leave room for the network. */
    struct probe_decision event;
} __attribute__((aligned(64)));

enum probe_event_kind {
    PROBE_EVENT_WAKE,  /* from woke to, and this sample stands for `count` wake-ups */
    PROBE_EVENT_BIRTH, /* from made to, or became it by exec; `count` CPUs are in its mask */
    PROBE_EVENT_HEIR,  /* the same, and a releaser has been asked to repair it */
    PROBE_EVENT_ALARM,
    PROBE_EVENT_NEAR,     /* a forced migration of an awaited thread is */
    PROBE_EVENT_DECISION, /* a probe_decision */
    PROBE_EVENT_MOVE,     /* these two are a probe_track */
    PROBE_EVENT_EXIT,
    PROBE_EVENT_RELEASE, /* a releaser has given thread `from` its mask back */
    PROBE_EVENT_REQUEST, /* a probe_request */
};

struct probe_event {
    __u32 kind;
    __u32 from;
    __u32 to;
    __u32 count;
};

struct probe_request {
    __u32 kind;
    __u32 tid;
    __u32 usec;
    __u16 count;
    __u16 arrival_cpu : 15;
    __u16 is_timed : 1;
};

struct probe_track {
    __u32 kind;
    __u32 tid;
    __u32 from_cpu;
    __u32 to_cpu;
    __u64 time_ns;
    __u64 start_ns;
    __u64 run_ns;
    char name[PROBE_NAME_SIZE];
};
