/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The part of the forecast that is learned on site: for each risk, a linear correction to the model's logit. It reads
 * every input, and so also those that the model has never seen, such as IPC. */
#pragma once

#include "model/model.h"

/* After the inputs of a row come the model's own logit, and a constant. */
enum {
    TERM_MODEL = INPUT_COUNT,
    TERM_CONSTANT,
    TERM_COUNT,
};

/* For each term. A weight is for one standard deviation of it. */
typedef struct {
    float means[TERM_COUNT];
    float variances[TERM_COUNT];
    float weights[TERM_COUNT];
    float curvatures[TERM_COUNT]; /* how much evidence stands behind the weight */
    float readings[TERM_COUNT];   /* how many stand behind the mean; none is taken while its source is missing */
    double outcomes;              /* that it has learned from */
} Correction;

/* All zeroes correct nothing. */
typedef struct {
    Correction corrections[TARGET_COUNT];
} Learner;

/* What followed a forecast. */
typedef struct {
    bool migrated;
    float horizons; /* how long the thread was seen free, in units of the forecast's horizon */
} Aftermath;

/* Turns the model's risks into corrected ones, in place. */
void learner_correct(const Learner *learner, const FeatureRow *const *rows, size_t count, Risk *risks);
/* `risk` is what the model, without any correction, gave for that row. */
void learner_learn(Learner *learner, Target target, const FeatureRow *row, float risk, Aftermath aftermath);
