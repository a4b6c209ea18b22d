/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/engine/pace.h"

#include "base/clock.h"

#define CALM_AFTER_USEC (2 * USEC_PER_SEC)
#define CALM_REST_USEC (150 * USEC_PER_MSEC)
/* In a long queue a thread seldom gets its turn, so most of a frequent tick would find nothing new. */
#define CALM_REST_USEC_PER_QUEUED UINT64_C(600)
#define SPARSE_AFTER_USEC (300 * USEC_PER_MSEC)
/* The ring holds a second of wake-up samples. */
#define SPARSE_REST_USEC (900 * USEC_PER_MSEC)
/* The programs can add 200 ns to a switch or a packet, which at this rate on one CPU nears 1%. */
#define FAST_EVENTS_PER_SECOND 40000
#define FIRST_LOOK_USEC (500 * USEC_PER_MSEC)
/* After a detached rest we look for two ticks, as a group is held only once it has been seen not to grow. */
#define SECOND_TICK_USEC 1
#define DETACHED_REST_USEC (900 * USEC_PER_MSEC)
/* A look slows a server for about 50 ms, and a 99th percentile shows whatever takes over 1% of the time. */
#define LONGEST_DETACHED_REST_USEC (8 * USEC_PER_SEC)
/* With BPF, a thread that turns busy ends the sleep. Without it we have to look. */
#define TRACED_SLEEP_USEC (5 * USEC_PER_SEC)
#define UNTRACED_SLEEP_USEC (250 * USEC_PER_MSEC)
/* The tick that an alarm brings averages the new work over the whole sleep, so it looks like none. */
#define ROUSED_USEC (300 * USEC_PER_MSEC)

static bool is_dear_to_trace(const Snapshot *snapshot)
{
    ARRAY_FOREACH (CpuSample, cpu, snapshot->cpus)
        if ((double)(cpu->switches + cpu->packets) > FAST_EVENTS_PER_SECOND * usec_to_seconds(snapshot->span_usec))
            return true;
    return false;
}

static uint64_t find_calm_rest_usec(const Snapshot *snapshot)
{
    uint64_t queued = 0;
    uint64_t busy_cpus = 0;
    ARRAY_FOREACH (CpuSample, cpu, snapshot->cpus) {
        queued += cpu->queue;
        busy_cpus += cpu->queue > 0;
    }
    return CLAMP(queued * CALM_REST_USEC_PER_QUEUED / MAX(busy_cpus, 1), CALM_REST_USEC, 4 * CALM_REST_USEC);
}

/* A rotation is routine: it shows no change in the work that would need a closer look. */
static bool has_news(const Decision *decision)
{
    ARRAY_FOREACH (Action, action, decision->actions)
        if (action->reason != REASON_ROTATED)
            return true;
    return false;
}

void pacer_update(Pacer *pacer, const Snapshot *snapshot, const Decision *decision)
{
    bool holding = snapshot->unsettled || decision->trial_tick_usec > 0;
    ARRAY_FOREACH (Action, action, decision->actions)
        holding |= action->home && !action->observe;
    uint64_t now_usec = snapshot->time_usec;
    pacer->calm_rest_usec = find_calm_rest_usec(snapshot);
    if (has_news(decision) || decision->dormant || pacer->acted_usec == 0)
        pacer->acted_usec = now_usec;
    if (!decision->futile || decision->dormant || pacer->hoped_usec == 0)
        pacer->hoped_usec = now_usec;
    /* What has long been ruled out is likely to stay so, and each such rest is as long as all before it. */
    pacer->detached_rest_usec = CLAMP(now_usec - pacer->hoped_usec, DETACHED_REST_USEC, LONGEST_DETACHED_REST_USEC);
    bool is_settled = snapshot->traced && now_usec >= pacer->hoped_usec + SPARSE_AFTER_USEC;
    /* However few a server's requests are, the programs add a few microseconds to each. */
    bool fast = is_dear_to_trace(snapshot) || snapshot->wakes_unsampled || (is_settled && decision->has_server);
    /* New work gets a longer look, in which to find its groups. Work that has been ruled out needs none. */
    if (holding || !fast)
        pacer->look_until_usec = now_usec + FIRST_LOOK_USEC;
    else if (decision->futile && !decision->dormant)
        pacer->look_until_usec = now_usec;
    else if (pacer->pace == PACE_DETACHED || pacer->look_until_usec == 0)
        pacer->look_until_usec = now_usec + (pacer->pace == PACE_DETACHED ? SECOND_TICK_USEC : FIRST_LOOK_USEC);

    if (pacer->pace == PACE_DORMANT && snapshot->traced && snapshot->span_usec < TRACED_SLEEP_USEC)
        pacer->awake_until_usec = now_usec + ROUSED_USEC;

    if (decision->dormant && !holding && !snapshot->lingering && !fast && now_usec >= pacer->awake_until_usec)
        pacer->pace = PACE_DORMANT;
    else if (now_usec >= pacer->look_until_usec)
        pacer->pace = PACE_DETACHED;
    else if (is_settled && !fast)
        pacer->pace = PACE_SPARSE;
    else if (snapshot->traced && now_usec >= pacer->acted_usec + CALM_AFTER_USEC && pacer->pace != PACE_DETACHED)
        pacer->pace = PACE_CALM;
    else
        pacer->pace = PACE_NORMAL;

    /* The guard needs every switch, but settled groups need only a look now and then at who wakes whom. */
    pacer->sampled_wakes_usec = snapshot->wakes_unsampled ? pacer->sampled_wakes_usec : now_usec;
    pacer->skips_wakes = pacer->pace == PACE_CALM && fast && now_usec < pacer->sampled_wakes_usec + DETACHED_REST_USEC;
}

uint64_t pacer_rest_usec(const Pacer *pacer, uint64_t interval_usec, bool traced)
{
    const uint64_t rests[] = {
        [PACE_NORMAL] = 0,
        [PACE_CALM] = pacer->calm_rest_usec,
        [PACE_SPARSE] = SPARSE_REST_USEC,
        [PACE_DETACHED] = pacer->detached_rest_usec,
        [PACE_DORMANT] = traced ? TRACED_SLEEP_USEC : UNTRACED_SLEEP_USEC,
    };
    return MAX(interval_usec, rests[pacer->pace]);
}
