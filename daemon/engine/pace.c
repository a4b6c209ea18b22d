/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/engine/pace.h"

#include "daemon/policy/constants.h"

/* Of the host's CPU time: this much for looks and pairs, and at most half as much again for the ticks between them. */
#define BUDGET_SHARE 0.003
/* For each busy CPU, so much may be spent ahead. */
#define CREDIT_SECONDS 0.15
#define TICK_SECONDS 150e-6
#define TICK_SECONDS_PER_THREAD 2e-6
/* An idle host still pays for a look now and then. */
#define LEAST_BUSY_CPUS 0.05

/* A look goes on for this long after the last news, which takes a few ticks to show what follows from it. */
#define LOOK_USEC (250 * USEC_PER_MSEC)
/* Only a look finds a thread that has turned busy without a migration, or has new partners. */
#define LOOK_GAP_USEC (4 * USEC_PER_SEC)
/* A step in load shows within one and a half of these. */
#define HOLDING_REST_USEC (125 * USEC_PER_MSEC)
/* A tick pushes a thread off its CPU, and so causes migrations. */
#define FUTILE_REST_USEC (400 * USEC_PER_MSEC)
/* The ring holds a second of wake-up samples. */
#define LONGEST_REST_USEC (900 * USEC_PER_MSEC)
/* With BPF, a thread that turns busy ends the sleep. Without it we have to look. */
#define TRACED_SLEEP_USEC (5 * USEC_PER_SEC)
#define UNTRACED_SLEEP_USEC (250 * USEC_PER_MSEC)

/* Gives the rest after which the tick itself is paid for. */
static uint64_t keep_accounts(Pacer *pacer, const Snapshot *snapshot, const Decision *decision)
{
    double seconds = usec_to_seconds(MAX(snapshot->span_usec, 1));
    double busy = 0;
    double probes = 0;
    ARRAY_FOREACH (CpuSample, cpu, snapshot->cpus) {
        busy += cpu->mean_queue > 0 ? 1 - MIN(snapshot_share(snapshot, cpu->idle_ns), 1) : 0;
        /* So many programs run for a switch with its wake-up, and for a packet. */
        probes += PROBE_SECONDS * (double)(3 * cpu->switches + 5 * cpu->packets);
    }
    ARRAY_FOREACH (ThreadSample, thread, snapshot->threads)
        probes += PROBE_SECONDS * thread->messages;
    busy = MAX(busy, LEAST_BUSY_CPUS);
    double tick = TICK_SECONDS + TICK_SECONDS_PER_THREAD * snapshot->threads->len;
    double cost = pacer->is_spending ? tick + probes + ACTION_SECONDS * decision->actions->len : 0;
    pacer->probe_share = snapshot->wakes_unsampled ? pacer->probe_share : probes / (busy * seconds);
    pacer->spent = MAX(pacer->spent + cost - decision->won_seconds - BUDGET_SHARE * busy * seconds, 0);
    pacer->credit = 1 - pacer->spent / (CREDIT_SECONDS * MAX(busy, 1));
    return (uint64_t)MIN(tick / (BUDGET_SHARE / 2 * busy) * USEC_PER_SEC, LONGEST_REST_USEC);
}

void pacer_update(Pacer *pacer, const Snapshot *snapshot, const Decision *decision, uint64_t interval_usec)
{
    uint64_t now_usec = snapshot->time_usec;
    uint64_t paid_rest_usec = keep_accounts(pacer, snapshot, decision);
    bool is_holding = snapshot->unsettled;
    /* The tick that an alarm brings averages the new work over the whole sleep, so it looks like none. */
    bool has_news = decision->has_news || (pacer->is_dormant && snapshot->span_usec < pacer->rest_usec / 10 * 9);
    bool is_cheap = pacer->probe_share < BUDGET_SHARE;
    /* A rotation and a control window are routine. */
    ARRAY_FOREACH (Action, action, decision->actions) {
        is_holding |= action->home && !action->observe;
        has_news |= action->reason != REASON_ROTATED && action->reason != REASON_TRIAL &&
                    action->reason != REASON_FASTER && action->reason != REASON_NO_GAIN;
    }
    if (has_news && pacer->credit > RESERVE_FOR_LOOKS)
        pacer->look_until_usec = now_usec + LOOK_USEC;
    else if (!is_cheap && now_usec >= pacer->look_until_usec + LOOK_GAP_USEC)
        pacer->look_until_usec = now_usec + WINDOW_USEC;
    pacer->is_spending = decision->trial_tick_usec > 0 || now_usec < pacer->look_until_usec;
    pacer->probes = pacer->is_spending || is_cheap ? PROBES_ALL : is_holding ? PROBES_SWITCHES : PROBES_NONE;
    pacer->is_dormant = decision->dormant && is_cheap && !pacer->is_spending && !is_holding && !snapshot->lingering;

    uint64_t rest_usec = MAX(decision->futile && !is_holding ? FUTILE_REST_USEC : HOLDING_REST_USEC, paid_rest_usec);
    if (pacer->is_dormant)
        rest_usec = snapshot->traced ? TRACED_SLEEP_USEC : UNTRACED_SLEEP_USEC;
    else if (pacer->is_spending || !snapshot->traced)
        rest_usec = 0;
    pacer->rest_usec = advance(now_usec, decision->trial_tick_usec) ?: MAX(interval_usec, rest_usec);
}
