/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/policy/evidence.h"

#include <math.h>

#include "daemon/policy/constants.h"

/* Enough to show a large gain. */
#define FIRST_PAIRS 3
/* Older pairs fade. So many still show 2% at a noise of 10%. */
#define REMEMBERED_PAIRS 400
/* A window is good to about this, however well a few pairs agree. */
#define LEAST_DEVIATION 0.005
/* Until pairs have shown their own noise, a guess takes it to be as on a busy host. No proof rests on this. */
#define GUESSED_DEVIATION 0.15
/* In deviations. By chance alone, doubt reaches this once in some 300 pairs. */
#define VOIDING_DOUBT 4
/* The share of a service's work that the held windows of a plan which seems worse may cost. */
#define HARM_SHARE 0.001
/* A smaller gain would take more pairs to show than it is worth. */
#define LEAST_SOUGHT_GAIN 1.05
#define HOPELESS_REST_SECONDS 60
/* Delay follows the clients' p99 only roughly, so a server is kept for its latency, or on one CPU, only at this. */
#define CLEAR_DELAY_RATIO 0.5

const char *const plan_names[] = {"cpus", "cores", "caches"};
const char *const finding_names[] = {"gain",    "lower_latency", "fewer_migrations", "undecided", "no_difference",
                                     "latency", "loss"};

static Interval find_interval(const Test *test)
{
    const Sequence *pairs = &test->pairs;
    double margin = sequence_width(pairs->count) * MAX(sequence_deviation(pairs), LEAST_DEVIATION);
    return (Interval){exp(pairs->mean), MAX(exp(pairs->mean - margin), 1.0 / MAX_RATIO),
                      MIN(exp(pairs->mean + margin), MAX_RATIO)};
}

static double guess_deviation(const Test *test)
{
    return sqrt((test->pairs.squares + GUESSED_DEVIATION * GUESSED_DEVIATION) / MAX(test->pairs.count, 1));
}

/* The ratio, moved by one standard error up or down. */
static double guess(const Test *test, int direction)
{
    return exp(test->pairs.mean + direction * guess_deviation(test) / sqrt(MAX(test->pairs.count, 1)));
}

/* A plan in force is doubted for worse pairs, and one that has lost for better ones. */
static bool is_voided_by(Test *test, double value, bool is_in_force)
{
    double mean = test->pairs.mean;
    double against = is_in_force ? mean - value : mean < 0 ? value - mean : 0;
    test->doubt = MAX(test->doubt + against - MAX(fabs(mean), guess_deviation(test)) / 2, 0);
    return test->pairs.count > 0 && test->doubt > VOIDING_DOUBT * guess_deviation(test);
}

static void add_pair(Sequence *pairs, double value)
{
    if (pairs->count >= REMEMBERED_PAIRS)
        pairs->squares *= --pairs->count / REMEMBERED_PAIRS;
    sequence_add(pairs, value);
}

void evidence_add(Evidence *evidence, const Window arms[SIDE_COUNT], double log_gain, Signal signal, bool serves,
                  bool is_in_force)
{
    double promptness = log_ratio(window_delay(&arms[SIDE_FREE]), window_delay(&arms[SIDE_HELD]));
    bool rests_on_delay = serves && evidence_gain(evidence).low <= 1;
    if (is_voided_by(&evidence->progress, log_gain, is_in_force) ||
        (rests_on_delay && is_voided_by(&evidence->promptness, promptness, is_in_force)))
        *evidence = (Evidence){0};
    add_pair(&evidence->progress.pairs, log_gain);
    add_pair(&evidence->promptness.pairs, promptness);
    LoadLevel held = window_load(&arms[SIDE_HELD]);
    /* A full home sends as much under any load. */
    held.rate = 0;
    bool is_first = evidence->progress.pairs.count == 1;
    evidence->held_jitter = is_first ? 1 : MAX(load_distance(held, evidence->held_load), sqrt(evidence->held_jitter));
    evidence->held_load = held;
    double weight = 1 / evidence->progress.pairs.count;
    for (Side side = 0; side < SIDE_COUNT; side++) {
        const Window *window = &arms[side];
        Rates *mean = &evidence->arms[side];
        mean->progress += weight * (window_progress(window, signal) - mean->progress);
        mean->run += weight * (window->run / window->seconds - mean->run);
        mean->wait += weight * (window->wait / window->seconds - mean->wait);
        mean->delay += weight * (window_delay(window) - mean->delay);
        mean->migrations += weight * (window->migrations / window->seconds - mean->migrations);
    }
}

