/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/policy/evidence.h"

#include <math.h>

#include "daemon/policy/constants.h"

/* Enough to show a large gain. */
#define FIRST_PAIRS 3
/* What fewer have shown must be shown again by each later pair. */
#define LASTING_PAIRS 8
/* Older pairs fade. So many still show 2% at a noise of 10%. */
#define REMEMBERED_PAIRS 400
/* A window is good to about this, however well a few pairs agree. */
#define LEAST_DEVIATION 0.005
/* In deviations. By chance alone, doubt reaches this once in some 300 pairs. */
#define VOIDING_DOUBT 4
/* The held windows of a plan which seems worse may cost this share of a service's work, and make this share of its
 * requests slow. That is a tenth of those that lie beyond the 99th percentile. */
#define HARM_SHARE 0.001
/* A pair delays requests outside its windows too, as it moves threads. So pairs follow each other only while the held
 * requests seem no later, and else rest for this long, and for far longer the surer that is. */
#define LEAST_LATE_REST_SECONDS 2
/* Up to this they count as level there, or every other pair of a plan with an equal tail would have a rest. */
#define LEVEL_LATENESS 1.04
/* A smaller gain would take more pairs to show than it is worth. */
#define LEAST_SOUGHT_GAIN 1.05
/* The standard errors that a count can be off by chance. */
#define CHANCE_ERRORS 3
#define MAX_WIDENINGS 4
/* The tail is the slowest requests, which lie around the 99th percentile. It takes so many samples to have one. */
#define TAIL_SHARE 0.02
#define TAIL_SAMPLES 100
/* One stall of the host can make a window's tail a hundred times as long, so a pair counts as this far off at most. */
#define TAIL_REACH 2.0
/* No test can show that two tails are equal. It must rule out this factor, and the held one must not seem longer. */
#define TAIL_MARGIN 1.15
/* How far the share of slow requests differs between two windows by chance. On a shared host one window in five has a
 * stall of a few milliseconds, in either arm. */
#define SLOW_SHARE_DEVIATION 0.04

/* Until pairs have shown their own noise, a guess takes it to be as on a busy host. No proof rests on this. */
static const double guessed_deviations[MEASURE_COUNT] = {0.15, 0.15, 0.15, 0.6};

const char *const plan_names[] = {"interrupt", "cpus", "width", "cores", "caches", "stock"};
const char *const finding_names[] = {"gain",      "lower_latency", "less_cpu", "fewer_migrations",
                                     "undecided", "no_difference", "latency",  "loss"};

Interval evidence_interval(const Evidence *evidence, Measure measure)
{
    const Sequence *pairs = &evidence->tests[measure].pairs;
    double margin = sequence_width(pairs->count) * MAX(sequence_deviation(pairs), LEAST_DEVIATION);
    return (Interval){exp(pairs->mean),
                      MAX(MAX(exp(pairs->mean - margin), evidence->tests[measure].proved), 1.0 / MAX_RATIO),
                      MIN(exp(pairs->mean + margin), MAX_RATIO)};
}

static double guess_deviation(const Evidence *evidence, Measure measure)
{
    const Sequence *pairs = &evidence->tests[measure].pairs;
    return sqrt((pairs->squares + pow(guessed_deviations[measure], 2)) / MAX(pairs->count, 1));
}

/* The ratio, moved by so many standard errors. */
static double guess(const Evidence *evidence, Measure measure, int errors)
{
    const Sequence *pairs = &evidence->tests[measure].pairs;
    return exp(pairs->mean + errors * guess_deviation(evidence, measure) / sqrt(MAX(pairs->count, 1)));
}

/* A plan in force is doubted for worse pairs, and one that has lost for better ones. */
static void add_pair(Evidence *evidence, Measure measure, double value, bool is_in_force)
{
    Test *test = &evidence->tests[measure];
    double mean = test->pairs.mean;
    double deviation = guess_deviation(evidence, measure);
    double against = is_in_force ? mean - value : mean < 0 ? value - mean : 0;
    test->doubt = MAX(test->doubt + against - MAX(fabs(mean), deviation) / 2, 0);
    if (test->pairs.count > 0 && test->doubt > VOIDING_DOUBT * deviation) {
        *test = (Test){0};
        *evidence = measure == MEASURE_PROGRESS ? (Evidence){.widenings = evidence->widenings} : *evidence;
    }
    if (test->pairs.count >= REMEMBERED_PAIRS)
        test->pairs.squares *= --test->pairs.count / REMEMBERED_PAIRS;
    sequence_add(&test->pairs, value);
    /* Every interval of the sequence holds, so a proof is not undone by a later one that happens to be wider. */
    if (test->proved >= exp(test->pairs.mean))
        test->proved = 0;
    test->proved = test->pairs.count >= LASTING_PAIRS ? evidence_interval(evidence, measure).low : 0;
}

