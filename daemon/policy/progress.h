/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What a group got done in the windows of a trial, and what can be concluded from that. */
#pragma once

#include "base/snapshot.h"
#include "topology/topology.h"

#define TRIAL_MAX_PAIRS 8

/* Measures of progress, the most direct first. */
typedef enum {
    SIGNAL_MESSAGES,
    SIGNAL_BYTES,
    SIGNAL_INSTRUCTIONS,
    SIGNAL_USER_TIME,
    SIGNAL_HANDOFFS, /* never alone: it only confirms a rise in CPU time */
    SIGNAL_COUNT,
} Signal;

extern const char *const signal_names[SIGNAL_COUNT];

typedef enum {
    ARM_HELD,
    ARM_FREE,
    ARM_COUNT,
} Arm;

/* Sums over a group's threads. Times are in seconds. */
typedef struct {
    double seconds;
    double run;
    double weighed_run; /* by the speed of the cores that it ran on */
    double wait;
    double stranded; /* lost by waiting beside an idle CPU */
    double wakes;
    double squared_responses;
    double handoffs; /* sleeps, less preemptions */
    double migrations;
    double forecast; /* the migrations that were expected */
    double messages;
    double bytes;
    double instructions;
    double counted_run; /* the part of `run` in which instructions were counted */
    double user;        /* these two are sampled at timer ticks, so only their ratio is used */
    double system;
} Window;

typedef struct {
    Window pairs[TRIAL_MAX_PAIRS][ARM_COUNT];
    Window first_hold; /* the first held window so far, counted from the move and not from when it has settled */
} Windows;

/* Of the held arm to the free one. */
typedef struct {
    double ratio;
    double low;
    double high;
} Estimate;

typedef enum {
    FINDING_GAIN,
    FINDING_LOWER_LATENCY,    /* at equal progress */
    FINDING_FEWER_MIGRATIONS, /* and no other difference */
    FINDING_NO_DIFFERENCE,
    FINDING_WAITING,      /* no clear gain, and it waits more */
    FINDING_LATENCY,      /* no clear gain, and its requests may take longer */
    FINDING_DISAGREEMENT, /* one signal shows a loss and another does not */
    FINDING_LOSS,
    FINDING_COUNT,
} Finding;

extern const char *const finding_names[FINDING_COUNT];

typedef struct {
    uint64_t ended_usec; /* 0 if there has been no trial */
    pid_t group;
    int threads;
    const CpuSet *home;
    int cpus;
    double quota;
    bool serves;
    int pairs;
    Signal signal;
    Finding finding;
    Estimate gain;
    Estimate delay;
    bool is_joint; /* the gain is that of all who share the CPUs */
    Window arms[ARM_COUNT];
} TrialResult;

static inline bool trial_result_is_kept(const TrialResult *result)
{
    return result->finding <= FINDING_FEWER_MIGRATIONS;
}

/* Whether it was kept for being better, and not just for its migrations. */
static inline bool trial_result_is_win(const TrialResult *result)
{
    return result->finding <= FINDING_LOWER_LATENCY;
}

void window_add_thread(Window *window, const ThreadSample *thread, const Topology *topology);
Window windows_sum(const Windows *windows, int pairs, Arm arm);
/* Per second. */
double window_progress(const Window *window, Signal signal);
/* In seconds: for how long the threads have been awake, summed, at a random moment. Long responses weigh by their
 * square, as each also holds up the requests that arrive meanwhile. */
double window_delay(const Window *window);
/* The most direct signal of which there is enough. */
Signal windows_choose_signal(const Windows *windows, int pairs);
/* The logarithm of the held window's progress over the free one's. */
double windows_log_gain(const Windows *windows, int pair, Signal signal);
Estimate estimate_ratio(const double *logs, int pairs);
Estimate windows_estimate_gain(const Windows *windows, int pairs, Signal signal);
Estimate windows_estimate_delay(const Windows *windows, int pairs);
/* Whether the first hold, on so many CPUs, is doing harm that must not last to the end of its window. */
bool windows_show_backlog(const Windows *windows, int cpus);
/* From the rest of the result; FINDING_COUNT if more pairs are needed. `tolerance` is the loss that
 * does not matter. */
Finding windows_conclude(const Windows *windows, const TrialResult *result, double tolerance);
/* The same, part of the way through the first hold, which stands in for the first held window. It only rejects. */
Finding windows_conclude_early(const Windows *windows, const TrialResult *result, double tolerance);
