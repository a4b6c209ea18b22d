/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One tick of a forecaster by itself, scored on the CPU: for its benchmarks and its tests. */
#pragma once

#include "model/forecaster.h"

static inline const Risk *forecast_step(Forecaster *forecaster, const Model *model, ForecastMode mode,
                                        const Snapshot *snapshot, const CpuSet *online)
{
    const Batch *batch = forecaster_begin(forecaster, mode, snapshot, online);
    model_predict(model, batch->rows, batch->count, batch->risks);
    return forecaster_finish(forecaster, mode, snapshot);
}
