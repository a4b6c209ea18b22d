/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/statistics.h"

#include <glib.h>
#include <math.h>

/* A margin that only just fits would do so in every second attempt. One that is so much smaller does in four of five.
 */
#define POWER_FACTOR 1.43
#define MOST_PAIRS_NEEDED 1000000

Mean estimate_mean(const double *values, size_t count)
{
    Sequence sequence = {0};
    for (size_t i = 0; i < count; i++)
        if (!isnan(values[i]))
            sequence_add(&sequence, values[i]);
    bool has_interval = sequence.count >= SEQUENCE_LEAST_PAIRS;
    return (Mean){sequence.count > 0 ? sequence.mean : NAN,
                  has_interval ? sequence_width(sequence.count) * sequence_deviation(&sequence) : NAN};
}

Estimate estimate_paired(const double *off, const double *on, size_t pairs, bool counts)
{
    Estimate estimate = {
        estimate_mean(off, pairs).value, estimate_mean(on, pairs).value, NAN, NAN, NAN, SHIFT_UNKNOWN, pairs};
    double difference = estimate.on - estimate.off;
    Sequence differences = {0};
    for (size_t i = 0; i < pairs; i++)
        sequence_add(&differences, on[i] - off[i]);
    if (!isfinite(difference + differences.mean))
        return (Estimate){NAN, NAN, NAN, NAN, NAN, SHIFT_UNKNOWN};
    if (estimate.off > 0)
        estimate.ratio = estimate.on / estimate.off;
    if (pairs < SEQUENCE_LEAST_PAIRS)
        return estimate;

    /* A few small counts can agree by chance, which would look like certainty. */
    double deviation = MAX(sequence_deviation(&differences), counts ? sqrt(estimate.off + estimate.on) : 0);
    double margin = sequence_width(differences.count) * deviation;
    estimate.shift = fabs(difference) <= margin ? SHIFT_NONE : difference < 0 ? SHIFT_DOWN : SHIFT_UP;
    if (estimate.off > 0) {
        estimate.low = MAX(estimate.ratio - margin / estimate.off, 0);
        estimate.high = estimate.ratio + margin / estimate.off;
    }
    return estimate;
}

size_t estimate_pairs_needed(const Estimate *estimate, size_t pairs, double negligible)
{
    g_assert(pairs >= SEQUENCE_LEAST_PAIRS && pairs < MOST_PAIRS_NEEDED);
    double change = fabs(estimate->ratio - 1);
    double deviation = (estimate->high - estimate->ratio) / sequence_width((double)pairs);
    double wanted = MAX(change, negligible - change) / POWER_FACTOR;
    size_t needed = pairs + 1;
    while (needed < MOST_PAIRS_NEEDED && sequence_width((double)needed) * deviation > wanted)
        needed += needed / 10 + 1;
    return needed;
}
