/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Follows a sample of the forecasts for free, busy threads until their outcomes are known. The sample is bounded, and
 * so is the cost of all that is done with the outcomes. */
#pragma once

#include "model/history.h"
#include "model/learner.h"

typedef struct {
    ThreadId thread;
    FeatureRow row;
    Risk trained;   /* the model's own */
    Risk corrected; /* by what had been learned */
    float weight;   /* forecasts of successive ticks overlap, and this is the part of a horizon that was new */
    bool traced;    /* without BPF no migration has a cause, so nothing is known of forced ones */
    uint64_t made_usec;
    bool migrated[TARGET_COUNT];
    uint64_t free_usec; /* how long the thread has been seen free since */
} Forecast;

typedef struct {
    GArray *pending; /* Forecast */
    GArray *settled; /* Forecast, of the latest snapshot */
    guint cursor;    /* where in a snapshot the next sample begins */
} Followup;

void followup_init(Followup *followup);
void followup_clear(Followup *followup);

/* Fills `settled` with those that have run their time, or whose thread has been held or has gone. The history must
 * have had the snapshot. */
void followup_settle(Followup *followup, const Snapshot *snapshot, const History *history);
/* Begins to follow some of the snapshot's forecasts. The arrays have an entry for each of its threads. */
void followup_sample(Followup *followup, const Snapshot *snapshot, const FeatureRow *rows, const Risk *trained,
                     const Risk *corrected);

static inline Aftermath forecast_aftermath(const Forecast *forecast, Target target)
{
    return (Aftermath){forecast->migrated[target], (float)forecast->free_usec / FORECAST_HORIZON_USEC};
}
