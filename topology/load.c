/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Draws the domains from what hwloc knows. */
#include "topology/topology.h"

#include <hwloc.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "topology/kinds.h"

typedef struct hwloc_topology HwlocTopology;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HwlocTopology, hwloc_topology_destroy)

/* The objects that a CPU is in, each labelled by its first CPU; -1 where it has none. */
typedef struct {
    int cpu;
    int at_level[LEVEL_CUSTOM];
    int last_cache;
    uint64_t last_cache_bytes;
    CoreKind kind;
} Ancestry;

static bool choose_input(HwlocTopology *machine, const char *input, GError **error)
{
    if (!input) {
        /* Our own cpuset must not hide CPUs, and discovery must not move us, as that of the x86 back end does. */
#if HWLOC_API_VERSION >= 0x20500
        hwloc_topology_set_flags(machine,
                                 HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED | HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
#else
        hwloc_topology_set_flags(machine, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
        hwloc_topology_set_components(machine, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
#endif
        return true;
    }
    if (g_file_test(input, G_FILE_TEST_EXISTS))
        return hwloc_topology_set_xml(machine, input) == 0 ||
               fail_usage(error, "%s is not an hwloc XML file: make one with lstopo --of xml", input);
    if (strchr(input, '/') || g_str_has_suffix(input, ".xml"))
        return fail_usage(error, "there is no file %s", input);
    return hwloc_topology_set_synthetic(machine, input) == 0 ||
           fail_usage(error, "\"%s\" is neither a file nor a synthetic topology such as \"l3:2 core:4 pu:2\"", input);
}

static HwlocTopology *open_machine(const char *input, GError **error)
{
    g_autoptr(HwlocTopology) machine = NULL;
    if (hwloc_topology_init(&machine) < 0) {
        fail_errno(error, "cannot start hwloc");
        return NULL;
    }
    if (!choose_input(machine, input, error))
        return NULL;
    bool loaded = hwloc_topology_load(machine) == 0;
    if (!loaded && input)
        fail_usage(error, "hwloc cannot read %s: if hwloc 3 wrote it, export it with --export-xml-flags v2", input);
    else if (!loaded)
        fail_errno(error, "hwloc cannot read this machine's topology");
    else if (!input && !hwloc_topology_is_thissystem(machine))
        fail_usage(error, "hwloc describes another machine: unset HWLOC_XMLFILE, HWLOC_SYNTHETIC and HWLOC_FSROOT");
    else
        return g_steal_pointer(&machine);
    return NULL;
}

static Level level_of(const struct hwloc_obj *object)
{
    switch (object->type) {
    case HWLOC_OBJ_PACKAGE:
        return LEVEL_PACKAGE;
    case HWLOC_OBJ_L3CACHE:
        return LEVEL_L3;
    case HWLOC_OBJ_L2CACHE:
        return LEVEL_L2;
    case HWLOC_OBJ_CORE:
        return LEVEL_CORE;
    default:
        return LEVEL_AUTO;
    }
}

static Ancestry trace_ancestry(const struct hwloc_obj *unit)
{
    Ancestry ancestry = {.cpu = (int)unit->os_index, .last_cache = -1};
    for (int level = 0; level < LEVEL_CUSTOM; level++)
        ancestry.at_level[level] = -1;
    ancestry.at_level[LEVEL_CORE] = ancestry.cpu;
    for (const struct hwloc_obj *object = unit; object; object = object->parent) {
        int label = hwloc_bitmap_first(object->cpuset);
        Level level = level_of(object);
        if (level != LEVEL_AUTO)
            ancestry.at_level[level] = label;
        if (level == LEVEL_L2 || level == LEVEL_L3) {
            ancestry.last_cache = label;
            ancestry.last_cache_bytes = object->attr->cache.size;
        }
        /* The nearest memory is the CPU's node: wider ones are expanders or a GPU's. */
        if (object->memory_arity > 0 && ancestry.at_level[LEVEL_NUMA] < 0)
            ancestry.at_level[LEVEL_NUMA] = label;
    }
    return ancestry;
}

static void mark_kinds(HwlocTopology *machine, const char *sysfs, const CpuSet *isolated, GArray *ancestries)
{
    g_autoptr(GArray) kinds = kinds_find(machine, sysfs, isolated);
    ARRAY_FOREACH (Ancestry, ancestry, ancestries)
        ancestry->kind = g_array_index(kinds, CoreKind, ancestry->cpu);
}

/* A CPU that lacks the level takes the nearest thing that it has. */
static int label_at(const Ancestry *ancestry, Level level)
{
    int label = ancestry->at_level[level];
    if (label < 0 && level == LEVEL_L3)
        label = ancestry->last_cache;
    if (label < 0 && level == LEVEL_L2)
        label = ancestry->at_level[LEVEL_CORE];
    return label;
}

static bool level_splits(const GArray *ancestries, const CpuSet *usable, Level level)
{
    const Ancestry *first = NULL;
    ARRAY_FOREACH (Ancestry, ancestry, ancestries) {
        if (!cpuset_has(usable, ancestry->cpu))
            continue;
        first = first ? first : ancestry;
        if (label_at(ancestry, level) != label_at(first, level))
            return true;
    }
    return false;
}

static Level choose_level(const GArray *ancestries, const CpuSet *usable)
{
    bool has_caches = false;
    bool has_l3 = false;
    bool has_l2 = false;
    ARRAY_FOREACH (Ancestry, ancestry, ancestries) {
        has_caches |= ancestry->last_cache >= 0;
        has_l3 |= ancestry->at_level[LEVEL_L3] >= 0;
        has_l2 |= ancestry->at_level[LEVEL_L2] >= 0;
    }
    if (!has_caches && level_splits(ancestries, usable, LEVEL_NUMA))
        return LEVEL_NUMA;
    if (!has_caches && level_splits(ancestries, usable, LEVEL_PACKAGE))
        return LEVEL_PACKAGE;
    if (has_l3 && level_splits(ancestries, usable, LEVEL_L3))
        return LEVEL_L3;
    return has_l2 && level_splits(ancestries, usable, LEVEL_L2) ? LEVEL_L2 : LEVEL_CORE;
}

/* One label for each distinct combination of the level's object, the node and the kind. */
static int label_domain(const Ancestry *ancestry, Level level, const GArray *drawn, GHashTable *labels)
{
    for (guint i = 0; drawn && i < drawn->len; i++)
        if (cpuset_has(&g_array_index(drawn, CpuSet, i), ancestry->cpu))
            return CPUSET_CAPACITY + (int)i;
    int object = label_at(ancestry, level);
    /* CPUs without the cache are still kept apart by package, unless nodes are asked for. */
    int package = object < 0 && level != LEVEL_NUMA ? ancestry->at_level[LEVEL_PACKAGE] : -1;
    char *key = g_strdup_printf("%d %d %d %d", object, package, ancestry->at_level[LEVEL_NUMA], ancestry->kind.rank);
    gpointer label = NULL;
    if (!g_hash_table_lookup_extended(labels, key, NULL, &label))
        label = GINT_TO_POINTER(ancestry->cpu);
    g_hash_table_insert(labels, key, label);
    return GPOINTER_TO_INT(label);
}

static GArray *draw_places(const GArray *ancestries, const CpuSet *usable, Level level, const GArray *drawn)
{
    GArray *places = array_new(CpuPlace);
    g_autoptr(GHashTable) labels = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    uint64_t largest_bytes = 0;
    ARRAY_FOREACH (Ancestry, ancestry, ancestries)
        largest_bytes = MAX(largest_bytes, cpuset_has(usable, ancestry->cpu) ? ancestry->last_cache_bytes : 0);
    ARRAY_FOREACH (Ancestry, ancestry, ancestries) {
        uint64_t lacking_bytes = largest_bytes - MIN(ancestry->last_cache_bytes, largest_bytes);
        g_array_set_size(places, MAX(places->len, (guint)ancestry->cpu + 1));
        int package = MAX(ancestry->at_level[LEVEL_PACKAGE], 0);
        g_array_index(places, CpuPlace, ancestry->cpu) = (CpuPlace){
            .online = true,
            .core = ancestry->at_level[LEVEL_CORE],
            .llc = ancestry->last_cache >= 0 ? ancestry->last_cache : CPUSET_CAPACITY + package,
            .package = package,
            .node = MAX(ancestry->at_level[LEVEL_NUMA], 0),
            .domain = cpuset_has(usable, ancestry->cpu) ? label_domain(ancestry, level, drawn, labels) : -1,
            .speed = ancestry->kind.speed,
            .cache_deficit = (float)lacking_bytes / (float)MAX(largest_bytes, 1),
        };
    }
    return places;
}

static uint64_t sum_caches(HwlocTopology *machine, hwloc_obj_type_t type, const CpuSet *cpus)
{
    hwloc_bitmap_t wanted = hwloc_bitmap_alloc();
    hwloc_bitmap_from_ulongs(wanted, CPUSET_WORDS, cpus->words);
    uint64_t bytes = 0;
    for (hwloc_obj_t cache = NULL; (cache = hwloc_get_next_obj_covering_cpuset_by_type(machine, wanted, type, cache));)
        bytes += cache->attr->cache.size;
    hwloc_bitmap_free(wanted);
    return bytes;
}

/* The one that hwloc has read, so that what we add to its findings is about the same machine. */
static char *find_sysfs(void)
{
    return g_build_filename(g_getenv("HWLOC_FSROOT") ?: "/", "sys", NULL);
}

static CpuSet read_isolated(const char *sysfs)
{
    g_autofree char *path = g_build_filename(sysfs, "devices/system/cpu/isolated", NULL);
    CpuSet isolated = {0};
    file_read_cpus(path, &isolated);
    return isolated;
}

Topology *topology_load(const char *input, const TopologyOptions *options, GError **error)
{
    g_autoptr(HwlocTopology) machine = open_machine(input, error);
    if (!machine)
        return NULL;

    g_autoptr(GArray) ancestries = array_new(Ancestry);
    CpuSet online = {0};
    for (hwloc_obj_t unit = NULL; (unit = hwloc_get_next_obj_by_type(machine, HWLOC_OBJ_PU, unit));) {
        if (unit->os_index >= CPUSET_CAPACITY) {
            fail_usage(error, "CPU %u is beyond the %d that Linux supports", unit->os_index, CPUSET_CAPACITY);
            return NULL;
        }
        Ancestry ancestry = trace_ancestry(unit);
        g_array_append_val(ancestries, ancestry);
        cpuset_add(&online, ancestry.cpu);
    }

    g_autofree char *sysfs = input ? NULL : find_sysfs();
    CpuSet usable = online;
    CpuSet isolated = sysfs ? read_isolated(sysfs) : (CpuSet){0};
    cpuset_subtract(&usable, &isolated);
    cpuset_intersect(&usable, &options->cpus);
    if (cpuset_is_empty(&usable)) {
        g_autofree char *list = cpuset_format(&online);
        fail_usage(error, "topology.cpus leaves no CPU that is online and not isolated: the online ones are %s", list);
        return NULL;
    }
    mark_kinds(machine, sysfs, &isolated, ancestries);
    Level level = options->level == LEVEL_AUTO ? choose_level(ancestries, &usable) : options->level;
    GArray *places = draw_places(ancestries, &usable, level, options->domains);
    Topology *topology = topology_from_places(options->domains ? LEVEL_CUSTOM : level, places);
    ARRAY_FOREACH (Region, domain, topology->domains) {
        domain->l2_bytes = sum_caches(machine, HWLOC_OBJ_L2CACHE, &domain->cpus);
        domain->l3_bytes = sum_caches(machine, HWLOC_OBJ_L3CACHE, &domain->cpus);
    }
    return topology;
}
