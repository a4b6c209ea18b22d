/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the readings of a finished comparison say. */
#pragma once

#include "ctl/compare/comparison.h"
#include "ctl/compare/statistics.h"

typedef enum {
    OUTCOME_BETTER,
    OUTCOME_WORSE,
    OUTCOME_FEWER_MIGRATIONS,
    OUTCOME_MORE_MIGRATIONS,
    OUTCOME_NO_DIFFERENCE,
    OUTCOME_INCONCLUSIVE,
    OUTCOME_HELD_NOTHING,
    OUTCOME_COUNT,
} Outcome;

extern const char *const outcome_names[OUTCOME_COUNT];

typedef struct {
    Outcome outcome;
    char *reason;
    size_t pairs_needed;  /* to settle the figures that are not; 0 if all are, or more pairs would not do it */
    bool takes_same_time; /* the command is judged by a time that hardly changes */
    bool is_fixed_length; /* and that time is whole seconds, as a timer's is */
    bool rules_out_gain;  /* beyond a negligible one, whatever else is still open */
    /* Of plbd against the static arm, if there is one. */
    Outcome static_outcome;
    char *static_reason;
    bool static_gains; /* over "off" */
} Judgement;

/* Of one arm over another. */
Estimate series_compare(const Series *series, unsigned pairs, Arm base, Arm arm);
/* Of "on" over "off". */
Estimate series_estimate(const Series *series, unsigned pairs);
Judgement judgement_make(const Comparison *comparison);
void judgement_clear(Judgement *judgement);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Judgement, judgement_clear)
