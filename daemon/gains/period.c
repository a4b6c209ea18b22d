/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/gains/period.h"

#include <math.h>

#include "base/cleanup.h"
#include "base/sequence.h"
#include "daemon/policy/constants.h"
#include "daemon/policy/progress.h"

#define SHORTEST_PERIOD_SECONDS 10
#define AGE_IN_LENGTHS 6
/* So many events can go unseen by chance. */
#define UNSEEN_EVENTS 3

const char *const gain_figure_names[GAIN_FIGURES] = {"progress", "cpu_per_request", "p50", "p99", "migrations"};

/* CPU time and migrations add up. The others are the ratio at a typical moment, so that one stall or one busy hour
 * does not outweigh the rest. */
static bool is_geometric(GainFigure figure)
{
    return figure != GAIN_CPU && figure != GAIN_MIGRATIONS;
}

void trial_sums_add(TrialSums *sums, const TrialSums *more)
{
    *sums = (TrialSums){sums->seconds + more->seconds, sums->stock_seconds + more->stock_seconds,
                        sums->cpu_seconds + more->cpu_seconds, sums->stock_cpu_seconds + more->stock_cpu_seconds};
}

void period_add_sample(Period *period, const GainSample *sample)
{
    for (GainFigure figure = 0; figure < GAIN_FIGURES; figure++) {
        double held = sample->held[figure];
        double free = sample->free[figure];
        double weight = sample->seconds;
        double over = weight * (is_geometric(figure) ? log(held / free) : held);
        double under = weight * (is_geometric(figure) ? 1 : free);
        if (!isfinite(over + under))
            continue;
        Moments *sums = &period->figures[figure];
        *sums = (Moments){sums->weight + weight,
                          sums->weight_squares + weight * weight,
                          sums->over + over,
                          sums->under + under,
                          sums->over_squares + over * over,
                          sums->products + over * under,
                          sums->under_squares + under * under,
                          sums->level + (is_geometric(figure) ? weight * log(free) : 0)};
    }
}

GainEstimate period_estimate(const Period *period, GainFigure figure)
{
    const Moments *sums = &period->figures[figure];
    if (!(sums->weight > 0))
        return (GainEstimate){NAN, NAN, NAN, NAN, NAN};
    double mean = sums->over / sums->under;
    /* As many samples of equal weight would tell as much. */
    double count = sums->weight * sums->weight / sums->weight_squares;
    double squares = MAX(sums->over_squares - 2 * mean * sums->products + mean * mean * sums->under_squares, 0);
    double margin = sequence_width(count) * sqrt(squares / (count - 1)) * count / sums->under;
    GainEstimate estimate;
    if (is_geometric(figure)) {
        double free = exp(sums->level / sums->weight);
        estimate = (GainEstimate){free * exp(mean), free, exp(mean), exp(mean - margin), exp(mean + margin)};
    } else {
        double free = sums->under / sums->weight;
        /* A few windows can agree by chance, on a count that is small. */
        double least = figure == GAIN_MIGRATIONS ? UNSEEN_EVENTS / (free * usec_to_seconds(WINDOW_USEC) * count) : 0;
        margin = margin < least ? least : margin;
        estimate = (GainEstimate){sums->over / sums->weight, free, mean, MAX(mean - margin, 0), mean + margin};
    }
    if (!(estimate.high < MAX_RATIO * MAX(estimate.ratio, 1)))
        estimate.low = estimate.high = NAN;
    return estimate;
}

static void add_share(Period *sum, const Period *more, double share)
{
    for (size_t i = offsetof(Period, held_seconds); i < sizeof(Period); i += sizeof(double))
        G_STRUCT_MEMBER(double, sum, i) += share * G_STRUCT_MEMBER(double, more, i);
    sum->began = MIN(sum->began, more->began);
    sum->ended = MAX(sum->ended, more->ended);
}

static void thin_out(GArray *periods, double now)
{
    guint kept = 0;
    ARRAY_FOREACH (Period, period, periods) {
        Period *last = kept > 0 ? &g_array_index(periods, Period, kept - 1) : NULL;
        if (last && AGE_IN_LENGTHS * fabs(period->ended - last->began) <= now - period->ended)
            add_share(last, period, 1);
        else if (now - period->ended < GAINS_KEEP_SECONDS)
            g_array_index(periods, Period, kept++) = *period;
    }
    g_array_set_size(periods, kept);
    /* Only a clock that is set back makes so many. */
    if (kept >= MAX_PERIODS)
        g_array_remove_range(periods, 0, kept - MAX_PERIODS + 1);
}

Period *periods_open(GArray *periods, double now)
{
    const Period *last = periods->len > 0 ? &g_array_index(periods, Period, periods->len - 1) : NULL;
    if (!last || now < last->began || now >= last->began + SHORTEST_PERIOD_SECONDS) {
        thin_out(periods, now);
        g_array_append_vals(periods, &(Period){now}, 1);
    }
    Period *open = &g_array_index(periods, Period, periods->len - 1);
    open->ended = MAX(open->ended, now);
    return open;
}

Period periods_sum(const GArray *periods, double from, double to)
{
    Period sum = {INFINITY, -INFINITY};
    ARRAY_FOREACH (Period, period, periods) {
        double length = period->ended - period->began;
        double within = MIN(period->ended, to) - MAX(period->began, from);
        if (length > 0 ? within > 0 : period->began >= from && period->began < to)
            add_share(&sum, period, length > 0 ? within / length : 1);
    }
    return sum;
}

static gint compare_oldest_first(gconstpointer left, gconstpointer right)
{
    double difference = ((const Period *)left)->began - ((const Period *)right)->began;
    return (difference > 0) - (difference < 0);
}

void periods_take_over(GArray *periods, const GArray *more, double now)
{
    g_array_sort(g_array_append_vals(periods, more->data, more->len), compare_oldest_first);
    thin_out(periods, now);
}
