/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the policy knows of one thread. */
#pragma once

#include "base/features.h"
#include "daemon/policy/homes.h"
#include "daemon/policy/reason.h"
#include "daemon/policy/tick.h"

#define MAX_PARTNERS 8

typedef struct ThreadState ThreadState;

typedef struct {
    ThreadState *thread; /* valid only while its tid is still `tid` */
    pid_t tid;
    float wakes; /* a fading count, in both directions */
} Partner;

/* partners.c's: whom it talks to, and the cluster that follows from that. */
typedef struct {
    gint64 label;        /* threads that have one are clustered by it, whomever they wake */
    gint64 front;        /* a server's threads that its clients wake are clustered by this too */
    ThreadState *leader; /* valid only while its tid is still `leader_tid` */
    pid_t leader_tid;
    guint cluster_size;
    float cluster_want; /* in the leader: of all its followers, those that may not be held too */
    bool cluster_grows;
    float client_wakes; /* a fading count of those from outside, once it has answered a request */
    bool has_answered;
    uint32_t woke;           /* others, in this tick */
    float samples;           /* a fading count */
    uint64_t undecided_usec; /* when it was new, or last seemed to talk with too few samples to say with whom */
    Partner strongest[MAX_PARTNERS];
} Talk;

/* contention.c's. */
typedef struct {
    float best;
    float speed; /* of the core on which `best` was read */
    float latest;
    float before_move; /* 0 unless a move awaits its judgement */
    uint64_t low_since_usec;
    uint64_t rests_until_usec;
    int futile_moves;
} IpcState;

/* actions.c's: the lease that has been asked for. */
typedef struct {
    const Home *home;
    const Home *origin; /* the CPU that the kernel last had it on */
    int attempts;       /* 0 once it is known to stand */
    uint64_t refused_until_usec;
} AskedLease;

struct ThreadState {
    ThreadRecord record;

    /* Of this tick. */
    const ThreadSample *sample;
    const Profile *profile;
    guint index;     /* in the snapshot */
    Reason obstacle; /* REASON_NONE if it may be held */
    float risk;
    float demand; /* run time plus wait */
    float want;
    float share;
    float quota; /* in CPUs, if it is to be placed with all who share that; else 0 */

    Average run;
    Average wait;
    Average sleeps; /* a second */
    uint64_t awake_since_usec;
    uint64_t seen_run_ns;
    bool cpu_bound;
    bool has_home; /* its group had one at the end of the last tick, if only on trial */

    struct Pool *pool;
    struct Group *group; /* NULL if it may not be held */
    ThreadState *next_member;
    struct Group *led[2]; /* while groups are gathered: those of its cluster, the real one and the observed one */
    AskedLease lease;
    IpcState ipc;
    Talk talk;
};

void thread_update(const Tick *tick, ThreadState *thread, guint index, Risk risk);
/* In a long queue every thread looks CPU-bound and alone, until it has had a few turns. */
bool thread_has_shown_itself(const ThreadState *thread);