static void add_times(Evidence *evidence, const Window arms[SIDE_COUNT], bool is_in_force)
{
    for (Side side = 0; side < SIDE_COUNT; side++) {
        histogram_merge(&evidence->arms[side].times, 1 - 1.0 / REMEMBERED_PAIRS, &arms[side].requests.times);
        histogram_merge(&evidence->arms[side].unpaired, 1, &arms[side].requests.times);
    }
    Histogram *held = &evidence->arms[SIDE_HELD].unpaired;
    Histogram *free = &evidence->arms[SIDE_FREE].unpaired;
    if (MIN(held->samples, free->samples) < TAIL_SAMPLES)
        return;
    double mean = evidence->tests[MEASURE_TAIL].pairs.mean;
    double tail = log_ratio(histogram_tail(free, TAIL_SHARE), histogram_tail(held, TAIL_SHARE));
    add_pair(evidence, MEASURE_TAIL, CLAMP(tail, mean - log(TAIL_REACH), mean + log(TAIL_REACH)), is_in_force);
    add_pair(evidence, MEASURE_MEDIAN, log_ratio(histogram_quantile(free, 0.5), histogram_quantile(held, 0.5)),
             is_in_force);
    *held = *free = (Histogram){0};
}

double evidence_add(Evidence *evidence, const Window arms[SIDE_COUNT], double log_gain, const Criteria *criteria,
                    bool is_in_force)
{
    double thrift = log_gain + windows_log_saving(&arms[SIDE_HELD], &arms[SIDE_FREE], criteria->signal);
    add_pair(evidence, MEASURE_PROGRESS, log_gain, is_in_force);
    add_pair(evidence, MEASURE_THRIFT, CLAMP(thrift, -log(MAX_RATIO), log(MAX_RATIO)), is_in_force);
    if (criteria->serves && requests_are_timed(&arms[SIDE_HELD].requests) &&
        requests_are_timed(&arms[SIDE_FREE].requests))
        add_times(evidence, arms, is_in_force);
    LoadLevel held = window_load(&arms[SIDE_HELD]);
    /* A full home sends as much under any load. */
    held.rate = 0;
    bool is_first = evidence_pairs(evidence) == 1;
    evidence->held_jitter = is_first ? 1 : MAX(load_distance(held, evidence->held_load), sqrt(evidence->held_jitter));
    evidence->held_load = held;
    double weight = 1 / evidence_pairs(evidence);
    for (Side side = 0; side < SIDE_COUNT; side++) {
        const Window *window = &arms[side];
        ArmRecord *mean = &evidence->arms[side];
        /* There are only so many counters. */
        if (criteria->signal != SIGNAL_INSTRUCTIONS || window->counted_run > 0)
            mean->progress +=
                (mean->progress > 0 ? weight : 1) * (window_progress(window, criteria->signal) - mean->progress);
        mean->run += weight * (window->run / window->seconds - mean->run);
        mean->wait += weight * (window->wait / window->seconds - mean->wait);
        mean->migrations += weight * (window->migrations / window->seconds - mean->migrations);
    }
    return criteria->is_open ? thrift : log_gain;
}

/* The factor by which its requests may take longer when it is held. That is only for a saving. */
static double find_allowance(const Evidence *evidence, const Criteria *criteria)
{
    double stock_seconds = histogram_quantile(&evidence->arms[SIDE_FREE].times, 0.99);
    const LatencyLimit *limit = &criteria->max_latency;
    bool may_spend = evidence->tests[MEASURE_THRIFT].pairs.mean > 0 &&
                     !(histogram_quantile(&evidence->arms[SIDE_HELD].times, 0.99) > limit->seconds);
    return may_spend ? fmax(fmin(1 + limit->over_stock, limit->seconds / stock_seconds), 1) : 1;
}

/* How many times slower than is allowed the plan makes requests, by a guess that is so many standard errors kind. */
static double guess_lateness(const Evidence *evidence, const Criteria *criteria, int errors)
{
    return 1 / MIN(guess(evidence, MEASURE_TAIL, errors), guess(evidence, MEASURE_MEDIAN, errors)) /
           find_allowance(evidence, criteria);
}

/* The share of held requests that are too slow for the 99th percentile, beyond the 1% that may be, and beyond so many
 * standard errors. A pair counts for only so much in the test of the tail, which therefore misses stalls that few
 * windows have. */
static double find_slow_excess(const Evidence *evidence, const Criteria *criteria, int errors)
{
    double stock_seconds = histogram_quantile(&evidence->arms[SIDE_FREE].times, 0.99);
    double limit = stock_seconds * MAX(find_allowance(evidence, criteria), TAIL_MARGIN);
    double chance = errors * SLOW_SHARE_DEVIATION / sqrt(MAX(evidence_pairs(evidence), 1));
    return isnan(limit) ? 0 : MAX(histogram_share_above(&evidence->arms[SIDE_HELD].times, limit) - 0.01 - chance, 0);
}

/* The most that the ratio of progress can be. Requests that come when they will are counted with Poisson's error,
 * however well the pairs agree. */
static double bound_progress(const Evidence *evidence, const Criteria *criteria)
{
    Interval gain = evidence_interval(evidence, MEASURE_PROGRESS);
    double requests = evidence->arms[SIDE_FREE].progress * usec_to_seconds(WINDOW_USEC) * evidence_pairs(evidence);
    return MAX(gain.high, criteria->is_open ? gain.ratio * exp(CHANCE_ERRORS * sqrt(2 / MAX(requests, 1))) : 0);
}

