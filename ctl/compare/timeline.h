/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Which CPU each thread was on, and when it was held, over one run or window. */
#pragma once

#include "kpatch/probe.h"

typedef struct {
    pid_t tid;
    uint64_t from_usec;
    uint64_t until_usec;
} LeaseSpan;

typedef struct {
    uint64_t began_usec;
    uint64_t ended_usec;
    GArray *before; /* ThreadSighting: the threads that lived at the beginning */
    GArray *after;  /* ThreadSighting: those that exited meanwhile, and those that lived at the end */
    GArray *moves;  /* ThreadMove */
    GArray *leases; /* LeaseSpan */
    pid_t perf;     /* the one that measured it; or 0 */
    bool incomplete;
} Timeline;

typedef struct {
    ThreadSighting last;
    uint64_t run_ns; /* within the timeline */
} Lane;

/* One thread, in the "off" timeline and in the "on" one. Where it is not in one, that lane's tid is 0. */
typedef struct {
    char label[2 * THREAD_NAME_SIZE];
    Lane lanes[2];
} LanePair;

Timeline *timeline_new(void);
void timeline_free(Timeline *timeline);
/* From the daemon's history. Call once the timeline has ended. */
void timeline_add_leases(Timeline *timeline, const json_object *actions);

/* A GArray of LanePair for the threads that ran most, without plbd's and plbctl's own. A thread that is in only one
 * timeline is paired with one of its name from the other, in the order of their births. `total` counts all that ran. */
GArray *timelines_pair_busiest(Timeline *const timelines[2], guint limit, guint *total);
/* The lane's CPU in each of `count` equal steps; -1 before the thread's birth and after its exit. */
void timeline_sample(const Timeline *timeline, const Lane *lane, int *cpus, guint count);
