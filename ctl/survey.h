/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A short look at the whole machine, which changes nothing: who is busy, migrates, and talks to whom. */
#pragma once

#include "base/scope.h"
#include "topology/topology.h"

/* A service's or a container's unit; or, outside those, a process with its descendants of the same name. */
typedef struct {
    char *name;
    bool is_unit;
    pid_t pid; /* of a unit, one of its busy processes */
} Party;

/* Parties that wake each other, or one by itself. The figures are per second. */
typedef struct {
    GArray *parties; /* Party */
    double cpus;
    double wakeups; /* of its threads by each other; NAN without BPF */
    double migrations;
} Workload;

/* A GArray of Workload: those that are busy and talk or migrate, the most talkative first. */
GArray *survey_workloads(const Topology *topology, uint64_t usec);
/* Whether its threads talk, and keep about one CPU busy between them, as those do that take turns. */
bool workload_takes_turns(const Workload *workload);
/* Appends " --unit NAME" or " --pid PID", quoted for a shell. */
void party_append_option(const Party *party, GString *command);
