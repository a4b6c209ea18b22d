/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/policy/homes.h"

static void home_free(gpointer pointer)
{
    Home *home = pointer;
    g_free(home->cpus);
    g_array_unref(home->cpu_list);
    g_ptr_array_unref(home->parts);
    g_free(home);
}

static Home *home_new(const CpuSet *cpus, const CpuPlace *place)
{
    Home *home = g_new(Home, 1);
    *home = (Home){g_memdup2(cpus, sizeof *cpus), array_new(int), .place = *place, .parts = g_ptr_array_sized_new(1)};
    CPUSET_FOREACH (cpu, cpus)
        g_array_append_val(home->cpu_list, cpu);
    home->size = (int)home->cpu_list->len;
    return home;
}

static Home *add_home(Homes *homes, const Topology *topology, HomeLevel level, Home *parent, const CpuSet *cpus)
{
    Home *home = parent;
    if (!parent || !cpuset_equal(cpus, parent->cpus)) {
        home = home_new(cpus, topology_place(topology, cpuset_next(cpus, 0)));
        home->parent = parent;
        home->domain = parent ? parent->domain : home;
        home->cores = parent != NULL;
        g_ptr_array_add(home->parts, home);
        g_ptr_array_add(homes->tree, home);
    }
    g_ptr_array_add(homes->levels[level], home);
    return home;
}

static Home *add_region(Homes *homes, const Topology *topology, const Region *region, Home *domain,
                        const CpuSet *allowed)
{
    CpuSet cpus = region->cpus;
    cpuset_intersect(&cpus, allowed);
    if (domain)
        domain->cores++;
    return add_home(homes, topology, domain ? HOME_CORE : HOME_DOMAIN, domain, &cpus);
}

void homes_init(Homes *homes, const Topology *topology, const CpuSet *allowed)
{
    *homes = (Homes){
        .tree = g_ptr_array_new_with_free_func(home_free),
        .levels = {g_ptr_array_new(), g_ptr_array_new(), g_ptr_array_new()},
        .spans = g_ptr_array_new_with_free_func(home_free),
        .of_cpu = g_new0(Home *, topology->places->len),
        .cpu_limit = topology->places->len,
    };
    g_autofree Home **domains = g_new0(Home *, topology->domains->len);
    g_autofree Home **cores = g_new0(Home *, topology->cores->len);
    CpuSet usable = topology->usable;
    cpuset_intersect(&usable, allowed);
    CPUSET_FOREACH (cpu, &usable) {
        const CpuPlace *place = topology_place(topology, cpu);
        Home **domain = &domains[place->domain];
        Home **core = &cores[place->core];
        *domain =
            *domain
                ?: add_region(homes, topology, &g_array_index(topology->domains, Region, place->domain), NULL, allowed);
        *core =
            *core
                ?: add_region(homes, topology, &g_array_index(topology->cores, Region, place->core), *domain, allowed);
        CpuSet alone = {0};
        cpuset_add(&alone, cpu);
        homes->of_cpu[cpu] = add_home(homes, topology, HOME_CPU, *core, &alone);
    }
}

void homes_clear(Homes *homes)
{
    for (int level = 0; level < HOME_LEVELS; level++)
        g_ptr_array_unref(homes->levels[level]);
    g_ptr_array_unref(homes->spans);
    g_ptr_array_unref(homes->tree);
    g_free(homes->of_cpu);
}

Home *homes_around(const Homes *homes, int cpu, HomeLevel level)
{
    Home *home = cpu >= 0 && (guint)cpu < homes->cpu_limit ? homes->of_cpu[cpu] : NULL;
    if (!home || level == HOME_CPU)
        return home;
    if (level == HOME_DOMAIN)
        return home->domain;
    return home->parent && home->parent->cores == 1 ? home->parent : home;
}

static gint compare_fastest_first(gconstpointer left, gconstpointer right)
{
    float difference = (*(Home *const *)right)->place.speed - (*(Home *const *)left)->place.speed;
    return (difference > 0) - (difference < 0);
}

Home *homes_span(Homes *homes, const GPtrArray *parts)
{
    if (parts->len == 1)
        return home_at(parts, 0);
    CpuSet cpus = {0};
    POINTERS_FOREACH (Home, part, parts)
        cpuset_unite(&cpus, part->cpus);
    POINTERS_FOREACH (Home, each, homes->spans)
        if (cpuset_equal(each->cpus, &cpus))
            return each;
    Home *home = home_new(&cpus, &home_at(parts, 0)->place);
    home->domain = home_at(parts, 0)->domain;
    g_ptr_array_extend(home->parts, (GPtrArray *)parts, NULL, NULL);
    g_ptr_array_sort(home->parts, compare_fastest_first);
    g_ptr_array_add(homes->spans, home);
    return home;
}

int home_distance(const Home *from, const Home *to, bool cross_numa)
{
    if (from->place.node != to->place.node && !cross_numa)
        return -1;
    return (from->place.domain != to->place.domain) + (from->place.llc != to->place.llc) +
           (from->place.package != to->place.package) + 2 * (from->place.node != to->place.node);
}
