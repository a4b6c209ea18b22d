/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "model/forecaster.h"

#include <math.h>

Forecaster *forecaster_new(void)
{
    Forecaster *forecaster = g_new(Forecaster, 1);
    *forecaster = (Forecaster){.history = history_new(), .risks = array_new(Risk)};
    followup_init(&forecaster->followup);
    return forecaster;
}

void forecaster_free(Forecaster *forecaster)
{
    history_free(forecaster->history);
    followup_clear(&forecaster->followup);
    g_array_unref(forecaster->risks);
    g_free(forecaster->batch.rows);
    g_free(forecaster->batch.risks);
    g_free(forecaster);
}

static void learn(Forecaster *forecaster)
{
    ARRAY_FOREACH (Forecast, forecast, forecaster->followup.settled)
        for (Target target = forecast->traced ? TARGET_FORCED : TARGET_ANY; target < TARGET_COUNT; target++)
            learner_learn(&forecaster->learner, target, &forecast->row, *risk_of(&forecast->trained, target),
                          forecast_aftermath(forecast, target));
}

const Batch *forecaster_begin(Forecaster *forecaster, ForecastMode mode, const Snapshot *snapshot, const CpuSet *online)
{
    forecaster->rows = history_update(forecaster->history, snapshot, online);
    followup_settle(&forecaster->followup, snapshot, forecaster->history);
    scorecard_update(&forecaster->scorecard, forecaster->followup.settled, snapshot->span_usec);
    if (mode == FORECAST_AUTO)
        learn(forecaster);
    guint total = snapshot->threads->len;
    Batch *batch = &forecaster->batch;
    *batch = (Batch){g_renew(const FeatureRow *, batch->rows, total), 0, g_renew(Risk, batch->risks, total)};
    for (guint i = 0; i < total; i++)
        if (!g_array_index(snapshot->threads, ThreadSample, i).narrowed)
            batch->rows[batch->count++] = &forecaster->rows[i];
    return batch;
}

static void take_batch(Forecaster *forecaster, bool corrects, const Snapshot *snapshot, Risk *risks)
{
    const FeatureRow *rows = forecaster->rows;
    const Batch *batch = &forecaster->batch;
    g_autofree Risk *trained = g_new0(Risk, snapshot->threads->len);
    for (size_t i = 0; i < batch->count; i++)
        trained[batch->rows[i] - rows] = batch->risks[i];
    if (corrects)
        learner_correct(&forecaster->learner, batch->rows, batch->count, batch->risks);
    for (size_t i = 0; i < batch->count; i++)
        risks[batch->rows[i] - rows] = batch->risks[i];
    followup_sample(&forecaster->followup, snapshot, rows, trained, risks);
}

const Risk *forecaster_finish(Forecaster *forecaster, ForecastMode mode, const Snapshot *snapshot)
{
    const FeatureRow *rows = forecaster->rows;
    g_array_set_size(g_array_set_size(forecaster->risks, 0), snapshot->threads->len);
    Risk *risks = (Risk *)(void *)forecaster->risks->data;
    take_batch(forecaster, mode == FORECAST_AUTO, snapshot, risks);

    bool *uses_rule = forecaster->uses_rule;
    for (Target target = 0; target < TARGET_COUNT; target++)
        uses_rule[target] =
            mode == FORECAST_RULE || (mode == FORECAST_AUTO && forecaster->scorecard.scores[target].rule_is_better);
    for (guint i = 0; i < snapshot->threads->len; i++) {
        const ThreadSample *thread = &g_array_index(snapshot->threads, ThreadSample, i);
        if (thread->narrowed)
            continue;
        if (uses_rule[TARGET_FORCED])
            risks[i].forced = rule_predict(&rows[i]).forced;
        if (uses_rule[TARGET_ANY])
            risks[i].any = rule_predict(&rows[i]).any;
        if (mode != FORECAST_RULE)
            risks[i].forced = MAX(risks[i].forced, thread->balancer_risk);
    }
    return risks;
}

void forecaster_forget(Forecaster *forecaster)
{
    g_array_set_size(forecaster->followup.pending, 0);
    forecaster->scorecard = (Scorecard){0};
    forecaster->learner = (Learner){0};
}

void forecaster_describe(const Forecaster *forecaster, json_object *object)
{
    for (Target target = 0; target < TARGET_COUNT; target++) {
        const Score *score = &forecaster->scorecard.scores[target];
        json_object *entry = json_set_object(object, target_names[target]);
        double forecasts = score->forecasts >= 0.5 ? score->forecasts : NAN;
        json_set_text(entry, "using", forecaster->uses_rule[target] ? "rule" : "model");
        json_set_int(entry, "scored", llround(score->forecasts));
        json_set_int(entry, "migrated", llround(score->migrations));
        json_set_number(entry, "model_error", score->model_error / forecasts);
        json_set_number(entry, "rule_error", score->rule_error / forecasts);
    }
}
