/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What pairs of readings say about the difference between two arms. NAN stands for "not measured" throughout. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/sequence.h"

typedef enum {
    SHIFT_UNKNOWN, /* not measured, or only once */
    SHIFT_NONE,    /* the interval includes no change */
    SHIFT_DOWN,
    SHIFT_UP,
} Shift;

typedef struct {
    double off, on;   /* the means */
    double ratio;     /* on / off; NAN if `off` is 0 */
    double low, high; /* its interval */
    Shift shift;
    size_t pairs; /* that it rests on */
} Estimate;

typedef struct {
    double value;
    double margin; /* half of its interval; NAN for a single value */
} Mean;

/* Of the values that were measured. */
Mean estimate_mean(const double *values, size_t count);

/* The interval of the mean difference within pairs, as a share of the mean of `off`. One missing reading
 * makes the whole figure not measured. For `counts` of events, the spread is taken to be at least Poisson's. */
Estimate estimate_paired(const double *off, const double *on, size_t pairs, bool counts);
/* How many pairs, as noisy as these, would likely give an interval that either leaves out no change or lies within
 * `negligible` of it. It may be far beyond what can be run. The estimate must have an interval. */
size_t estimate_pairs_needed(const Estimate *estimate, size_t pairs, double negligible);
