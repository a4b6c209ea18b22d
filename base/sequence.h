/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The one test of a difference between two arms: a confidence sequence for the mean of their pairs. Each end of its
 * interval is ever wrong with a chance of under 5%, however often it is looked at. */
#pragma once

/* Fewer pairs give no interval. */
#define SEQUENCE_LEAST_PAIRS 2

typedef struct {
    double count;
    double mean;
    double squares; /* of the distances from the mean */
} Sequence;

void sequence_add(Sequence *sequence, double value);
/* Of one value; 0 before the second. */
double sequence_deviation(const Sequence *sequence);
/* Half of the interval around the mean of so many values, in their standard deviations; INFINITY for too few. */
double sequence_width(double count);
