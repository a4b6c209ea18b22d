/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Scores the model's forecasts, and those of the rule "it migrated recently", against what then happened. */
#pragma once

#include "model/followup.h"

/* Sums that fade in five minutes. An error is the square of the difference between a chance and 0 or 1. */
typedef struct {
    double forecasts;
    double migrations; /* the forecasts that a migration followed */
    double model_error;
    double rule_error;
    bool rule_is_better;
} Score;

typedef struct {
    Score scores[TARGET_COUNT];
} Scorecard;

Risk rule_predict(const FeatureRow *row);

/* `settled` has the Forecasts whose outcomes have become known in the last `span_usec`. */
void scorecard_update(Scorecard *card, const GArray *settled, uint64_t span_usec);
