/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/policy/shares.h"

#include "daemon/policy/cost.h"

/* Old lag is forgiven, so that a difference of a few percent, as the kernel itself allows, moves nobody. */
#define LAG_MEMORY_SECONDS 10.0

double share_round_seconds(double share)
{
    return LONGEST_TURN_SECONDS * (1 / CLAMP(share, 1e-6, 1) - 1);
}

/* Run time that we can only plan around: of threads that are pinned, real-time, the kernel's, or out of scope. */
static void measure_foreign(const Tick *tick, Pool *pool)
{
    const Snapshot *snapshot = tick->snapshot;
    double foreign = 0;
    double stolen = 0;
    pool->bystanders = (Bystanders){0};
    ARRAY_FOREACH (int, cpu, pool->cpus) {
        const CpuSample *sample = snapshot_cpu(snapshot, *cpu);
        double used = 1 - snapshot_share(snapshot, sample->idle_ns + sample->bystanders.run_ns);
        stolen += snapshot_share(snapshot, sample->stolen_ns);
        foreign += used - snapshot_share(snapshot, sample->stolen_ns);
        pool->bystanders.count += sample->bystanders.count;
        pool->bystanders.weight += sample->bystanders.weight;
        pool->bystanders.run_ns += sample->bystanders.run_ns;
        Home *home = homes_around(&pool->homes, *cpu, HOME_CPU);
        if (home)
            home->foreign_now = used;
    }
    pool->run = (double)pool->bystanders.run_ns / 1e9;
    for (guint i = 0; i < pool->members->len; i++) {
        const ThreadSample *sample = ((ThreadState *)pool->members->pdata[i])->sample;
        pool->run += (double)sample->run_ns / 1e9;
        Home *home = homes_around(&pool->homes, sample->cpu, HOME_CPU);
        foreign -= snapshot_share(snapshot, sample->run_ns);
        if (home)
            home->foreign_now -= snapshot_share(snapshot, sample->run_ns);
    }
    float keep = snapshot->switches_unseen ? 1 : tick_keep(tick, LOAD_MEMORY_SECONDS);
    const GPtrArray *cpus = pool->homes.levels[HOME_CPU];
    POINTERS_FOREACH (Home, each, cpus)
        average_add(&each->foreign, each->foreign_now, keep);
    average_add(&pool->foreign, foreign, keep);
    average_add(&pool->stolen, stolen, keep);
}

/* Starts each share at what the thread may ask for. */
static void sum_wants(Pool *pool)
{
    pool->want = pool->bystanders.count;
    POINTERS_FOREACH (ThreadState, thread, pool->members) {
        thread->share = thread->want;
        pool->want += thread->want;
    }
    POINTERS_FOREACH (const Group, group, pool->groups) {
        double want = 0;
        double limit = group_cpu_limit(group);
        if (limit < group->size)
            GROUP_FOREACH (member, group)
                want += member->want;
        if (want <= limit)
            continue;
        pool->want -= want - limit;
        GROUP_FOREACH (member, group)
            member->share *= (float)(limit / want);
    }
}

/* Raises one level, in CPUs for each unit of weight, until the threads that want more than it use up the capacity. */
static double find_level(const Pool *pool)
{
    const Bystanders *bystanders = &pool->bystanders;
    for (double level = 0;;) {
        bool bystanders_content = bystanders->count <= level * bystanders->weight;
        double granted = bystanders_content ? bystanders->count : 0;
        double hungry_weight = bystanders_content ? 0 : bystanders->weight;
        POINTERS_FOREACH (const ThreadState, thread, pool->members) {
            if (thread->share <= level * thread->sample->weight)
                granted += thread->share;
            else
                hungry_weight += thread->sample->weight;
        }
        double next = hungry_weight > 0 ? (pool->capacity - granted) / hungry_weight : level;
        if (!(next > level * 1.001))
            return level;
        level = next;
    }
}

/* Only a thread that never sleeps, and whose turn comes often, shows by its run time what it was denied. For others,
 * the load on the home says. */
static double find_shortfall(const Tick *tick, const Group *group)
{
    const Load *load = &group->load;
    if (group_is_lone_hog(group) && load->want >= 1 && load->share > 0 &&
        share_round_seconds(load->share) < usec_to_seconds(group->profile->max_lag_usec))
        return 1 - group->run / tick->seconds / load->share;
    return cost_shortfall(group->home);
}

/* Forced migrations are the kernel's way of being fair, so whoever stops them owes that fairness. What all held groups
 * lack alike, no move can mend: that is the guard's business. */
static void follow_lags(const Tick *tick, const Pool *pool, bool observed)
{
    double lacking = 0;
    double shares = 1e-9;
    POINTERS_FOREACH (const Group, group, pool->groups) {
        if (group->home && group->observed == observed) {
            lacking += find_shortfall(tick, group) * group->load.share;
            shares += group->load.share;
        }
    }
    float keep = tick_keep(tick, LAG_MEMORY_SECONDS);
    POINTERS_FOREACH (Group, group, pool->groups) {
        if (group->observed != observed)
            continue;
        bool is_light = group->load.want < LIGHT_WANT && group->load.share >= group->load.want;
        bool is_owed = group->home && pool->saturated && !is_light && group->reason != REASON_TRIAL;
        double rate = is_owed ? find_shortfall(tick, group) - lacking / shares : 0;
        double limit = (UNFAIR_LAGS + 1) * usec_to_seconds(group->profile->max_lag_usec);
        group->lag = CLAMP(group->lag * keep + rate * tick->seconds, -limit, limit);
    }
}

void shares_divide(const Tick *tick, Pool *pool)
{
    /* First, as the time since the last tick was spent under that tick's shares. */
    follow_lags(tick, pool, false);
    follow_lags(tick, pool, true);
    measure_foreign(tick, pool);
    double taken = average_value(&pool->stolen) + MAX(average_value(&pool->foreign), 0);
    pool->capacity = MAX((double)pool->cpus->len - taken, 0.1);
    sum_wants(pool);
    pool->saturated = pool->want > pool->capacity;
    double level = pool->saturated ? find_level(pool) : 1;
    pool->hog_share = CLAMP(level * NICE_0_WEIGHT, 1e-6, 1);
    pool->bystander_share = MIN(pool->bystanders.count, level * pool->bystanders.weight);
    POINTERS_FOREACH (ThreadState, thread, pool->members) {
        thread->share = (float)MIN(thread->share, level * MAX(thread->sample->weight, 1));
    }
    POINTERS_FOREACH (Group, group, pool->groups)
        group_sum_load(group);
    double cpus_per_core = (double)pool->homes.levels[HOME_CPU]->len / MAX(pool->homes.levels[HOME_CORE]->len, 1);
    pool->core_scale = MAX(MIN((pool->want + taken) / MAX(pool->cpus->len, 1), 1) * cpus_per_core, 1);
}
