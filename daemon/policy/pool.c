/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/policy/pool.h"

Pool *pool_new(const Topology *topology, const CpuSet *allowed)
{
    CpuSet online = topology->online;
    cpuset_intersect(&online, allowed);
    Pool *pool = g_new(Pool, 1);
    *pool = (Pool){allowed, array_new(int), .members = g_ptr_array_new(),
                   .groups = g_ptr_array_new_with_free_func(group_free), .services = g_ptr_array_new()};
    CPUSET_FOREACH (cpu, &online)
        g_array_append_val(pool->cpus, cpu);
    homes_init(&pool->homes, topology, allowed);
    return pool;
}

void pool_free(Pool *pool)
{
    g_ptr_array_unref(pool->services);
    g_ptr_array_unref(pool->groups);
    g_ptr_array_unref(pool->members);
    homes_clear(&pool->homes);
    g_array_unref(pool->cpus);
    g_free(pool);
}

void pool_drop_unused_spans(Pool *pool)
{
    GPtrArray *spans = pool->homes.spans;
    for (guint i = 0; spans->len > 0 && i < pool->groups->len; i++)
        if (group_at(pool->groups, i)->home)
            group_at(pool->groups, i)->home->is_in_use = true;
    for (guint i = spans->len; i-- > 0;) {
        if (home_at(spans, i)->is_in_use)
            home_at(spans, i)->is_in_use = false;
        else
            g_ptr_array_remove_index_fast(spans, i);
    }
}