Interval evidence_gain(const Evidence *evidence)
{
    return find_interval(&evidence->progress);
}

/* The promptness that a server must reach, unless it gets more done. */
static double find_latency_bar(const Criteria *criteria)
{
    return !criteria->serves ? 0 : criteria->plan == PLAN_CPUS ? 1 / CLEAR_DELAY_RATIO : 1 - criteria->max_slowdown;
}

/* The logarithm of how much worse the plan is even by a kind guess; 0 if it may well be no worse. */
static double guess_harm(const Evidence *evidence, const Criteria *criteria)
{
    bool is_gaining = evidence_gain(evidence).ratio > LEAST_SOUGHT_GAIN;
    double lateness = is_gaining ? 0 : find_latency_bar(criteria) / guess(&evidence->promptness, 1);
    return log(MAX(MAX(1 / guess(&evidence->progress, 1), lateness), 1));
}

Finding evidence_conclude(const Evidence *evidence, const Criteria *criteria)
{
    Interval gain = evidence_gain(evidence);
    Interval promptness = find_interval(&evidence->promptness);
    double least = 1 - criteria->max_slowdown;
    /* Each control window brings migrations of its own. */
    bool saves_migrations =
        criteria->stock_migrations > 2 * evidence->arms[SIDE_HELD].migrations + criteria->threads / CONTROL_GAP_SECONDS;
    /* A server's progress is mostly the same in both arms, where a slight lead by chance must not excuse a delay. */
    if (gain.low > 1 + criteria->serves * criteria->max_slowdown)
        return FINDING_GAIN;
    if (criteria->serves && promptness.low > 1 && promptness.ratio > 1 / CLEAR_DELAY_RATIO && gain.ratio >= least &&
        gain.high >= 1)
        return FINDING_LOWER_LATENCY;
    if (gain.low >= least && saves_migrations && promptness.low >= find_latency_bar(criteria))
        return FINDING_FEWER_MIGRATIONS;
    if (guess(&evidence->progress, 1) < least)
        return FINDING_LOSS;
    if (criteria->serves && guess_harm(evidence, criteria) > 0)
        return FINDING_LATENCY;
    return gain.high < LEAST_SOUGHT_GAIN && !saves_migrations ? FINDING_NO_DIFFERENCE : FINDING_UNDECIDED;
}

bool evidence_is_doubted(const Evidence *evidence, const Criteria *criteria)
{
    return evidence->progress.doubt > guess_deviation(&evidence->progress) ||
           evidence->promptness.doubt > guess_deviation(&evidence->promptness) ||
           evidence_conclude(evidence, criteria) == FINDING_LOSS;
}

double evidence_rest_seconds(const Evidence *evidence, const Criteria *criteria)
{
    bool is_hopeless = evidence_gain(evidence).high < 1 - criteria->max_slowdown ||
                       evidence_conclude(evidence, criteria) == FINDING_NO_DIFFERENCE;
    return MAX(guess_harm(evidence, criteria) * usec_to_seconds(WINDOW_USEC) / HARM_SHARE,
               is_hopeless * HOPELESS_REST_SECONDS);
}

bool evidence_is_promising(const Evidence *evidence)
{
    return evidence->progress.pairs.count < FIRST_PAIRS || guess(&evidence->progress, -1) > 1;
}
