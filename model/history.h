/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Turns snapshots into rows of features. Recording and inference both use it, so they cannot disagree. */
#pragma once

#include "base/features.h"
#include "base/snapshot.h"

/* A thread that runs or waits less than this is not busy, and is never held alone. */
#define BUSY_DEMAND 0.1

typedef struct History History;

History *history_new(void);
void history_free(History *history);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(History, history_free)

/* Commits one row for each thread of the snapshot, valid until the next call. `online` are the CPUs to compare with. */
const FeatureRow *history_update(History *history, const Snapshot *snapshot, const CpuSet *online);
/* The thread in the snapshot of the latest update; NULL if it is not there. */
const ThreadSample *history_find(const History *history, const Snapshot *snapshot, ThreadId thread);
/* A second, for a while, of every cause. Unlike the features, it goes on while the thread is held. */
float history_migration_rate(const History *history, pid_t tid);
