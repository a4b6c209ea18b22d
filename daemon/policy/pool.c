/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A pool's cores, domains and homes: the topology as seen through one original mask. */
#include "daemon/policy/state.h"

static void home_free(gpointer pointer)
{
    Home *home = pointer;
    g_array_unref(home->cpu_list);
    g_ptr_array_unref(home->bins);
    g_free(home);
}

static GArray *list_cpus(const CpuSet *cpus)
{
    GArray *list = array_new(int);
    CPUSET_FOREACH (cpu, cpus)
        g_array_append_val(list, cpu);
    return list;
}

static Home *add_home(Pool *pool, const CpuSet *cpus)
{
    Home *home = g_new(Home, 1);
    *home = (Home){.cpus = *cpus, .cpu_list = list_cpus(cpus), .bins = g_ptr_array_new()};
    g_ptr_array_add(pool->homes, home);
    return home;
}

/* `reached` has the indexes of the regions in which the pool has a CPU, so that a narrow mask costs little. */
static GArray *make_bins(Pool *pool, const GArray *regions, const CpuSet *reached)
{
    GArray *bins = array_new(Bin);
    CPUSET_FOREACH (index, reached) {
        const Region *region = &g_array_index(regions, Region, index);
        CpuSet cpus = region->cpus;
        cpuset_intersect(&cpus, pool->allowed);
        Bin bin = {.home = add_home(pool, &cpus), .place = region->place, .cpus = cpuset_count(&cpus)};
        g_array_append_val(bins, bin);
    }
    ARRAY_FOREACH (Bin, bin, bins)
        g_ptr_array_add(bin->home->bins, bin);
    return bins;
}

Pool *pool_new(const Topology *topology, const CpuSet *allowed)
{
    CpuSet online = topology->online;
    cpuset_intersect(&online, allowed);
    Pool *pool = g_new0(Pool, 1);
    pool->allowed = allowed;
    pool->cpus = list_cpus(&online);
    pool->homes = g_ptr_array_new_with_free_func(home_free);
    pool->members = g_ptr_array_new();
    pool->units = array_new(Unit);
    CpuSet reached_cores = {0};
    CpuSet reached_domains = {0};
    ARRAY_FOREACH (int, cpu, pool->cpus) {
        if (cpuset_has(&topology->usable, *cpu)) {
            cpuset_add(&reached_cores, topology_place(topology, *cpu)->core);
            cpuset_add(&reached_domains, topology_place(topology, *cpu)->domain);
        }
    }
    pool->cores = make_bins(pool, topology->cores, &reached_cores);
    pool->domains = make_bins(pool, topology->domains, &reached_domains);
    pool->core_of_cpu = g_new0(Bin *, topology->places->len);

    g_autofree Bin **domains = g_new0(Bin *, topology->domains->len);
    ARRAY_FOREACH (Bin, domain, pool->domains)
        domains[domain->place.domain] = domain;
    ARRAY_FOREACH (Bin, core, pool->cores) {
        core->home->is_core = true;
        core->cores = 1;
        pool->top_speed = MAX(pool->top_speed, core->place.speed);
        core->domain = domains[core->place.domain];
        core->domain->cores++;
        ARRAY_FOREACH (int, cpu, core->home->cpu_list)
            pool->core_of_cpu[*cpu] = core;
    }
    return pool;
}

void pool_free(Pool *pool)
{
    g_array_unref(pool->cpus);
    g_array_unref(pool->cores);
    g_array_unref(pool->domains);
    g_array_unref(pool->units);
    g_ptr_array_unref(pool->homes);
    g_ptr_array_unref(pool->members);
    g_free(pool->core_of_cpu);
    g_free(pool);
}

Bin *pool_core(const Policy *policy, const Pool *pool, int cpu)
{
    return cpu >= 0 && (guint)cpu < policy->topology->places->len ? pool->core_of_cpu[cpu] : NULL;
}

static gint compare_fastest_first(gconstpointer left, gconstpointer right)
{
    float difference = (*(Bin *const *)right)->place.speed - (*(Bin *const *)left)->place.speed;
    return (difference > 0) - (difference < 0);
}

Home *pool_span(Pool *pool, const GPtrArray *domains)
{
    if (domains->len == 1)
        return ((Bin *)domains->pdata[0])->home;
    CpuSet cpus = {0};
    for (guint i = 0; i < domains->len; i++)
        cpuset_unite(&cpus, &((Bin *)domains->pdata[i])->home->cpus);
    for (guint i = pool->cores->len + pool->domains->len; i < pool->homes->len; i++)
        if (cpuset_equal(&((Home *)pool->homes->pdata[i])->cpus, &cpus))
            return pool->homes->pdata[i];
    Home *home = add_home(pool, &cpus);
    g_ptr_array_extend(home->bins, (GPtrArray *)domains, NULL, NULL);
    g_ptr_array_sort(home->bins, compare_fastest_first);
    return home;
}
