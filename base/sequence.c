/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Lai's mixture of Student's likelihood ratios over a normal spread of effects, with Ville's bound on it. */
#include "base/sequence.h"

#include <math.h>

/* For each end. The mixture has no interval for two pairs, so those get Student's, and a part of the 5% to themselves.
 */
#define FIRST_MISS_CHANCE 0.01
#define LATER_MISS_CHANCE 0.04
/* The weight of that spread, in pairs. Less would widen every later interval, and more would need a fourth pair. */
#define PRIOR_PAIRS 0.1

void sequence_add(Sequence *sequence, double value)
{
    double distance = value - sequence->mean;
    sequence->mean += distance / ++sequence->count;
    sequence->squares += distance * (value - sequence->mean);
}

double sequence_deviation(const Sequence *sequence)
{
    return sequence->count > 1 ? sqrt(sequence->squares / (sequence->count - 1)) : 0;
}

double sequence_width(double count)
{
    if (count < SEQUENCE_LEAST_PAIRS)
        return INFINITY;
    if (count < SEQUENCE_LEAST_PAIRS + 1)
        return 1 / tan(M_PI * FIRST_MISS_CHANCE) / M_SQRT2;
    double weight = count + PRIOR_PAIRS;
    double root = pow(pow(2 * LATER_MISS_CHANCE, 2) * PRIOR_PAIRS / weight, 1 / count);
    return sqrt((count - 1) / count * weight * (1 - root) / (weight * root - PRIOR_PAIRS));
}
