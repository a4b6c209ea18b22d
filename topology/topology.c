/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "topology/topology.h"

const char *const level_names[] = {"auto", "package", "numa", "l3", "l2", "core", "custom", NULL};

/* Adds the CPU to the region with this label, which is made if it is the first. Returns the region's index. */
static int join_region(GArray *regions, GHashTable *by_label, int label, int cpu)
{
    gpointer index = NULL;
    if (!g_hash_table_lookup_extended(by_label, GINT_TO_POINTER(label), NULL, &index)) {
        index = GUINT_TO_POINTER(regions->len);
        g_hash_table_insert(by_label, GINT_TO_POINTER(label), index);
        g_array_set_size(regions, regions->len + 1);
    }
    cpuset_add(&g_array_index(regions, Region, GPOINTER_TO_INT(index)).cpus, cpu);
    return GPOINTER_TO_INT(index);
}

Topology *topology_from_places(Level level, GArray *places)
{
    Topology *topology = g_new0(Topology, 1);
    topology->level = level;
    topology->places = places;
    topology->cores = array_new(Region);
    topology->domains = array_new(Region);

    g_autoptr(GHashTable) domains = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) cores = g_hash_table_new(NULL, NULL);
    for (int cpu = 0; cpu < (int)places->len; cpu++) {
        CpuPlace *place = &g_array_index(places, CpuPlace, cpu);
        if (!place->online) {
            place->domain = -1;
            continue;
        }
        cpuset_add(&topology->online, cpu);
        int core_label = (int)((unsigned)place->core % CPUSET_CAPACITY);
        if (place->domain < 0) {
            /* Beyond every index, so that it is no sibling of a usable CPU. */
            place->core = CPUSET_CAPACITY + core_label;
            continue;
        }
        cpuset_add(&topology->usable, cpu);
        place->domain = join_region(topology->domains, domains, place->domain, cpu);
        /* A drawn domain may part two siblings, which then count as two cores. */
        place->core = join_region(topology->cores, cores, place->domain * CPUSET_CAPACITY + core_label, cpu);
    }
    ARRAY_FOREACH (Region, core, topology->cores)
        core->place = *topology_place(topology, cpuset_next(&core->cpus, 0));
    ARRAY_FOREACH (Region, domain, topology->domains)
        domain->place = *topology_place(topology, cpuset_next(&domain->cpus, 0));
    return topology;
}

void topology_free(Topology *topology)
{
    g_array_unref(topology->places);
    g_array_unref(topology->cores);
    g_array_unref(topology->domains);
    g_free(topology);
}

const CpuPlace *topology_place(const Topology *topology, int cpu)
{
    static const CpuPlace offline = {.domain = -1};
    return cpu >= 0 && (guint)cpu < topology->places->len ? &g_array_index(topology->places, CpuPlace, cpu) : &offline;
}

static bool places_equal(const CpuPlace *left, const CpuPlace *right)
{
    return left->online == right->online && left->core == right->core && left->llc == right->llc &&
           left->package == right->package && left->node == right->node && left->domain == right->domain &&
           left->speed == right->speed && left->cache_deficit == right->cache_deficit;
}

bool topology_equal(const Topology *left, const Topology *right)
{
    bool equal = left->level == right->level;
    for (int cpu = 0; equal && (guint)cpu < MAX(left->places->len, right->places->len); cpu++)
        equal = places_equal(topology_place(left, cpu), topology_place(right, cpu));
    return equal;
}

static void set_size(json_object *object, const char *key, uint64_t bytes)
{
    json_object_object_add(object, key, bytes > 0 ? json_object_new_uint64(bytes) : NULL);
}

json_object *topology_to_json(const Topology *topology)
{
    json_object *root = json_object_new_object();
    json_set_text(root, "level", level_names[topology->level]);
    json_object *domains = json_set_array(root, "domains");
    ARRAY_FOREACH (Region, domain, topology->domains) {
        int cores = 0;
        ARRAY_FOREACH (Region, core, topology->cores)
            cores += core->place.domain == domain->place.domain;
        json_object *entry = json_append_object(domains);
        json_set_cpus(entry, "cpus", &domain->cpus);
        json_set_int(entry, "cores", cores);
        json_set_number(entry, "speed", domain->place.speed);
        set_size(entry, "l2_bytes", domain->l2_bytes);
        set_size(entry, "l3_bytes", domain->l3_bytes);
    }
    return root;
}
