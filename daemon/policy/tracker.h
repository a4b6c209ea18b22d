/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The judge's record of one service: its windows, and the band of load that they put it in. Only judge.c uses this. */
#pragma once

#include "daemon/policy/bands.h"
#include "daemon/policy/decision.h"
#include "daemon/policy/services.h"

/* After a change of arms, the moves themselves and the kernel's answer to them are not measured. */
#define SETTLE_USEC (15 * USEC_PER_MSEC)

typedef struct Tracker {
    Band *band; /* NULL while its load is unknown */
    Plan in_force;
    const Band *visited;      /* its latest band, only to be compared */
    uint64_t first_pair_usec; /* the earliest there, for a plan that is not in force */
    uint64_t control_usec;    /* when that has its next pair; 0 if it is in doubt */

    bool is_held;
    uint64_t arm_began_usec;
    Window open;
    Window arms[SIDE_COUNT]; /* the latest whole window of each */
    int strays;              /* from the band, in a row */

    /* Of the pair that it has. */
    bool is_spoilt; /* by a change of load or of threads, or by holds that took too long */
    bool is_free_first;
    bool is_joint;
    double log_gain;

    TrialResult draft; /* after the latest pair */
    TrialResult result;
} Tracker;

/* Adds the tick to the open window. That ends with a step of the service's pair, or else once it is long enough. */
void tracker_measure(const Service *service, const Tick *tick, Bands *bands, bool ends_step);
/* Call in each tick, with the arm that the service is in from now on. */
void tracker_set_arm(Tracker *tracker, const Tick *tick, bool is_held);
bool tracker_is_full(const Service *service, const Window *held);
/* Whether the load of a held service has just risen out of its band. */
bool tracker_is_above_band(const Tracker *tracker);
void tracker_begin_pair(Tracker *tracker, bool is_joint, bool is_free_first);
/* Sets `log_gain`. False if the pair's windows were not both whole, and under the load that it began with. */
bool tracker_weigh_pair(Tracker *tracker);
