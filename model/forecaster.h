/* SPDX-License-Identifier: GPL-2.0-or-later */
/* From snapshots to risks: the features, the model, what is learned on site, and the rule that stands in for a model
 * that does worse. */
#pragma once

#include "model/history.h"
#include "model/inference.h"
#include "model/scorecard.h"

typedef struct {
    History *history;
    Followup followup;
    Scorecard scorecard;
    Learner learner;
    Batch batch; /* the free threads' rows */

    /* Of the latest snapshot, one for each thread. A held thread cannot migrate, and has no risk. */
    const FeatureRow *rows;
    GArray *risks; /* Risk */
    bool uses_rule[TARGET_COUNT];
} Forecaster;

Forecaster *forecaster_new(void);
void forecaster_free(Forecaster *forecaster);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Forecaster, forecaster_free)

/* Between these two, the caller fills in the batch's risks as model_predict() would. `online` are the CPUs to compare
 * with. The second returns the risks. */
const Batch *forecaster_begin(Forecaster *forecaster, ForecastMode mode, const Snapshot *snapshot,
                              const CpuSet *online);
const Risk *forecaster_finish(Forecaster *forecaster, ForecastMode mode, const Snapshot *snapshot);
/* Drops the scores and all that was learned, as when the model changes. */
void forecaster_forget(Forecaster *forecaster);
/* For each target: what is in use, and the scores. */
void forecaster_describe(const Forecaster *forecaster, json_object *object);
