/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What pairs of windows have shown of one plan under one load, what follows from that, and when to look again. */
#pragma once

#include "base/sequence.h"
#include "daemon/policy/progress.h"

/* A kept plan is free for one window in this time, which is 1% of it. */
#define CONTROL_GAP_SECONDS 10.0

/* A whole placement for a service. The first three are in the order of HomeLevel. */
typedef enum {
    PLAN_CPUS,   /* each group on one CPU */
    PLAN_CORES,  /* each thread on a core */
    PLAN_CACHES, /* each group in the fewest domains that hold it, or on as many CPUs as its quota */
    PLAN_STOCK,
} Plan;

typedef enum {
    SIDE_HELD,
    SIDE_FREE,
    SIDE_COUNT,
} Side;

typedef enum {
    FINDING_GAIN,
    FINDING_LOWER_LATENCY,    /* at equal progress */
    FINDING_FEWER_MIGRATIONS, /* and no loss that matters */
    FINDING_UNDECIDED,
    FINDING_NO_DIFFERENCE,
    FINDING_LATENCY, /* no gain, and its requests may take longer */
    FINDING_LOSS,
    FINDING_COUNT,
} Finding;

extern const char *const plan_names[PLAN_STOCK];
extern const char *const finding_names[FINDING_COUNT];

/* Of the logarithm of how many times better the held arm is. */
typedef struct {
    Sequence pairs;
    double doubt; /* how far the latest pairs have run against the result: Page's cumulative sum */
} Test;

/* An arm's means over its windows, each per second. */
typedef struct {
    double progress, run, wait, delay, migrations;
} Rates;

typedef struct {
    Test progress;
    Test promptness; /* the free arm's delay over the held one's */
    Rates arms[SIDE_COUNT];
    LoadLevel held_load; /* how the load looked when it was last held */
    double held_jitter;  /* the factor by which that has lately changed from one pair to the next */
    uint64_t due_usec;   /* for a plan that is not in force */
} Evidence;

/* What is asked of a plan. */
typedef struct {
    Plan plan;
    bool serves;
    int threads;
    double max_slowdown;
    double stock_migrations; /* a second */
} Criteria;

/* Of the held arm to the free one. */
typedef struct {
    double ratio, low, high;
} Interval;

/* Pairs that contradict the result beyond chance void it, and the test begins again with this one. */
void evidence_add(Evidence *evidence, const Window arms[SIDE_COUNT], double log_gain, Signal signal, bool serves,
                  bool is_in_force);
Interval evidence_gain(const Evidence *evidence);
Finding evidence_conclude(const Evidence *evidence, const Criteria *criteria);
/* Whether a plan in force should have its next pair at once. */
bool evidence_is_doubted(const Evidence *evidence, const Criteria *criteria);
/* The seconds for which any other plan should wait for its next pair. */
double evidence_rest_seconds(const Evidence *evidence, const Criteria *criteria);
/* Whether its pairs are too few to say anything, or point to a gain. */
bool evidence_is_promising(const Evidence *evidence);

static inline bool finding_is_kept(Finding finding)
{
    return finding <= FINDING_FEWER_MIGRATIONS;
}

/* Whether it is kept for being better, and not just for its migrations. */
static inline bool finding_is_win(Finding finding)
{
    return finding <= FINDING_LOWER_LATENCY;
}
