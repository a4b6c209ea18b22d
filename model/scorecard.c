/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "model/scorecard.h"

#include <math.h>

#include "base/average.h"
#include "base/clock.h"

#define MEMORY_SECONDS 300.0
/* The model is set aside when it is behind by this many wholly wrong forecasts. Less could be chance. */
#define WORSE_MARGIN 30.0

/* If migrations go on at their recent rate, and at random. */
static float chance_at(float log_rate)
{
    return -expm1f(-expm1f(log_rate) * (float)usec_to_seconds(FORECAST_HORIZON_USEC));
}

Risk rule_predict(const FeatureRow *row)
{
    return (Risk){chance_at(row->values[FEATURE_FORCED_RATE]), chance_at(row->values[FEATURE_MIGRATION_RATE])};
}

/* A chance is stretched to fit a time beyond its horizon. */
static double error_of(float chance, Aftermath aftermath)
{
    float miss = 1 - powf(1 - chance, MAX(aftermath.horizons, 1)) - (float)aftermath.migrated;
    return miss * miss;
}

static void add_forecast(Scorecard *card, Forecast *forecast)
{
    Risk rule = rule_predict(&forecast->row);
    for (Target target = forecast->traced ? TARGET_FORCED : TARGET_ANY; target < TARGET_COUNT; target++) {
        Aftermath aftermath = forecast_aftermath(forecast, target);
        double weight = forecast->weight * (aftermath.migrated ? 1 : MIN(aftermath.horizons, 1));
        Score *score = &card->scores[target];
        score->forecasts += weight;
        score->migrations += weight * aftermath.migrated;
        score->model_error += weight * error_of(*risk_of(&forecast->corrected, target), aftermath);
        score->rule_error += weight * error_of(*risk_of(&rule, target), aftermath);
    }
}

void scorecard_update(Scorecard *card, const GArray *settled, uint64_t span_usec)
{
    double keep = average_keep(usec_to_seconds(span_usec), MEMORY_SECONDS);
    for (Score *score = card->scores; score < card->scores + TARGET_COUNT; score++)
        *score = (Score){score->forecasts * keep, score->migrations * keep, score->model_error * keep,
                         score->rule_error * keep, score->rule_is_better};
    ARRAY_FOREACH (Forecast, forecast, settled)
        add_forecast(card, forecast);
    for (Score *score = card->scores; score < card->scores + TARGET_COUNT; score++)
        score->rule_is_better = score->model_error > score->rule_error + (score->rule_is_better ? 0 : WORSE_MARGIN);
}
