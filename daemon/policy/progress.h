/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What a service got done in a window, and under what load. */
#pragma once

#include "base/histogram.h"
#include "base/snapshot.h"
#include "topology/topology.h"

/* A pair of windows counts for no more than this, or one without any progress would outweigh all the others. */
#define MAX_RATIO 10

/* Measures of progress, the most direct first. */
typedef enum {
    SIGNAL_REQUESTS,
    SIGNAL_MESSAGES,
    SIGNAL_INSTRUCTIONS,
    SIGNAL_HANDOFFS,
    SIGNAL_USER_TIME,
    SIGNAL_COUNT,
} Signal;

extern const char *const signal_names[SIGNAL_COUNT];

typedef struct {
    Histogram times;
    double timed, untimed;
    double outside_wakes; /* by a client or a timer, and followed by a send or a wake-up */
    double at_home;       /* those that arrived on a CPU that their replier was held on */
} Requests;

/* Sums over a service's threads. Times are in seconds. */
typedef struct {
    double seconds, run, wait;
    double pool_run;    /* of all who share its CPUs, itself included */
    double weighed_run; /* by the speed of the cores that it ran on */
    double slowest_run; /* the same of its slowest thread, if all are CPU-bound and could have a CPU each; or 0 */
    double idle_wait;   /* the part of `wait` for which there was a CPU to spare */
    double switches, migrations;
    double handoffs; /* sleeps that a partner ended, less half of the preemptions */
    double messages, bytes, instructions;
    double counted_run;  /* the part of `run` in which instructions were counted */
    double user, system; /* these are sampled at timer ticks, so only their ratio is used */
    bool lacks_wakes;    /* for some of the time, wake-ups and sends were not traced */
    bool is_neighbour;   /* the requests are not its own, but those of servers that queue for the same CPUs */
    Requests requests;
} Window;

/* The kernel counts the first two all the time, so a change of load shows even while no probe is attached. */
typedef struct {
    double demand; /* runnable threads */
    double turn;   /* seconds on a CPU at a time: an event loop with many callers works off a queue in each */
    double rate;   /* messages a second; 0 if they were not all counted */
} LoadLevel;

/* Loads within this factor of each other are alike. */
#define BAND_FACTOR 1.6

void requests_add(Requests *requests, const RequestSample *sample, const ThreadSample *replier);
/* Keeps this share of what it had. */
void requests_merge(Requests *requests, double keep, const Requests *more);
/* Whether the times speak for them all. */
bool requests_are_timed(const Requests *requests);
/* Whether they come when they will, and so as many however fast they are answered. A `leniency` of 1 is none. */
bool requests_are_open(const Requests *requests, double leniency);
void window_add_thread(Window *window, const ThreadSample *thread, const Topology *topology, bool has_partners);
Signal signal_choose(double messages_per_second, bool counts_instructions, double handoffs_per_second);
/* Per second. */
double window_progress(const Window *window, Signal signal);
LoadLevel window_load(const Window *window);
/* The largest factor by which `load` is above `other` in any way; at least 1. */
double load_excess(LoadLevel load, LoadLevel other);
/* The same for above or below. */
double load_distance(LoadLevel left, LoadLevel right);
/* Whether it is to be judged by the times of requests. */
bool window_serves(const Window *window);
/* The logarithm of a ratio, within MAX_RATIO. */
double log_ratio(double over, double under);
/* That of the held window's progress over the free one's. */
double windows_log_gain(const Window *held, const Window *free, Signal signal);
/* That of the free window's CPU time over the held one's. Where no request's time is known, waiting counts too. */
double windows_log_saving(const Window *held, const Window *free, Signal signal);
