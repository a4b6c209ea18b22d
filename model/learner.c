/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Online logistic regression, with Newton steps along each term. */
#include "model/learner.h"

#include <math.h>
#include <string.h>

/* Evidence fades in this many outcomes, so that a new workload is followed. */
#define MEMORY_OUTCOMES 20000.0F
/* The trained model counts for this much evidence that no correction is needed. */
#define PRIOR_CURVATURE 30.0F
/* Inputs are shares or logarithms. One that has hardly varied must not sway the forecast when it does. */
#define LEAST_VARIANCE 0.02F
#define MAX_WEIGHT 10.0F
/* No input comes near this, but a trace can hold anything. */
#define LARGEST_INPUT 30.0F
#define LEAST_RISK 1e-6F
#define NEGLIGIBLE 1e-12F

#define LANES 4
typedef float Floats __attribute__((vector_size(LANES * sizeof(float))));

static float logit_of(float risk)
{
    float bounded = CLAMP(risk, LEAST_RISK, 1 - LEAST_RISK);
    return logf(bounded / (1 - bounded));
}

/* NaN gives no risk. */
static float logistic(float logit)
{
    return isnan(logit) ? 0 : 1 / (1 + expf(-logit));
}

/* What fades for long enough becomes a subnormal number, with which many CPUs are a hundred times slower. */
static float flush_to_zero(float value)
{
    return fabsf(value) < NEGLIGIBLE ? 0 : value;
}

static float scale_of(const Correction *correction, int term)
{
    return 1 / sqrtf(correction->variances[term] + LEAST_VARIANCE);
}

/* The term that is 1 while the input's source is present, and else 0. */
static int flag_of(const Input *input)
{
    static const int flags[SOURCE_COUNT] = {[SOURCE_SCHEDULER] = TERM_CONSTANT,
                                            [SOURCE_BPF] = FEATURE_TRACED,
                                            [SOURCE_TIMING] = FEATURE_HAS_TIMING,
                                            [SOURCE_VERDICTS] = FEATURE_HAS_VERDICTS,
                                            [SOURCE_PMU] = FEATURE_HAS_IPC};
    return flags[input->source];
}

/* Gives weights for the terms as they come, so that a forecast costs one product for each. A source's means are
 * taken off by its flag, so that one which is lost counts for nothing. */
static void unscale(const Correction *correction, float weights[TERM_COUNT])
{
    const Input *inputs = feature_inputs();
    float offsets[TERM_COUNT];
    for (int term = 0; term < TERM_COUNT; term++) {
        weights[term] = correction->weights[term] * scale_of(correction, term);
        offsets[term] = weights[term] * correction->means[term];
    }
    weights[TERM_CONSTANT] = correction->weights[TERM_CONSTANT] - offsets[TERM_MODEL];
    for (int input = 0; input < INPUT_COUNT; input++)
        weights[flag_of(&inputs[input])] -= offsets[input];
}

/* The compiler may not reorder a sum of floats, and so would not use vectors by itself. */
static float weigh_inputs(const float *weights, const FeatureRow *row)
{
    Floats sums = {0};
    int input = 0;
    for (; input + LANES <= INPUT_COUNT; input += LANES) {
        Floats some_weights;
        Floats some_inputs;
        memcpy(&some_weights, weights + input, sizeof some_weights);
        memcpy(&some_inputs, row->values + input, sizeof some_inputs);
        sums += some_weights * some_inputs;
    }
    for (; input < INPUT_COUNT; input++)
        sums[0] += weights[input] * row->values[input];
    return sums[0] + sums[1] + sums[2] + sums[3];
}

void learner_correct(const Learner *learner, const FeatureRow *const *rows, size_t count, Risk *risks)
{
    for (Target target = 0; target < TARGET_COUNT; target++) {
        float weights[TERM_COUNT];
        unscale(&learner->corrections[target], weights);
        for (size_t i = 0; i < count; i++) {
            float *risk = risk_of(&risks[i], target);
            /* Without BPF no migration has a cause, so a correction for forced ones could not be kept true. */
            if (target == TARGET_ANY || rows[i]->values[FEATURE_TRACED] > 0)
                *risk = logistic((1 + weights[TERM_MODEL]) * logit_of(*risk) + weigh_inputs(weights, rows[i]) +
                                 weights[TERM_CONSTANT]);
        }
    }
}

/* Turns the terms into deviations from their means, which it brings up to date. Those of a missing source stay 0. */
static void standardise(Correction *restrict correction, float *restrict terms)
{
    const Input *inputs = feature_inputs();
    float present[TERM_COUNT] = {[TERM_MODEL] = 1};
    for (int input = 0; input < INPUT_COUNT; input++)
        present[input] = terms[flag_of(&inputs[input])];
    for (int term = 0; term < TERM_CONSTANT; term++) {
        correction->readings[term] = MIN(correction->readings[term] + present[term], MEMORY_OUTCOMES);
        float share = present[term] / MAX(correction->readings[term], 1);
        float deviation = CLAMP(terms[term], -LARGEST_INPUT, LARGEST_INPUT) - correction->means[term];
        correction->means[term] = flush_to_zero(correction->means[term] + share * deviation);
        correction->variances[term] =
            flush_to_zero((1 - share) * (correction->variances[term] + share * deviation * deviation));
        terms[term] = (present[term] - share) * deviation * scale_of(correction, term);
    }
}

/* Of the log-likelihood, by the logit. A migration tells the outcome however briefly the thread was free: to leave out
 * those that were held soon after would be to leave out mostly threads that had just migrated. */
static float find_gradient(float risk, Aftermath aftermath)
{
    if (!aftermath.migrated)
        return -aftermath.horizons * risk;
    if (aftermath.horizons <= 1 || risk < LEAST_RISK)
        return 1 - risk;
    float stretched = -expm1f(aftermath.horizons * log1pf(-risk));
    return aftermath.horizons * risk * (1 - stretched) / stretched;
}

void learner_learn(Learner *learner, Target target, const FeatureRow *row, float risk, Aftermath aftermath)
{
    Correction *correction = &learner->corrections[target];
    float logit = logit_of(risk);
    float terms[TERM_COUNT] = {[TERM_MODEL] = logit, [TERM_CONSTANT] = 1};
    memcpy(terms, row->values, sizeof row->values);
    correction->outcomes++;
    standardise(correction, terms);
    for (int term = 0; term < TERM_COUNT; term++)
        logit += correction->weights[term] * terms[term];
    float gradient = find_gradient(logistic(logit), aftermath);
    const float fading = 1 / MEMORY_OUTCOMES;
    for (int term = 0; term < TERM_COUNT; term++) {
        float slope = gradient * terms[term];
        correction->curvatures[term] = flush_to_zero((1 - fading) * correction->curvatures[term] + slope * slope);
        float weight = correction->weights[term];
        /* A weight with no more evidence for it, as of a source that is lost, goes back to nothing. */
        weight += (slope - fading * PRIOR_CURVATURE * weight) / (PRIOR_CURVATURE + correction->curvatures[term]);
        correction->weights[term] = flush_to_zero(CLAMP(weight, -MAX_WEIGHT, MAX_WEIGHT));
    }
}
