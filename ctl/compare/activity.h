/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What plbd did in the "on" arm: its leases, its trials, and its reasons. */
#pragma once

#include "base/json.h"
#include "daemon/policy/reason.h"

typedef struct {
    int64_t leases_taken;
    int64_t leases_on_paper; /* of those */
    int64_t trials_kept;
    int64_t trials_rejected;
    double shares[REASON_COUNT]; /* of CPU time, summed over the readings */
    json_object *trials;         /* those that the daemon remembered, each with its `pair` */
    int64_t seen_until_usec;     /* by the wall clock */
} Activity;

void activity_init(Activity *activity);
void activity_clear(Activity *activity);

/* Adds the counts of a status, less those of an `earlier` one of the same daemon, which may be NULL. */
void activity_add_counts(Activity *activity, const json_object *status, const json_object *earlier);
/* For a status from the end of a run or a window, and the daemon's history by then. */
void activity_add_reading(Activity *activity, unsigned pair, const json_object *status, const json_object *history);

bool activity_held_any(const Activity *activity);
/* Whether it held threads for more than trials that it then rejected. */
bool activity_kept_any(const Activity *activity);
/* The share of CPU time in threads that were held, and not just for a trial. */
double activity_held_share(const Activity *activity);
double activity_share(const Activity *activity, Reason reason);
double activity_kind_share(const Activity *activity, ReasonKind kind);
/* The reasons with the greatest shares, as a GArray of Reason. */
GArray *activity_main_reasons(const Activity *activity);
/* As in "4 gain, 1 loss". */
char *activity_format_findings(const Activity *activity);
