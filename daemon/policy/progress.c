/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/policy/progress.h"

#include <math.h>

#include "daemon/policy/constants.h"

const char *const signal_names[] = {"messages", "bytes", "instructions", "user_time", "handoffs"};
const char *const finding_names[] = {"gain",    "lower_latency", "fewer_migrations", "no_difference",
                                     "waiting", "latency",       "disagreement",     "loss"};

/* Student's t by the number of pairs. A trial looks after each, so every look but the last asks for 99%, and the last
 * for 98%. Equal arms then claim a gain in under 1 trial of 20, even where neighbouring windows share their noise. */
static const double t_values[TRIAL_MAX_PAIRS + 1] = {0, INFINITY, 63.66, 9.925, 5.841, 4.604, 4.032, 3.707, 2.998};

void window_add_thread(Window *window, const ThreadSample *thread, const Topology *topology)
{
    double run = (double)thread->run_ns / 1e9;
    window->run += run;
    window->weighed_run += run * topology_place(topology, thread->cpu)->speed;
    window->wait += (double)thread->wait_ns / 1e9;
    /* On one CPU, a thread that is woken too early preempts its waker and then sleeps again, which is no work. */
    window->handoffs += (double)thread->switches - 2.0 * thread->preemptions;
    window->migrations += thread_balancing_migrations(thread);
    window->squared_responses += (double)thread->squared_responses / 1e12;
    window->messages += thread->messages;
    window->bytes += (double)thread->bytes;
    window->instructions += (double)thread->user_instructions;
    /* The counters leave out a virtual machine's own instructions. */
    window->counted_run += thread->user_instructions > 0 && !(thread->traits & TRAIT_VCPU) ? run : 0;
    window->user += (double)thread->user_ns / 1e9;
    window->system += (double)thread->system_ns / 1e9;
}

Window windows_sum(const Windows *windows, int pairs, Arm arm)
{
    Window sum = {0};
    for (int pair = 0; pair < pairs; pair++) {
        const Window *window = &windows->pairs[pair][arm];
        sum.seconds += window->seconds;
        sum.run += window->run;
        sum.weighed_run += window->weighed_run;
        sum.wait += window->wait;
        sum.stranded += window->stranded;
        sum.wakes += window->wakes;
        sum.squared_responses += window->squared_responses;
        sum.handoffs += window->handoffs;
        sum.migrations += window->migrations;
        sum.forecast += window->forecast;
        sum.messages += window->messages;
        sum.bytes += window->bytes;
        sum.instructions += window->instructions;
        sum.counted_run += window->counted_run;
        sum.user += window->user;
        sum.system += window->system;
    }
    return sum;
}

double window_progress(const Window *window, Signal signal)
{
    /* With half a sample of each, a window in which no timer tick found the group in user mode is no zero. */
    double prior = LONGEST_TURN_SECONDS / 2;
    const double amounts[] = {
        [SIGNAL_MESSAGES] = window->messages,
        [SIGNAL_BYTES] = window->bytes,
        [SIGNAL_INSTRUCTIONS] = window->instructions * window->run / MAX(window->counted_run, 1e-9),
        [SIGNAL_USER_TIME] = window->weighed_run * (window->user + prior) / (window->user + window->system + prior),
        [SIGNAL_HANDOFFS] = MAX(window->handoffs, 0),
    };
    return amounts[signal] / window->seconds;
}

double window_delay(const Window *window)
{
    return window->squared_responses / 2 / window->seconds;
}

static bool has_signal(const Windows *windows, int pairs, Signal signal)
{
    Window held = windows_sum(windows, pairs, ARM_HELD);
    Window free = windows_sum(windows, pairs, ARM_FREE);
    if (signal == SIGNAL_INSTRUCTIONS)
        return held.counted_run > MOST * held.run && free.counted_run > MOST * free.run;
    /* Fewer messages than this are too coarse a measure, and likely a log or a heartbeat. */
    double count = signal == SIGNAL_HANDOFFS ? MIN(held.handoffs, free.handoffs) : MAX(held.messages, free.messages);
    return signal == SIGNAL_USER_TIME || count >= 2 * MIN_WAKE_SAMPLES * pairs;
}

static Signal first_signal_from(const Windows *windows, int pairs, Signal signal)
{
    while (!has_signal(windows, pairs, signal))
        signal++;
    return signal;
}

static double log_ratio(double held, double free)
{
    double least = MAX(held, free) / MAX_RATIO;
    return least > 0 ? log(MAX(held, least) / MAX(free, least)) : 0;
}

double windows_log_gain(const Windows *windows, int pair, Signal signal)
{
    const Window *arms = windows->pairs[pair];
    return log_ratio(window_progress(&arms[ARM_HELD], signal), window_progress(&arms[ARM_FREE], signal));
}

