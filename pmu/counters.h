/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Per-thread perf counters, for a bounded and rotating set of busy threads. */
#pragma once

#include "base/snapshot.h"
#include "pmu/events.h"

typedef struct Counters Counters;

typedef struct {
    const char *ipc_lack;        /* why IPC is unknown, or NULL */
    const char *migrations_lack; /* why no thread can be counted at all, or NULL */
    unsigned threads;            /* being counted now */
    uint64_t instructions;       /* these three add up the counted threads, while they were counted */
    uint64_t cycles;
    uint64_t migrations;
} CountersState;

/* Tries the events on the calling thread, and does without those that fail or stay at zero. */
Counters *counters_open(const Events *events, unsigned max_threads);
void counters_close(Counters *counters);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Counters, counters_close)

/* Gives the counted threads their IPC, their user-mode instructions if they are on trial, and their migrations if the
 * snapshot is not traced. Then chooses whom to count until the next call. A thread without `may_be_counted` gets no
 * counter, and loses any that it has. */
void counters_sample(Counters *counters, Snapshot *snapshot);
const CountersState *counters_state(const Counters *counters);
