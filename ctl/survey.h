/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A short look at the whole machine, which changes nothing: who is busy, migrates, and talks to whom. */
#pragma once

#include "base/scope.h"
#include "topology/topology.h"

/* A service's or a container's unit; or, outside those, a process with its descendants of the same name. */
typedef struct {
    char *name;
    bool is_unit;
    pid_t pid;    /* of a unit, one of its busy processes */
    bool answers; /* requests, on sockets that it has accepted */
} Party;

/* Parties that wake each other, or one by itself. The figures are per second. */
typedef struct {
    GArray *parties; /* Party */
    double cpus;
    double wakeups; /* of its threads by each other; NAN without BPF */
    double migrations;
    double requests;        /* that the busiest of its parties answers */
    double outside_wakeups; /* by timers and by the network */
} Workload;

/* A GArray of Workload: those that are busy and talk or migrate, the most talkative first. */
GArray *survey_workloads(const Topology *topology, uint64_t usec);
/* Whether it has servers whose requests come at their own rate. */
bool workload_has_open_traffic(const Workload *workload);
/* Whether its threads wait for each other, with about one of them at work at a time. */
bool workload_takes_turns(const Workload *workload);
/* Whether the party answers nothing where others do, as a load generator does. */
bool workload_has_as_client(const Workload *workload, const Party *party);
/* Appends " --unit NAME" or " --pid PID", quoted for a shell. */
void party_append_option(const Party *party, GString *command);
