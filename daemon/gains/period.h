/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What holding did for a service in a span of time. Each control pair is a sample of the time held that it stands for.
 * A period keeps only sums, so periods can be added, and cut. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define GAINS_KEEP_SECONDS (7 * 24 * 3600.0)
#define MAX_PERIODS 200

typedef enum {
    GAIN_PROGRESS,
    GAIN_CPU,
    GAIN_P50,
    GAIN_P99,
    GAIN_MIGRATIONS,
    GAIN_FIGURES,
} GainFigure;

extern const char *const gain_figure_names[GAIN_FIGURES];

/* Each arm's figures, for a second where they are rates. NAN for what was not measured. The free arm's CPU time is that
 * for the held arm's progress. */
typedef struct {
    double seconds; /* of being held, which it stands for */
    double held[GAIN_FIGURES];
    double free[GAIN_FIGURES];
} GainSample;

/* Sums over samples, for the ratio of two weighted sums and its error. */
typedef struct {
    double weight, weight_squares;
    double over, under;
    double over_squares, products, under_squares;
    double level; /* the logarithm of the free arm's figure, where the ratio is a geometric mean */
} Moments;

/* Of the held windows of plans that were not in force. */
typedef struct {
    double seconds;
    double stock_seconds; /* in which the stock kernel would have done their work */
    double cpu_seconds;
    double stock_cpu_seconds; /* which it would have needed for that work */
} TrialSums;

/* Only doubles, in the order of the stored format. */
typedef struct {
    double began, ended; /* by the wall clock, in seconds */
    double held_seconds;
    double own_cpu_seconds; /* the daemon's */
    TrialSums trials;
    Moments figures[GAIN_FIGURES];
} Period;

#define PERIOD_NUMBERS (sizeof(Period) / sizeof(double))

typedef struct {
    double held, free; /* NAN without a sample */
    double ratio;
    double low, high; /* NAN while the samples are too few to say anything */
} GainEstimate;

void trial_sums_add(TrialSums *sums, const TrialSums *more);
void period_add_sample(Period *period, const GainSample *sample);
GainEstimate period_estimate(const Period *period, GainFigure figure);

/* These take a GArray of Period, the oldest first. */

/* The period that `now` is in. Older ones are joined, so that each spans at most a sixth of its age, and dropped after
 * a week. */
Period *periods_open(GArray *periods, double now);
/* A period that lies only partly within these times counts for that part. */
Period periods_sum(const GArray *periods, double from, double to);
void periods_take_over(GArray *periods, const GArray *more, double now);
