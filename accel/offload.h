/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Scores each tick's batch on the accelerator or on the CPU, whichever has been measured to be cheaper. */
#pragma once

#include "accel/options.h"
#include "model/inference.h"

typedef struct Offload Offload;

Offload *offload_new(void);
void offload_free(Offload *offload);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Offload, offload_free)

/* Always fills in the batch's risks, and waits for the helper at most once. A model that is new, or newly loaded, is
 * measured on another thread, and the CPU scores until a later call finds that done. `now_usec` times the retries. */
void offload_score(Offload *offload, const OffloadOptions *options, const Model *model, const Batch *batch,
                   uint64_t now_usec);
/* What scores and why, with the measured costs. NULL while it is off. */
json_object *offload_describe(const Offload *offload);
