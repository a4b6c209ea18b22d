/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "base/histogram.h"

#include <glib.h>
#include <math.h>

#define LEAST_SECONDS 4e-6
#define BUCKETS_PER_DOUBLING 4

static double find_place(double seconds)
{
    return BUCKETS_PER_DOUBLING * log2(MAX(seconds / LEAST_SECONDS, 1));
}

void histogram_add(Histogram *histogram, double seconds, double count)
{
    histogram->counts[(int)MIN(find_place(seconds), HISTOGRAM_BUCKETS - 1)] += (float)count;
    histogram->samples++;
}

void histogram_merge(Histogram *histogram, double keep, const Histogram *more)
{
    for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
        histogram->counts[i] = histogram->counts[i] * (float)keep + more->counts[i];
    histogram->samples = histogram->samples * keep + more->samples;
}

double histogram_total(const Histogram *histogram)
{
    double total = 0;
    for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
        total += histogram->counts[i];
    return total;
}

double histogram_sum(const Histogram *histogram)
{
    double sum = 0;
    for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
        sum += histogram->counts[i] * LEAST_SECONDS * exp2((i + 0.5) / BUCKETS_PER_DOUBLING);
    return sum;
}

double histogram_share_above(const Histogram *histogram, double seconds)
{
    double place = find_place(seconds);
    double above = 0;
    for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
        above += histogram->counts[i] * CLAMP(i + 1 - place, 0, 1);
    return above > 0 ? above / histogram_total(histogram) : 0;
}

/* The geometric mean of the times between two quantiles, with those of a bucket spread evenly over it. */
static double find_mean(const Histogram *histogram, double from_share, double to_share)
{
    double total = histogram_total(histogram);
    double below = 0;
    double places = 0;
    for (int i = 0; total > 0 && i < HISTOGRAM_BUCKETS; i++) {
        double share = histogram->counts[i] / total;
        double from = MAX(from_share - below, 0);
        double to = MIN(to_share - below, share);
        places += to > from ? (to - from) * (i + (from + to) / 2 / share) : 0;
        below += share;
    }
    return total > 0 ? LEAST_SECONDS * exp2(places / (to_share - from_share) / BUCKETS_PER_DOUBLING) : NAN;
}

double histogram_quantile(const Histogram *histogram, double share)
{
    return find_mean(histogram, share - 1e-6, share);
}

double histogram_tail(const Histogram *histogram, double share)
{
    return find_mean(histogram, 1 - share, 1);
}
