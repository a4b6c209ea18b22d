/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Runs recorded ticks through the daemon's engine, and takes every action to succeed. */
#pragma once

#include "daemon/engine/engine.h"
#include "model/trace.h"

typedef struct {
    const Settings *settings;
    const Model *model;
    Topology *topology; /* NULL before the first tick */
    uint64_t taken, moved, released;

    Engine *engine;
    ThreadTable *leases;
    CpuSetPool *homes;
} DryRun;

/* The settings and the model must outlive it. */
DryRun *dry_run_new(const Settings *settings, const Model *model);
void dry_run_free(DryRun *dry_run);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DryRun, dry_run_free)

/* Takes over the tick's places. */
const Decision *dry_run_tick(DryRun *dry_run, const TraceTick *tick);
