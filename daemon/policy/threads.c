/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Brings each thread's state up to date with the snapshot, and says whether it may be held at all. */
#include "daemon/policy/threads.h"

/* A thread is CPU-bound from this want, and until it has lost three times as much again. */
#define CPU_BOUND_WANT 0.9

/* A home as wide as the quota ends the throttling, and must not end with it. */
static float find_quota(const Tick *tick, const ThreadState *thread)
{
    bool is_bound = (thread->sample->traits & TRAIT_THROTTLED) || (thread->quota > 0 && thread->has_home);
    /* Only a trial can tell whether waiting for a CPU is better than waiting for the quota. */
    return is_bound && tick->settings->trials && tick->snapshot->traced ? thread->sample->quota.cpus : 0;
}

static Reason why_not_eligible(const ThreadState *state, const Snapshot *snapshot)
{
    const ThreadSample *thread = state->sample;
    const Profile *profile = state->profile;
    uint64_t now_usec = snapshot->time_usec;
    if (thread->traits & TRAIT_CLAIMED)
        return REASON_CLAIMED;
    if (thread->traits & TRAIT_SYSTEM)
        return REASON_SYSTEM;
    if (thread->traits & TRAIT_REALTIME)
        return REASON_REALTIME;
    if (thread_is_young(thread, profile->min_age_usec, now_usec))
        return REASON_TOO_YOUNG;
    if (profile->mode == MODE_OFF)
        return REASON_OFF;
    if ((thread->traits & TRAIT_UNEXAMINED) || !thread->allowed)
        return REASON_UNEXAMINED;
    if (thread->traits & TRAIT_OWN_MASK)
        return REASON_OWN_AFFINITY;
    if (thread->traits & TRAIT_EXCLUSIVE)
        return REASON_EXCLUSIVE;
    if ((thread->traits & TRAIT_THROTTLED) && state->quota == 0)
        return REASON_THROTTLED;
    /* The rest are harms that only a mask can do. */
    if (snapshot->soft)
        return REASON_NONE;
    if ((thread->traits & (TRAIT_UNWATCHED | TRAIT_READS_MASK)) && !profile->hold_runtimes)
        return thread->traits & TRAIT_UNWATCHED ? REASON_UNWATCHED : REASON_RUNTIME;
    /* Each child has to be repaired, while its parent waits. Making helpers while it starts, as most programs do, does
     * not show that a thread will make more. */
    if (thread->last_fork_usec > thread->process_start_usec + profile->min_age_usec &&
        now_usec < thread->last_fork_usec + profile->fork_quiet_usec)
        return REASON_FORKER;
    return REASON_NONE;
}

bool thread_has_shown_itself(const ThreadState *thread)
{
    return (double)thread->seen_run_ns >= 2 * LONGEST_TURN_SECONDS * 1e9;
}

static void measure_load(const Tick *tick, ThreadState *thread)
{
    float keep = tick_keep(tick, LOAD_MEMORY_SECONDS);
    thread->seen_run_ns += thread->sample->run_ns;
    average_add(&thread->run, snapshot_share(tick->snapshot, thread->sample->run_ns), keep);
    average_add(&thread->wait, snapshot_share(tick->snapshot, thread->sample->wait_ns), keep);
    double sleeps = (double)advance(thread->sample->preemptions, thread->sample->switches);
    average_add(&thread->sleeps, sleeps / MAX(tick->seconds, 1e-3), keep);
    float run = MIN(average_value(&thread->run), 1);
    float wait = MIN(average_value(&thread->wait), 1 - run);
    thread->demand = run + wait;
    /* Without its waits it would do the same work, and the same sleeping, in less time. */
    thread->want = run / MAX(1 - wait, 1e-3F);
    /* The kernel reports a wait only when it ends, so those figures understate a thread that waits long. */
    bool slept = !thread->sample->runnable || thread->sample->switches > thread->sample->preemptions;
    if (slept || thread->awake_since_usec == 0)
        thread->awake_since_usec = tick->now_usec;
    if (thread->want > CPU_BOUND_WANT || tick->now_usec >= thread->awake_since_usec + STEADY_USEC)
        thread->want = thread->demand = 1;
    thread->cpu_bound = 1 - thread->want < (1 - CPU_BOUND_WANT) * (thread->cpu_bound ? 4 : 1);
}

void thread_update(const Tick *tick, ThreadState *thread, guint index, Risk risk)
{
    const ThreadSample *sample = &g_array_index(tick->snapshot->threads, ThreadSample, index);
    thread->index = index;
    thread->sample = sample;
    thread->profile = settings_profile(tick->settings, sample->rule);
    thread->risk = MAX(risk.any, risk.forced);
    thread->quota = find_quota(tick, thread);
    thread->obstacle = why_not_eligible(thread, tick->snapshot);
    measure_load(tick, thread);
}
