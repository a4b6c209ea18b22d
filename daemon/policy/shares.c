/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What each thread of a pool would run if the pool's CPUs were shared perfectly, by weight. */
#include <math.h>

#include "daemon/policy/state.h"

/* A home keeps this much spare for bursts, while the pool has it to give. */
#define HEADROOM 1.15
#define MAX_FILL_PASSES 32

/* Run time on the pool's CPUs that is not its members': threads out of scope, pinned, real-time or of the kernel. */
static void measure_foreign(const Policy *policy, Pool *pool)
{
    const Snapshot *snapshot = policy->snapshot;
    float keep = average_keep(policy->seconds, LOAD_MEMORY_SECONDS);
    double busy = 0;
    double queue = 0;
    double stolen = 0;
    ARRAY_FOREACH (Bin, core, pool->cores)
        core->votes = core->free_cpus = 0;
    ARRAY_FOREACH (int, cpu, pool->cpus) {
        const CpuSample *sample = snapshot_cpu(snapshot, *cpu);
        double taken = snapshot_share(snapshot, sample->stolen_ns);
        double used = 1 - snapshot_share(snapshot, sample->idle_ns) - taken;
        busy += used;
        queue += sample->mean_queue;
        stolen += taken;
        Bin *core = pool_core(policy, pool, *cpu);
        if (core) {
            core->votes += used;
            core->free_cpus += taken;
        }
    }
    double foreign = busy;
    for (guint i = 0; i < pool->members->len; i++) {
        const ThreadSample *sample = ((ThreadState *)pool->members->pdata[i])->sample;
        double run = snapshot_share(snapshot, sample->run_ns);
        Bin *core = pool_core(policy, pool, sample->cpu);
        foreign -= run;
        if (core)
            core->votes -= run;
    }
    ARRAY_FOREACH (Bin, core, pool->cores) {
        average_add(&core->foreign, core->votes, keep);
        average_add(&core->stolen, core->free_cpus, keep);
    }
    average_add(&pool->foreign_run, foreign, keep);
    average_add(&pool->stolen, stolen, keep);
    average_add(&pool->busy_queue, busy > 0.1 ? queue / busy : 1, keep);
}

/* Raises one level, in CPUs for each unit of weight, until the threads that want more than it use up the capacity. */
static double find_level(const Pool *pool, double foreign_weight)
{
    double level = 0;
    for (int pass = 0; pass < MAX_FILL_PASSES; pass++) {
        bool foreign_content = pool->foreign.want <= level * foreign_weight;
        double granted = foreign_content ? pool->foreign.want : 0;
        double hungry_weight = foreign_content ? 0 : foreign_weight;
        for (guint i = 0; i < pool->members->len; i++) {
            const ThreadState *thread = pool->members->pdata[i];
            if (thread->want <= level * thread->sample->weight)
                granted += thread->want;
            else
                hungry_weight += thread->sample->weight;
        }
        double next = hungry_weight > 0 ? (pool->capacity - granted) / hungry_weight : level;
        if (next <= level * 1.001)
            break;
        level = next;
    }
    return level;
}

void shares_divide(const Policy *policy, Pool *pool)
{
    measure_foreign(policy, pool);
    pool->capacity = MAX((double)pool->cpus->len - average_value(&pool->stolen), 0.1);
    /* We see only how long foreign threads ran. To get that in these queues, they were runnable this much. */
    double foreign_run = MAX(average_value(&pool->foreign_run), 0);
    pool->foreign.want = foreign_run * MAX(average_value(&pool->busy_queue), 1);
    double foreign_weight = MAX(round(pool->foreign.want), 1) * NICE_0_WEIGHT;

    double want = pool->foreign.want;
    for (guint i = 0; i < pool->members->len; i++)
        want += ((ThreadState *)pool->members->pdata[i])->want;
    pool->saturated = want > pool->capacity;
    double level = pool->saturated ? find_level(pool, foreign_weight) : INFINITY;
    pool->foreign.share = MIN(pool->foreign.want, level * foreign_weight);
    for (guint i = 0; i < pool->members->len; i++) {
        ThreadState *thread = pool->members->pdata[i];
        thread->share = (float)MIN(thread->want, level * MAX(thread->sample->weight, 1));
    }

    double used = MIN(want, pool->capacity);
    double usable_cpus = 0;
    ARRAY_FOREACH (Bin, core, pool->cores)
        usable_cpus += core->cpus;
    double cpus_per_core = pool->cores->len ? usable_cpus / pool->cores->len : 1;
    pool->core_scale = CLAMP(used / pool->capacity * cpus_per_core, 1, cpus_per_core);
    pool->headroom = CLAMP(pool->capacity / cpus_per_core * pool->core_scale / MAX(used, 1e-3), 1, HEADROOM);
}