Estimate estimate_ratio(const double *logs, int pairs)
{
    g_assert(pairs > 0 && pairs <= TRIAL_MAX_PAIRS);
    double mean = 0;
    double squares = 0;
    for (int pair = 0; pair < pairs; pair++)
        mean += logs[pair] / pairs;
    for (int pair = 0; pair < pairs; pair++)
        squares += (logs[pair] - mean) * (logs[pair] - mean);
    /* A window is good to about half a percent, however well a few pairs agree. */
    double margin = t_values[pairs] * MAX(sqrt(squares / MAX(pairs - 1, 1) / pairs), 0.005);
    return (Estimate){exp(mean), MAX(exp(mean - margin), 1.0 / MAX_RATIO), MIN(exp(mean + margin), MAX_RATIO)};
}

Estimate windows_estimate_gain(const Windows *windows, int pairs, Signal signal)
{
    double logs[TRIAL_MAX_PAIRS] = {0};
    for (int pair = 0; pair < pairs; pair++)
        logs[pair] = windows_log_gain(windows, pair, signal);
    return estimate_ratio(logs, pairs);
}

Estimate windows_estimate_delay(const Windows *windows, int pairs)
{
    double logs[TRIAL_MAX_PAIRS] = {0};
    for (int pair = 0; pair < pairs; pair++)
        logs[pair] =
            log_ratio(window_delay(&windows->pairs[pair][ARM_HELD]), window_delay(&windows->pairs[pair][ARM_FREE]));
    return estimate_ratio(logs, pairs);
}

/* User time is sampled at timer ticks, some twenty to a window, so a short trial can miss even a rise by half. Handoffs
 * are counted exactly, but rise also when spinning turns into sleeping. So they need a rise in CPU time too. */
static Estimate estimate_handoffs(const Windows *windows, int pairs, Signal signal)
{
    bool applies = signal == SIGNAL_USER_TIME && has_signal(windows, pairs, SIGNAL_HANDOFFS);
    return applies ? windows_estimate_gain(windows, pairs, SIGNAL_HANDOFFS) : (Estimate){0};
}

Signal windows_choose_signal(const Windows *windows, int pairs)
{
    Signal signal = first_signal_from(windows, pairs, SIGNAL_MESSAGES);
    if (estimate_handoffs(windows, pairs, signal).low <= 1)
        return signal;
    Window held = windows_sum(windows, pairs, ARM_HELD);
    Window free = windows_sum(windows, pairs, ARM_FREE);
    Estimate user = windows_estimate_gain(windows, pairs, signal);
    bool runs_more = held.weighed_run / held.seconds > (1 + OVERFILL) * free.weighed_run / free.seconds;
    return user.ratio > 1 || (runs_more && user.high > 1) ? SIGNAL_HANDOFFS : signal;
}

/* Messages can be mere signals, so they stand only unless the bytes, or the work in user mode, clearly fall. */
static bool is_contradicted(const Windows *windows, const TrialResult *result, double tolerance)
{
    Signal work = first_signal_from(windows, result->pairs, SIGNAL_INSTRUCTIONS);
    return result->signal == SIGNAL_MESSAGES &&
           windows_estimate_gain(windows, result->pairs, SIGNAL_MESSAGES).ratio >= 1 &&
           (windows_estimate_gain(windows, result->pairs, SIGNAL_BYTES).high < 1 - tolerance ||
            windows_estimate_gain(windows, result->pairs, work).high < 1 - tolerance);
}

/* At equal progress, the time spent running and waiting is in proportion to the time that a request takes. */
static Estimate estimate_latency(const Windows *windows, const TrialResult *result)
{
    double logs[TRIAL_MAX_PAIRS] = {0};
    for (int pair = 0; pair < result->pairs; pair++) {
        const Window *held = &windows->pairs[pair][ARM_HELD];
        const Window *free = &windows->pairs[pair][ARM_FREE];
        logs[pair] = log_ratio((held->run + held->wait) / held->seconds, (free->run + free->wait) / free->seconds) -
                     windows_log_gain(windows, pair, result->signal);
    }
    return estimate_ratio(logs, result->pairs);
}

/* Migrations can be too rare for a second of windows to see one. */
static bool saves_migrations(const TrialResult *result)
{
    const Window *free = &result->arms[ARM_FREE];
    return MAX(free->migrations, free->forecast) >= result->arms[ARM_HELD].migrations + 1;
}

/* A free thread that neither runs nor waits has nothing to do, so its lack of progress says nothing of its place. */
static bool had_work_when_free(const Window arms[ARM_COUNT])
{
    const Window *free = &arms[ARM_FREE];
    return MAX_RATIO * (free->run + free->wait) / free->seconds > arms[ARM_HELD].run / arms[ARM_HELD].seconds;
}

/* A home in which threads keep waiting beside an idle CPU has to pay for that with a gain from its first moments.
 * Merely keeping up is what a full CPU does at a fixed rate of requests, while they queue unseen in the clients. Only
 * messages are counted finely enough to tell this within milliseconds. */
