/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the policy decides in one tick. */
#pragma once

#include "base/snapshot.h"
#include "daemon/policy/progress.h"
#include "daemon/policy/reason.h"

typedef struct {
    ThreadId thread;
    const CpuSet *home;         /* NULL to release */
    const ThreadSample *sample; /* only with a home */
    bool observe;
    Reason reason;
} Action;

typedef struct {
    Reason reason;
    pid_t group;              /* the lowest tid in it */
    const TrialResult *trial; /* its group's latest; or NULL */
} Outcome;

/* For a CPU in some home: the CPU outside that home whose idleness would mean lost opportunity. */
typedef struct {
    int peer; /* -1 for none */
    uint64_t max_wait_usec;
    double usual_queue; /* with no more runnable threads than this, they wait by design */
} Watch;

/* Valid until the next decision. */
typedef struct {
    GArray *actions;          /* Action: the releases come first. What came of them arrives in the next snapshot. */
    GArray *outcomes;         /* Outcome, one for each thread of the snapshot */
    GArray *watches;          /* Watch, by CPU number */
    GArray *results;          /* TrialResult: of the trials that have just ended */
    uint64_t trial_tick_usec; /* when a running trial needs the next tick; 0 if none runs */
    bool dormant;             /* nothing is held, or busy enough to be */
    bool futile;              /* nothing is held, and no rise in risk would change that */
    bool has_server;          /* a busy group serves */
} Decision;
