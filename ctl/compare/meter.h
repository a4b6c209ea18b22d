/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Migrations, waiting and work, from BPF and /proc. The meter is the same in both arms, and runs only when a thread
 * migrates, forks, execs, exits or, if asked, sends or gets a request. So the "off" arm pays nothing at a switch or a
 * wake-up. */
#pragma once

#include "base/json.h"
#include "ctl/compare/timeline.h"
#include "daemon/policy/progress.h"

/* NAN for what is not known. */
typedef struct {
    double seconds;
    double migrations;
    double crossings; /* those from one cache domain to another */
    double wait_seconds;
    double user_seconds;
    double messages; /* writes and sends */
    double run_seconds;
    double by_cause[CAUSE_COUNT];
    Requests requests;
    const char *server; /* the program that answered those; or NULL */
} MeterReading;

typedef struct Meter Meter;

/* `topology` is as topology_to_json() gives it. Needs BPF. */
Meter *meter_open(const Scope *scope, const json_object *topology, bool follows_sockets, GError **error);
void meter_close(Meter *meter);
/* Running totals, for meter_end(). A NULL meter tells only the time. The timeline, if not NULL, is filled meanwhile. */
MeterReading meter_begin(Meter *meter, Timeline *timeline);
/* Call about once a second in between. The meter may be NULL. */
void meter_attend(Meter *meter);
/* What has happened since. */
MeterReading meter_end(Meter *meter, const MeterReading *before, Timeline *timeline);
