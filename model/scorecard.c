/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "model/scorecard.h"

#include <math.h>

#include "base/average.h"
#include "base/clock.h"

/* Ticks do not fall on the horizon. A chance is stretched to fit a time between these, and others are not scored. */
#define SHORTEST_USEC (80 * USEC_PER_MSEC)
#define LONGEST_USEC (200 * USEC_PER_MSEC)
#define BUSY_DEMAND 0.1F
#define MEMORY_SECONDS 300.0
/* The model is set aside only when it is behind by this factor, and by this many wholly wrong forecasts. */
#define WORSE_FACTOR 1.05
#define WORSE_MARGIN 30.0

typedef struct {
    ThreadRecord record;
    uint64_t made_usec; /* 0 for none */
    float model[TARGET_COUNT];
    float rule[TARGET_COUNT];
    bool migrated[TARGET_COUNT];
} Forecast;

struct Scorecard {
    ThreadTable *forecasts;
    Score scores[TARGET_COUNT];
};

Scorecard *scorecard_new(void)
{
    Scorecard *card = g_new0(Scorecard, 1);
    card->forecasts = thread_table_new(sizeof(Forecast), NULL, NULL);
    return card;
}

void scorecard_free(Scorecard *card)
{
    thread_table_free(card->forecasts);
    g_free(card);
}

/* If migrations go on at their recent rate, and at random. */
static float chance_at(float log_rate)
{
    return -expm1f(-expm1f(log_rate) * (float)usec_to_seconds(FORECAST_HORIZON_USEC));
}

Risk rule_predict(const FeatureRow *row)
{
    return (Risk){chance_at(row->values[FEATURE_FORCED_RATE]), chance_at(row->values[FEATURE_MIGRATION_RATE])};
}

static double error_of(float chance, bool migrated, uint64_t elapsed_usec)
{
    double stretched = 1 - pow(1 - chance, (double)elapsed_usec / FORECAST_HORIZON_USEC);
    return (stretched - migrated) * (stretched - migrated);
}

static void settle(Scorecard *card, const Forecast *forecast, const Snapshot *snapshot)
{
    uint64_t elapsed_usec = snapshot->time_usec - forecast->made_usec;
    /* Without BPF no migration has a cause. */
    for (int target = snapshot->traced ? TARGET_FORCED : TARGET_ANY; target < TARGET_COUNT; target++) {
        Score *score = &card->scores[target];
        score->forecasts++;
        score->migrations += forecast->migrated[target];
        score->model_error += error_of(forecast->model[target], forecast->migrated[target], elapsed_usec);
        score->rule_error += error_of(forecast->rule[target], forecast->migrated[target], elapsed_usec);
    }
}

static void follow(Scorecard *card, const Snapshot *snapshot, const ThreadSample *thread, const FeatureRow *row,
                   Risk risk)
{
    Forecast *forecast = thread_table_touch(card->forecasts, thread->id);
    forecast->migrated[TARGET_FORCED] |= thread_forced_migrations(thread) > 0;
    forecast->migrated[TARGET_ANY] |= thread_balancing_migrations(thread) > 0;
    if (forecast->made_usec > 0 && snapshot->time_usec < forecast->made_usec + SHORTEST_USEC)
        return;
    if (forecast->made_usec > 0 && snapshot->time_usec <= forecast->made_usec + LONGEST_USEC)
        settle(card, forecast, snapshot);
    *forecast = (Forecast){.record = forecast->record};
    if (row->values[FEATURE_RUN] + row->values[FEATURE_WAIT] < BUSY_DEMAND)
        return;
    Risk rule = rule_predict(row);
    *forecast = (Forecast){forecast->record, snapshot->time_usec, {risk.forced, risk.any}, {rule.forced, rule.any}};
}

void scorecard_update(Scorecard *card, const Snapshot *snapshot, const FeatureRow *rows, const Risk *model_risks)
{
    double keep = average_keep(usec_to_seconds(snapshot->span_usec), MEMORY_SECONDS);
    for (Score *score = card->scores; score < card->scores + TARGET_COUNT; score++)
        *score = (Score){score->forecasts * keep, score->migrations * keep, score->model_error * keep,
                         score->rule_error * keep, score->rule_is_better};
    for (guint i = 0; i < snapshot->threads->len; i++) {
        const ThreadSample *thread = &g_array_index(snapshot->threads, ThreadSample, i);
        /* The forecast for a thread that has since been held, by us or by its owner, is dropped. */
        if (!thread->narrowed && !(thread->traits & TRAIT_OWN_MASK))
            follow(card, snapshot, thread, &rows[i], model_risks[i]);
    }
    thread_table_sweep(card->forecasts);
    for (Score *score = card->scores; score < card->scores + TARGET_COUNT; score++) {
        double limit = score->rule_is_better ? score->rule_error : score->rule_error * WORSE_FACTOR + WORSE_MARGIN;
        score->rule_is_better = score->model_error > limit;
    }
}

const Score *scorecard_score(const Scorecard *card, Target target)
{
    return &card->scores[target];
}
