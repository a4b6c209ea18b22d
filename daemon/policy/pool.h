/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A pool is the threads that have the same original mask, and so compete for the same CPUs. */
#pragma once

#include "daemon/policy/groups.h"

/* trials.c's. The groups of a pool that are on trial share their windows. */
typedef struct {
    bool has_turn;       /* no pool that shares CPUs with this one has a trial */
    uint64_t began_usec; /* 0 if none runs */
    uint64_t window_began_usec;
    uint64_t look_usec;   /* when the first hold is next looked at; 0 at any other time */
    uint64_t period_usec; /* the longest of its groups' quotas; or 0 */
    int window;
    int threads;
    bool settling;
    bool is_joint;                                 /* the CPUs are too full for a group to be judged by itself */
    double others_run[TRIAL_MAX_PAIRS][ARM_COUNT]; /* the seconds that all who are not on trial ran */
} Trial;

typedef struct Pool {
    const CpuSet *allowed;
    GArray *cpus; /* int: allowed and online, usable or not */
    Homes homes;
    GPtrArray *members; /* ThreadState, of this tick */
    GPtrArray *groups;  /* Group */
    uint64_t used_usec;

    /* From shares.c. */
    Average foreign; /* run time that is neither its members' nor the bystanders' */
    Average stolen;
    Bystanders bystanders;
    double bystander_share;
    double capacity;
    double want;
    double hog_share;  /* of a thread of nice 0 that never sleeps */
    double core_scale; /* CPU time that a core is expected to give: 1 until SMT siblings are needed */
    bool saturated;

    bool has_queued_server;  /* proposals.c's: it is saturated, and what may be a server in it has won no home */
    uint64_t terms_end_usec; /* terms.c's: the latest end that it has set */
    double starvation;       /* the guard's */
    guint search_cursor[2];  /* among the held groups, and among the observed ones */
    Trial trial;
} Pool;

Pool *pool_new(const Topology *topology, const CpuSet *allowed);
void pool_free(Pool *pool);
/* The search makes a span for each one that it considers. Call between ticks, when every lease is on a group's home. */
void pool_drop_unused_spans(Pool *pool);