/* For those, a window that has fewer is likely chance, and a real loss shows as a queue. */
static double guess_progress(const Evidence *evidence, const Criteria *criteria)
{
    return criteria->is_open ? bound_progress(evidence, criteria) : guess(evidence, MEASURE_PROGRESS, 1);
}

Finding evidence_conclude(const Evidence *evidence, const Criteria *criteria)
{
    Interval gain = evidence_interval(evidence, MEASURE_PROGRESS);
    Interval thrift = evidence_interval(evidence, MEASURE_THRIFT);
    Interval median = evidence_interval(evidence, MEASURE_MEDIAN);
    Interval tail = evidence_interval(evidence, MEASURE_TAIL);
    /* A few tails can agree by chance, as most windows have no stall. */
    double proved_tail = evidence->tests[MEASURE_TAIL].proved;
    double least = 1 - criteria->max_slowdown;
    double allowance = find_allowance(evidence, criteria);
    bool seems_late = guess_lateness(evidence, criteria, 1) > 1;
    bool has_stalls = find_slow_excess(evidence, criteria, 0) > 0;
    bool is_harmless =
        (criteria->is_open ? guess_progress(evidence, criteria) : gain.low) >= least &&
        (!criteria->serves || (!seems_late && !has_stalls && proved_tail >= 1 / MAX(allowance, TAIL_MARGIN)));
    /* Each control window brings migrations of its own. */
    bool saves_migrations =
        criteria->stock_migrations > 2 * evidence->arms[SIDE_HELD].migrations + criteria->threads / CONTROL_GAP_SECONDS;
    /* Only where its own callers wait for each answer does more progress speak for the requests too. */
    if (gain.low > 1 + criteria->serves * criteria->max_slowdown && !seems_late &&
        (is_harmless || (criteria->signal == SIGNAL_REQUESTS && !criteria->is_open)))
        return FINDING_GAIN;
    if (is_harmless && criteria->signal == SIGNAL_REQUESTS && median.low > 1)
        return FINDING_LOWER_LATENCY;
    /* The other signals cannot tell work from spinning. */
    if (is_harmless && criteria->signal <= SIGNAL_MESSAGES && thrift.low > 1)
        return FINDING_LESS_CPU;
    if (is_harmless && saves_migrations && thrift.ratio >= least && median.ratio >= least && tail.high >= 1)
        return FINDING_FEWER_MIGRATIONS;
    if (guess_progress(evidence, criteria) < least)
        return FINDING_LOSS;
    if (seems_late || find_slow_excess(evidence, criteria, 1) > 0)
        return FINDING_LATENCY;
    double hope = MAX(MAX(gain.high, thrift.high), criteria->serves ? median.high : 0);
    return hope < LEAST_SOUGHT_GAIN && !saves_migrations ? FINDING_NO_DIFFERENCE : FINDING_UNDECIDED;
}

bool evidence_is_doubted(const Evidence *evidence, const Criteria *criteria)
{
    return evidence->tests[MEASURE_PROGRESS].doubt > guess_deviation(evidence, MEASURE_PROGRESS) ||
           evidence->tests[MEASURE_TAIL].doubt > guess_deviation(evidence, MEASURE_TAIL) ||
           evidence_conclude(evidence, criteria) == FINDING_LOSS;
}

double evidence_rest_seconds(const Evidence *evidence, const Criteria *criteria)
{
    bool is_hopeless = bound_progress(evidence, criteria) < 1 - criteria->max_slowdown ||
                       evidence_interval(evidence, MEASURE_TAIL).high < 1 / find_allowance(evidence, criteria) ||
                       evidence_conclude(evidence, criteria) == FINDING_NO_DIFFERENCE;
    double harm = MAX(-log(guess_progress(evidence, criteria)), find_slow_excess(evidence, criteria, 1));
    double lateness = log(guess_lateness(evidence, criteria, 0));
    double errors = lateness / (lateness - log(guess_lateness(evidence, criteria, 1)));
    double late_seconds = lateness > log(LEVEL_LATENESS) ? LEAST_LATE_REST_SECONDS * (1 + 2 * errors * errors) : 0;
    return MAX(harm / HARM_SHARE * usec_to_seconds(WINDOW_USEC),
               is_hopeless ? HOPELESS_REST_SECONDS : MIN(late_seconds, HOPELESS_REST_SECONDS));
}

bool evidence_is_promising(const Evidence *evidence)
{
    bool is_promising = evidence_pairs(evidence) < FIRST_PAIRS;
    for (Measure measure = 0; measure < MEASURE_TAIL; measure++)
        is_promising |= guess(evidence, measure, -1) > 1;
    return is_promising;
}

bool evidence_is_late(const Evidence *evidence, const Criteria *criteria)
{
    return guess_lateness(evidence, criteria, 2) > 1;
}

void evidence_widen(Evidence *evidence)
{
    if (evidence->widenings < MAX_WIDENINGS)
        *evidence = (Evidence){.widenings = evidence->widenings + 1};
}
