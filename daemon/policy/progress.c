/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/policy/progress.h"

#include <math.h>

#include "daemon/policy/constants.h"

/* Fewer are too coarse a measure, and likely a log or a heartbeat. */
#define LEAST_MESSAGES_PER_SECOND 200
/* From here on wake-ups are so much of the cost that work which is done more cheaply takes no more user time. */
#define LEAST_HANDOFFS_PER_SECOND 2000
/* The rest may be a replica's stream or the like. */
#define LEAST_TIMED_SHARE 0.75
/* A busy server finds most requests waiting. In a closed loop, under one in a hundred comes with such a wake-up. */
#define LEAST_OUTSIDE_WAKES_PER_REQUEST 0.1
/* Beyond this, a wake-up's cost is lost in the turn, and longer ones are no other load. */
#define LONG_TURN_SECONDS 0.001

const char *const signal_names[] = {"requests", "messages", "instructions", "handoffs", "user_time"};

void requests_add(Requests *requests, const RequestSample *sample, const ThreadSample *replier)
{
    if (sample->is_timed)
        histogram_add(&requests->times, usec_to_seconds(sample->usec), sample->count);
    *(sample->is_timed ? &requests->timed : &requests->untimed) += sample->count;
    requests->at_home += replier->narrowed && cpuset_has(replier->home, sample->arrival_cpu) ? sample->count : 0;
}

void requests_merge(Requests *requests, double keep, const Requests *more)
{
    histogram_merge(&requests->times, keep, &more->times);
    requests->timed = requests->timed * keep + more->timed;
    requests->untimed = requests->untimed * keep + more->untimed;
    requests->outside_wakes = requests->outside_wakes * keep + more->outside_wakes;
    requests->at_home = requests->at_home * keep + more->at_home;
}

bool requests_are_timed(const Requests *requests)
{
    return requests->timed >= LEAST_TIMED_SHARE * (requests->timed + requests->untimed);
}

bool requests_are_open(const Requests *requests, double leniency)
{
    return requests->outside_wakes * leniency > LEAST_OUTSIDE_WAKES_PER_REQUEST * (requests->timed + requests->untimed);
}

void window_add_thread(Window *window, const ThreadSample *thread, const Topology *topology, bool has_partners)
{
    double run = (double)thread->run_ns / 1e9;
    window->run += run;
    window->weighed_run += run * topology_place(topology, thread->cpu)->speed;
    window->wait += (double)thread->wait_ns / 1e9;
    window->switches += thread->switches;
    /* A thread that is woken too early preempts its waker and may then sleep again, which is no work. */
    double sleeps = (double)advance(thread->preemptions, thread->switches);
    window->handoffs += has_partners ? sleeps - thread->outside_wakes - thread->preemptions / 2.0 : 0;
    window->migrations += (double)thread_all_migrations(thread);
    window->messages += thread->messages;
    window->bytes += (double)thread->bytes;
    window->instructions += (double)thread->user_instructions;
    /* The counters leave out a virtual machine's own instructions. */
    window->counted_run += thread->user_instructions > 0 && !(thread->traits & TRAIT_VCPU) ? run : 0;
    window->user += (double)thread->user_ns / 1e9;
    window->system += (double)thread->system_ns / 1e9;
}

Signal signal_choose(double messages_per_second, bool counts_instructions, double handoffs_per_second)
{
    if (messages_per_second >= LEAST_MESSAGES_PER_SECOND)
        return SIGNAL_MESSAGES;
    if (counts_instructions)
        return SIGNAL_INSTRUCTIONS;
    return handoffs_per_second >= LEAST_HANDOFFS_PER_SECOND ? SIGNAL_HANDOFFS : SIGNAL_USER_TIME;
}

double window_progress(const Window *window, Signal signal)
{
    /* With half a sample of each, a window in which no timer tick found the service in user mode is no zero. */
    double prior = LONGEST_TURN_SECONDS / 2;
    const double amounts[] = {
        [SIGNAL_REQUESTS] = window->requests.timed + window->requests.untimed,
        [SIGNAL_MESSAGES] = window->messages,
        [SIGNAL_INSTRUCTIONS] = window->instructions * window->run / MAX(window->counted_run, 1e-9),
        [SIGNAL_HANDOFFS] = MAX(window->handoffs, 0),
        [SIGNAL_USER_TIME] = window->weighed_run * (window->user + prior) / (window->user + window->system + prior),
    };
    return amounts[signal] / window->seconds;
}

LoadLevel window_load(const Window *window)
{
    return (LoadLevel){MAX((window->run + window->wait) / window->seconds, LIGHT_WANT),
                       CLAMP(window->run / MAX(window->switches, 1e-9), 1e-6, LONG_TURN_SECONDS),
                       window->lacks_wakes ? 0 : MAX(window->messages / window->seconds, LEAST_MESSAGES_PER_SECOND)};
}

double load_excess(LoadLevel load, LoadLevel other)
{
    return MAX(MAX(load.demand / other.demand, load.turn / other.turn), MAX(load.rate / (other.rate ?: INFINITY), 1));
}

double load_distance(LoadLevel left, LoadLevel right)
{
    return MAX(load_excess(left, right), load_excess(right, left));
}

bool window_serves(const Window *window)
{
    return window->is_neighbour || (requests_are_timed(&window->requests) &&
                                    window->requests.timed >= LEAST_REQUESTS_PER_SECOND * window->seconds);
}

double log_ratio(double over, double under)
{
    double least = MAX(over, under) / MAX_RATIO;
    return least > 0 ? log(MAX(over, least) / MAX(under, least)) : 0;
}

double windows_log_gain(const Window *held, const Window *free, Signal signal)
{
    /* There are only so many counters. */
    if (signal == SIGNAL_INSTRUCTIONS && (2 * held->counted_run < held->run || 2 * free->counted_run < free->run))
        signal = SIGNAL_USER_TIME;
    double gain = log_ratio(window_progress(held, signal), window_progress(free, signal));
    /* The same work can go in more and smaller messages, and in more handoffs when spinning turns into sleeping. And
     * threads that spin at a barrier all look busy, but go at the pace of the slowest. So each has a second measure. */
    if (signal == SIGNAL_MESSAGES)
        gain = MIN(gain, log_ratio(held->bytes / held->seconds, free->bytes / free->seconds));
    if (signal == SIGNAL_HANDOFFS)
        gain = MIN(gain, log_ratio(held->weighed_run / held->seconds, free->weighed_run / free->seconds));
    if (held->slowest_run > 0 && free->slowest_run > 0)
        gain = MIN(gain, log_ratio(held->slowest_run / held->seconds, free->slowest_run / free->seconds));
    return gain;
}

double windows_log_saving(const Window *held, const Window *free, Signal signal)
{
    bool counts_waits = signal != SIGNAL_REQUESTS;
    return log_ratio((free->run + counts_waits * free->idle_wait) / free->seconds,
                     (held->run + counts_waits * held->idle_wait) / held->seconds);
}
