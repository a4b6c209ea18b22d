/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/statistics.h"

#include <glib.h>
#include <math.h>

/* A margin that only just fits would do so in every second attempt. One that is so much smaller does in four of five.
 */
#define POWER_FACTOR 1.43
#define MOST_PAIRS_NEEDED 1000000

/* The 97.5th percentile of Student's t. Beyond the table, the series is within 0.001. */
static double student_t(size_t freedom)
{
    static const double table[] = {12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228};
    double inverse = 1 / (double)freedom;
    return freedom <= G_N_ELEMENTS(table) ? table[freedom - 1]
                                          : 1.95996 + inverse * (2.37227 + inverse * (2.8225 + inverse * 2.5558));
}

static double mean(const double *values, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += values[i];
    return sum / (double)count;
}

Mean estimate_mean(const double *values, size_t count)
{
    Mean result = {mean(values, count), NAN};
    if (count < 2)
        return result;
    double variance = 0;
    for (size_t i = 0; i < count; i++)
        variance += pow(values[i] - result.value, 2) / (double)(count - 1);
    result.margin = student_t(count - 1) * sqrt(variance / (double)count);
    return result;
}

Estimate estimate_paired(const double *off, const double *on, size_t pairs, bool counts)
{
    Estimate estimate = {mean(off, pairs), mean(on, pairs), NAN, NAN, NAN, SHIFT_UNKNOWN};
    double difference = estimate.on - estimate.off;
    if (!isfinite(difference))
        return (Estimate){NAN, NAN, NAN, NAN, NAN, SHIFT_UNKNOWN};
    if (estimate.off > 0)
        estimate.ratio = estimate.on / estimate.off;
    if (pairs < 2)
        return estimate;

    double variance = 0;
    for (size_t i = 0; i < pairs; i++)
        variance += pow(on[i] - off[i] - difference, 2) / (double)(pairs - 1);
    /* A few small counts can agree by chance, which would look like certainty. */
    if (counts)
        variance = MAX(variance, estimate.off + estimate.on);
    double margin = student_t(pairs - 1) * sqrt(variance / (double)pairs);
    estimate.shift = fabs(difference) <= margin ? SHIFT_NONE : difference < 0 ? SHIFT_DOWN : SHIFT_UP;
    if (estimate.off > 0) {
        estimate.low = MAX(estimate.ratio - margin / estimate.off, 0);
        estimate.high = estimate.ratio + margin / estimate.off;
    }
    return estimate;
}

size_t estimate_pairs_needed(const Estimate *estimate, size_t pairs, double negligible)
{
    g_assert(pairs > 1 && pairs < MOST_PAIRS_NEEDED);
    double change = fabs(estimate->ratio - 1);
    double deviation = (estimate->high - estimate->ratio) * sqrt((double)pairs) / student_t(pairs - 1);
    double wanted = MAX(change, negligible - change) / POWER_FACTOR;
    size_t needed = pairs + 1;
    while (needed < MOST_PAIRS_NEEDED && student_t(needed - 1) * deviation / sqrt((double)needed) > wanted)
        needed += needed / 10 + 1;
    return needed;
}
