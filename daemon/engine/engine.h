/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One tick's reasoning: feature history, forecast, policy and pace. It is pure: it reads no clock or file, and makes no
 * syscall. The daemon, plbctl replay and the simulator all run this tick, and carry out what it decides. */
#pragma once

#include "daemon/engine/pace.h"
#include "model/forecaster.h"

typedef struct {
    const Topology *topology;
    Forecaster *forecaster;
    Policy *policy;
    Bands bands;
    Pacer pacer;
    uint64_t trials_kept;
    uint64_t trials_rejected;

    /* Of the latest tick. */
    const Decision *decision; /* NULL before the first on this topology */
} Engine;

/* The topology must outlive its use. */
Engine *engine_new(const Topology *topology);
void engine_free(Engine *engine);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Engine, engine_free)

/* Forgets every group and home, so the caller must have ended all leases. The evidence and the forecast's history stay.
 */
void engine_restart(Engine *engine, const Topology *topology);
const Decision *engine_tick(Engine *engine, const Snapshot *snapshot, const Settings *settings, const Model *model);
/* The same in two halves, for a caller that may have to wait for the model's risks. It fills in those of the batch
 * between the two. */
const Batch *engine_begin_tick(Engine *engine, const Snapshot *snapshot, const Settings *settings);
const Decision *engine_finish_tick(Engine *engine, const Snapshot *snapshot, const Settings *settings);
