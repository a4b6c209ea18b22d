/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What pairs of windows have shown of one plan under one load, what follows from that, and when to look again. */
#pragma once

#include "base/sequence.h"
#include "daemon/policy/progress.h"
#include "daemon/settings/settings.h"

/* A kept plan is free for one window in this time, which is 1% of it. */
#define CONTROL_GAP_SECONDS 10.0
/* For a plan of which more pairs are unlikely to show anything else. */
#define HOPELESS_REST_SECONDS 60

/* A whole placement for a service. Of those that are kept, the first is in force. */
typedef enum {
    PLAN_INTERRUPT, /* on the CPU that its requests arrive on, or in that CPU's domain */
    PLAN_CPUS,      /* each group on one CPU */
    PLAN_WIDTH,     /* each group on as many CPUs as its load needs */
    PLAN_CORES,     /* each thread on a core */
    PLAN_CACHES,    /* each group in the fewest domains that hold it, or on as many CPUs as its quota */
    PLAN_STOCK,
} Plan;

typedef enum {
    SIDE_HELD,
    SIDE_FREE,
    SIDE_COUNT,
} Side;

typedef enum {
    FINDING_GAIN,
    FINDING_LOWER_LATENCY, /* these two at equal progress */
    FINDING_LESS_CPU,
    FINDING_FEWER_MIGRATIONS, /* and no loss that matters */
    FINDING_UNDECIDED,
    FINDING_NO_DIFFERENCE,
    FINDING_LATENCY, /* requests seem to take longer */
    FINDING_LOSS,
    FINDING_COUNT,
} Finding;

typedef enum {
    MEASURE_PROGRESS,
    MEASURE_THRIFT, /* progress for its CPU time */
    MEASURE_MEDIAN, /* these two are of the requests' times */
    MEASURE_TAIL,
    MEASURE_COUNT,
} Measure;

extern const char *const plan_names[PLAN_STOCK + 1];
extern const char *const finding_names[FINDING_COUNT];

/* Of the logarithm of how many times better the held arm is. */
typedef struct {
    Sequence pairs;
    double proved; /* the highest ratio that the interval has ever ruled out, while the mean stays above that; or 0 */
    double doubt;  /* how far the latest pairs have run against the result: Page's cumulative sum */
} Test;

typedef struct {
    double progress, run, wait, migrations; /* means over its windows, each per second */
    Histogram times;
    Histogram unpaired; /* the latest of those, until they are enough to have a tail */
} ArmRecord;

typedef struct {
    Test tests[MEASURE_COUNT];
    ArmRecord arms[SIDE_COUNT];
    double widenings;    /* for PLAN_WIDTH: how often it has been given more headroom */
    LoadLevel held_load; /* how the load looked when it was last held */
    double held_jitter;  /* the factor by which that has lately changed from one pair to the next */
    uint64_t due_usec;   /* for a plan that is not in force */
} Evidence;

/* What is asked of a plan. */
typedef struct {
    Plan plan;
    Signal signal;
    bool serves;
    bool is_open; /* it gets as many requests however fast it is */
    int threads;
    double stock_migrations; /* a second */
    double max_slowdown;
    LatencyLimit max_latency;
} Criteria;

/* Of how many times better the held arm is. */
typedef struct {
    double ratio, low, high;
} Interval;

/* Pairs that contradict the result beyond chance void it, and the test begins again with this one. Gives the logarithm
 * of what the held window won, as a factor on its CPU time. */
double evidence_add(Evidence *evidence, const Window arms[SIDE_COUNT], double log_gain, const Criteria *criteria,
                    bool is_in_force);
Interval evidence_interval(const Evidence *evidence, Measure measure);
Finding evidence_conclude(const Evidence *evidence, const Criteria *criteria);
/* Whether a plan in force should have its next pair at once. */
bool evidence_is_doubted(const Evidence *evidence, const Criteria *criteria);
/* The seconds for which any other plan should wait for its next pair. */
double evidence_rest_seconds(const Evidence *evidence, const Criteria *criteria);
/* Whether its pairs are too few to say anything, or point to a gain. */
bool evidence_is_promising(const Evidence *evidence);
/* Whether requests are likely to take longer than is allowed. */
bool evidence_is_late(const Evidence *evidence, const Criteria *criteria);
/* Begins again with more headroom, unless it has the most. */
void evidence_widen(Evidence *evidence);

static inline double evidence_pairs(const Evidence *evidence)
{
    return evidence->tests[MEASURE_PROGRESS].pairs.count;
}

static inline bool finding_is_kept(Finding finding)
{
    return finding <= FINDING_FEWER_MIGRATIONS;
}

/* Whether it is kept for being better, and not just for its migrations. */
static inline bool finding_is_win(Finding finding)
{
    return finding < FINDING_FEWER_MIGRATIONS;
}
