/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Brings each thread's state up to date with the snapshot, and says whether it may be held at all. */
#include "daemon/policy/state.h"

#define CPU_BOUND_FROM 0.9
#define CPU_BOUND_UNTIL 0.6
#define SLEEPLESS_USEC (250 * USEC_PER_MSEC)
#define TELLING_RUN_NS (20 * USEC_PER_MSEC * NSEC_PER_USEC)
#define MAX_ATTEMPTS 3
#define REFUSED_REST_USEC (5 * USEC_PER_SEC)

static Reason why_not_eligible(const ThreadSample *thread, const Profile *profile, const Snapshot *snapshot)
{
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
    if (thread->traits & TRAIT_THROTTLED)
        return REASON_THROTTLED;
    /* The rest are harms that only a mask can do. */
    if (snapshot->soft)
        return REASON_NONE;
    if ((thread->traits & TRAIT_READS_MASK) && !profile->hold_runtimes)
        return REASON_RUNTIME;
    /* A library sizes its pool from the mask as it is loaded, just as a program does. */
    if (thread->last_load_usec > 0 &&
        now_usec < thread->last_load_usec + thread_min_age_usec(thread, profile->min_age_usec))
        return REASON_TOO_YOUNG;
    /* A child can read the mask that it inherits before anyone repairs it. Making helpers while it starts, as most
     * programs do, does not show that a thread will make more. */
    if (thread->last_fork_usec > thread->process_start_usec + profile->min_age_usec &&
        now_usec < thread->last_fork_usec + profile->fork_quiet_usec)
        return REASON_FORKER;
    return REASON_NONE;
}

bool thread_has_shown_itself(const ThreadState *thread)
{
    return thread->seen_run_ns >= TELLING_RUN_NS;
}

static void measure_load(const Policy *policy, ThreadState *thread, float keep)
{
    thread->seen_run_ns += thread->sample->run_ns;
    average_add(&thread->run, snapshot_share(policy->snapshot, thread->sample->run_ns), keep);
    average_add(&thread->wait, snapshot_share(policy->snapshot, thread->sample->wait_ns), keep);
    double sleeps = (double)advance(thread->sample->preemptions, thread->sample->switches);
    average_add(&thread->sleeps, sleeps / MAX(policy->seconds, 1e-3), keep);
    float run = MIN(average_value(&thread->run), 1);
    float wait = MIN(average_value(&thread->wait), 1 - run);
    thread->demand = run + wait;
    /* Without its waits it would do the same work, and the same sleeping, in less time. */
    thread->want = run / MAX(1 - wait, 1e-3F);
    /* The kernel reports a wait only when it ends, so those figures understate a thread that waits long. */
    bool slept = !thread->sample->runnable || thread->sample->switches > thread->sample->preemptions;
    if (slept || thread->awake_since_usec == 0)
        thread->awake_since_usec = policy->now_usec;
    if (thread->want > CPU_BOUND_FROM || policy->now_usec >= thread->awake_since_usec + SLEEPLESS_USEC)
        thread->want = thread->demand = 1;
    thread->cpu_bound = thread->want > (thread->cpu_bound ? CPU_BOUND_UNTIL : CPU_BOUND_FROM);
}

static Pool *find_pool(Policy *policy, const ThreadSample *sample)
{
    if (!sample->allowed || (sample->traits & (TRAIT_OWN_MASK | TRAIT_REALTIME)))
        return NULL;
    Pool *pool = g_hash_table_lookup(policy->pools, sample->allowed);
    if (!pool) {
        pool = pool_new(policy->topology, sample->allowed);
        g_hash_table_insert(policy->pools, (gpointer)sample->allowed, pool);
        g_ptr_array_add(policy->pool_list, pool);
    }
    return pool;
}

/* Compares the lease that we asked for with the one that the thread has. */
static void reconcile(Policy *policy, ThreadState *thread)
{
    const ThreadSample *sample = thread->sample;
    bool in_right_mode = sample->narrowed == (thread->profile->mode == MODE_BALANCE);
    if (sample->home && in_right_mode && (thread->attempts == 0 || cpuset_equal(sample->home, &thread->home->cpus))) {
        thread->attempts = 0;
    } else if (sample->deferred || thread->attempts < MAX_ATTEMPTS) {
        thread->attempts = sample->deferred ? 0 : thread->attempts;
        thread_hold(policy, thread, thread->home, thread->held_reason);
    } else {
        thread_release(policy, thread, REASON_REFUSED);
        thread->blocked_reason = REASON_REFUSED;
        thread->blocked_until_usec = policy->now_usec + REFUSED_REST_USEC;
    }
}

void threads_update(Policy *policy, const Risk *risks)
{
    const GArray *samples = policy->snapshot->threads;
    float keep = average_keep(policy->seconds, LOAD_MEMORY_SECONDS);
    g_ptr_array_set_size(policy->threads, (gint)samples->len);
    for (guint i = 0; i < samples->len; i++) {
        const ThreadSample *sample = &g_array_index(samples, ThreadSample, i);
        ThreadState *thread = policy->threads->pdata[i] = thread_table_touch(policy->table, sample->id);
        thread->index = i;
        thread->sample = sample;
        thread->profile = settings_profile(policy->settings, sample->rule);
        thread->risk = MAX(risks[i].any, risks[i].forced);
        thread->reason = why_not_eligible(sample, thread->profile, policy->snapshot);
        thread->eligible = thread->reason == REASON_NONE;
        thread->group_want = 0;
        measure_load(policy, thread, keep);

        Pool *pool = find_pool(policy, sample);
        if (!thread->eligible || pool != thread->pool)
            thread_release(policy, thread, thread->eligible ? REASON_NO_ROOM : thread->reason);
        else if (thread->home)
            reconcile(policy, thread);
        thread->pool = pool;
        if (pool)
            g_ptr_array_add(pool->members, thread);
    }
    thread_table_sweep(policy->table);
}
