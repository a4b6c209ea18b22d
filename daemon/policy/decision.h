/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the policy decides in one tick. */
#pragma once

#include "daemon/policy/evidence.h"
#include "daemon/policy/reason.h"
#include "daemon/policy/traffic.h"

typedef struct {
    ThreadId thread;
    const CpuSet *home;         /* NULL to release */
    const ThreadSample *sample; /* only with a home */
    bool observe;
    Reason reason;
} Action;

/* Where the evidence on a service's plan stood after a pair. */
typedef struct {
    uint64_t ended_usec; /* 0 if there has been none */
    const char *service;
    pid_t group; /* the lowest tid in it */
    CpuSet home; /* those of all its groups */
    Criteria criteria;
    Evidence evidence;
    Finding finding;
    bool is_kept;
    bool is_joint; /* the gain is that of all who share the CPUs */
} TrialResult;

typedef struct {
    Reason reason;
    pid_t group;              /* the lowest tid in it */
    const TrialResult *trial; /* its service's latest; or NULL */
} Outcome;

/* A pair that has just ended, with both windows whole and under one load. */
typedef struct {
    const void *id;  /* as in its ServiceState */
    bool is_control; /* its plan was in force already */
    bool is_open;    /* it gets as many requests however fast it is */
    double log_gain; /* of the service's own progress, held over free */
    Window arms[SIDE_COUNT];
} Pair;

typedef struct {
    const void *id; /* tells it from others of its name, while it lasts */
    const char *name;
    int threads;
    uint64_t migrations; /* of this tick */
    Plan plan;           /* that is in force */
    bool is_held;        /* by that plan from now on, its free windows included; and not just on paper */
    const Traffic *traffic;
} ServiceState;

/* For a CPU in some home: the CPU outside that home whose idleness would mean lost opportunity. */
typedef struct {
    int peer; /* -1 for none */
    uint64_t max_wait_usec;
    bool is_packed; /* threads are to take turns on it, so only a burst is a wait, and a burst spills */
} Watch;

/* Valid until the next decision. */
typedef struct {
    GArray *actions;          /* Action: the releases come first. What came of them arrives in the next snapshot. */
    GArray *outcomes;         /* Outcome, one for each thread of the snapshot */
    GArray *watches;          /* Watch, by CPU number */
    GArray *results;          /* TrialResult: those that have just changed */
    GArray *pairs;            /* Pair */
    GArray *services;         /* ServiceState */
    uint64_t trial_tick_usec; /* when a running pair needs the next tick; 0 if none runs */
    double won_seconds;       /* the CPU time that the held windows of a pair which has just ended gained, or lost */
    bool dormant;             /* nothing is held, or busy enough to be */
    bool futile;              /* nothing is held, and no rise in risk would change that */
    bool has_news;            /* something busy is not known well enough yet */
} Decision;
