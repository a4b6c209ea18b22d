/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Times, in buckets whose bounds grow by a constant factor. All times are in seconds. */
#pragma once

/* Four to each doubling, from 4 microseconds to 4 seconds. The first and the last also take what is beyond them. */
#define HISTOGRAM_BUCKETS 80

typedef struct {
    float counts[HISTOGRAM_BUCKETS];
    double samples; /* each of which can stand for several counts */
} Histogram;

void histogram_add(Histogram *histogram, double seconds, double count);
/* Keeps this share of what it had. */
void histogram_merge(Histogram *histogram, double keep, const Histogram *more);
double histogram_total(const Histogram *histogram);
/* Of the times, each taken to be in the middle of its bucket. */
double histogram_sum(const Histogram *histogram);
/* 0 if it is empty. */
double histogram_share_above(const Histogram *histogram, double seconds);
/* The time that this share is within. NAN if it is empty, as below. */
double histogram_quantile(const Histogram *histogram, double share);
/* The geometric mean of the slowest share. It wanders less than a quantile out there does. */
double histogram_tail(const Histogram *histogram, double share);
