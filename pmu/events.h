/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The perf events that we count, named through libpfm4, and what this machine makes of them. */
#pragma once

#include <glib.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* A hybrid CPU has a PMU for each kind of core. */
#define MAX_PMUS 4
#define PMU_DEVICES "/sys/bus/event_source/devices"

typedef struct {
    struct perf_event_attr migrations;
    struct perf_event_attr instructions[MAX_PMUS];
    struct perf_event_attr cycles[MAX_PMUS];
    int pmu_count; /* 0 where there are no hardware counters */
} Events;

/* `devices` is PMU_DEVICES, or a tree like it. */
bool events_encode(const char *devices, Events *events, GError **error);
/* Tries each PMU on the calling thread. One that refuses to leave guests out is no longer asked to. */
void events_fit_to_pmus(Events *events);
/* Counts the thread (0 for the caller) wherever it runs, in the group of `leader` or -1. Gives a descriptor, or -1
 * with errno set. */
int events_open(const struct perf_event_attr *attributes, pid_t tid, int leader);

/* One read of a group of instructions and cycles, or the difference between two. */
typedef struct {
    uint64_t enabled_ns;
    uint64_t running_ns;
    uint64_t instructions;
    uint64_t cycles;
    uint64_t user_instructions; /* only if the group has that third event */
} GroupReading;

/* Adds up a thread's groups. A lone group is scaled up for the time that it was multiplexed out; those of a hybrid
 * CPU are not, as each runs only while the thread is on its kind of core. False if there is no sample. */
bool events_combine(const GroupReading *groups, int count, uint64_t *instructions, uint64_t *cycles);