bool windows_show_backlog(const Windows *windows, int cpus)
{
    const Window *free = &windows->pairs[0][ARM_FREE];
    const Window *held = &windows->first_hold;
    double busy = held->run / cpus;
    bool is_even_flow = free->messages >= 2 * MIN_WAKE_SAMPLES && free->wait <= SHORT_QUEUE * free->run;
    if (!is_even_flow || held->stranded / held->seconds * busy <= (1 - MOST) * held->seconds)
        return false;
    double rate = window_progress(free, SIGNAL_MESSAGES);
    double lead = held->messages / rate - held->seconds;
    double chance = 2 * sqrt(held->seconds / rate);
    return lead + chance + usec_to_seconds(BACKLOG_USEC) < MOVE_COST * busy;
}

/* Requests that come at random make one arm's progress differ from the other's by chance alone. */
static bool may_be_gaining(const TrialResult *result, double tolerance)
{
    double messages = MAX(result->arms[ARM_HELD].messages, 1);
    double chance = result->signal == SIGNAL_MESSAGES ? 2 * sqrt(2 / messages) : 0;
    return result->gain.ratio > 1 + tolerance + chance;
}

/* Under a quota the free arm has no more room. */
static bool fills_home(const TrialResult *result)
{
    const Window *held = &result->arms[ARM_HELD];
    return result->quota == 0 && held->run > MOST * result->cpus * held->seconds;
}

/* Where requests come at their own rate, equal progress says nothing, and each held window may spoil the tail. So a
 * home is given up as soon as it is behind, and is kept only if it has shown that it is not. A full home can hide its
 * queue in the clients, where no response shows it. */
static Finding conclude_by_latency(const TrialResult *result, bool strands, double tolerance)
{
    bool is_last = result->pairs == TRIAL_MAX_PAIRS;
    if (may_be_gaining(result, tolerance) && !is_last)
        return FINDING_COUNT;
    if (fills_home(result) || result->delay.ratio > 1 + tolerance)
        return FINDING_LATENCY;
    bool keeps_up = result->gain.ratio >= 1 - tolerance || (is_last && result->gain.high >= 1);
    if (keeps_up && result->delay.high < 1 && result->delay.ratio < CLEAR_DELAY_RATIO)
        return FINDING_LOWER_LATENCY;
    if (strands && result->pairs > 1 && result->delay.ratio >= CLEAR_DELAY_RATIO)
        return FINDING_WAITING;
    if (keeps_up && !strands && result->delay.high <= 1 + tolerance)
        return saves_migrations(result) ? FINDING_FEWER_MIGRATIONS : FINDING_NO_DIFFERENCE;
    return is_last ? FINDING_LATENCY : FINDING_COUNT;
}

Finding windows_conclude(const Windows *windows, const TrialResult *result, double tolerance)
{
    const Estimate *gain = &result->gain;
    Estimate latency = estimate_latency(windows, result);
    bool is_even = gain->low > 1 - tolerance && gain->high < 1 + tolerance;
    bool is_gain = gain->low > 1 && gain->ratio > 1 + tolerance && had_work_when_free(result->arms);
    /* Only a gain could save a home that leaves CPUs idle or saves no migrations, so it is given up once it is behind.
     */
    bool strands = result->arms[ARM_HELD].stranded > tolerance * result->arms[ARM_HELD].seconds;
    bool needs_gain = strands || (result->pairs > 1 && !saves_migrations(result));
    bool is_behind = result->pairs > 1 ? gain->ratio < 1 : result->signal == SIGNAL_MESSAGES && gain->ratio < MOST;
    bool is_hopeless = needs_gain && is_behind && estimate_handoffs(windows, result->pairs, result->signal).ratio < 1;
    /* One that saves migrations is kept with or without a gain, and each further pair would bring some back. */
    bool is_harmless = !strands && result->pairs > 1 && gain->ratio >= 1 && gain->ratio < 1 / MOST &&
                       latency.ratio <= 1 + tolerance && saves_migrations(result);
    if (gain->high < 1 - tolerance)
        return FINDING_LOSS;
    if (result->serves && !is_gain)
        return conclude_by_latency(result, strands, tolerance);
    if (!is_gain && !is_even && !is_hopeless && !is_harmless && result->pairs < TRIAL_MAX_PAIRS)
        return FINDING_COUNT;
    if (!is_hopeless && is_contradicted(windows, result, tolerance))
        return FINDING_DISAGREEMENT;
    if (is_gain)
        return FINDING_GAIN;
    if (strands || latency.low > 1 + tolerance)
        return FINDING_WAITING;
    if (gain->high >= 1 && saves_migrations(result))
        return FINDING_FEWER_MIGRATIONS;
    return FINDING_NO_DIFFERENCE;
}

/* A server's hold need not last its whole window to show a longer delay, once the move itself has settled. A full home
 * may be a closed loop's, whose gain takes longer to show. */
Finding windows_conclude_early(const Windows *windows, const TrialResult *result, double tolerance)
{
    if (windows_show_backlog(windows, result->cpus))
        return result->serves ? FINDING_LATENCY : FINDING_WAITING;
    bool is_telling = result->serves && result->signal == SIGNAL_MESSAGES && !fills_home(result) &&
                      windows->first_hold.seconds >= usec_to_seconds(SETTLE_USEC);
    return is_telling ? windows_conclude(windows, result, tolerance) : FINDING_COUNT;
}
