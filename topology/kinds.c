/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "topology/kinds.h"

#include "base/cleanup.h"
#include "base/file.h"

/* Favoured cores differ in capacity by a few percent. */
#define KIND_CAPACITY_RATIO 1.15
/* Firmware ranks favoured cores by their clocks, in small steps that can add up to 40%. So only a gap between one core
 * and the next makes a kind. Compact cores are a third or more behind. */
#define KIND_CLOCK_GAP 1.25
/* For slower types whose capacity the machine does not state. It only ranks cores and sizes homes. */
#define ASSUMED_TYPE_SPEED 0.7

/* From the fastest to the slowest. */
typedef enum {
    TYPE_PERFORMANCE,
    TYPE_EFFICIENCY,
    TYPE_LOW_POWER,
    TYPE_COUNT,
} CoreType;

static const struct {
    const char *in_hwloc;
    const char *pmu;
} type_names[TYPE_COUNT] = {
    [TYPE_PERFORMANCE] = {"IntelCore", "cpu_core"},
    [TYPE_EFFICIENCY] = {"IntelAtom", "cpu_atom"},
    [TYPE_LOW_POWER] = {"IntelLowPower", "cpu_lowpower"},
};

/* What a machine may say about the speed of a core, from the most telling to the least. */
typedef enum {
    RATING_CAPACITY,
    RATING_MAX_FREQUENCY,
    RATING_HIGHEST_PERF,
    RATING_COUNT,
} Rating;

typedef struct {
    int cpu;
    bool has_l3;
    CoreType type;
    double ratings[RATING_COUNT]; /* 0 if unknown */
} Cpu;

static Cpu describe_cpu(hwloc_topology_t machine, hwloc_obj_t unit)
{
    Cpu cpu = {.cpu = (int)unit->os_index, .has_l3 = hwloc_get_ancestor_obj_by_type(machine, HWLOC_OBJ_L3CACHE, unit)};
    unsigned count = 0;
    struct hwloc_info_s *infos = NULL;
    int index = hwloc_cpukinds_get_by_cpuset(machine, unit->cpuset, 0);
    if (index >= 0)
        hwloc_cpukinds_get_info(machine, (unsigned)index, NULL, NULL, &count, &infos, 0);
    for (unsigned i = 0; i < count; i++) {
        if (g_str_equal(infos[i].name, "LinuxCapacity"))
            cpu.ratings[RATING_CAPACITY] = g_ascii_strtod(infos[i].value, NULL);
        if (g_str_equal(infos[i].name, "FrequencyMaxMHz"))
            cpu.ratings[RATING_MAX_FREQUENCY] = g_ascii_strtod(infos[i].value, NULL);
        for (CoreType type = 0; type < TYPE_COUNT; type++)
            if (g_str_equal(infos[i].name, "CoreType") && g_str_equal(infos[i].value, type_names[type].in_hwloc))
                cpu.type = type;
    }
    return cpu;
}

/* hwloc 2.9 learns the types only by running on each CPU, which we forbid. Linux has a PMU for each type. */
static void read_types(GArray *cpus, const char *sysfs)
{
    for (CoreType type = 0; type < TYPE_COUNT; type++) {
        g_autofree char *path = g_strdup_printf("%s/devices/%s/cpus", sysfs, type_names[type].pmu);
        CpuSet members = {0};
        file_read_cpus(path, &members);
        ARRAY_FOREACH (Cpu, cpu, cpus)
            if (cpuset_has(&members, cpu->cpu))
                cpu->type = type;
    }
}

/* Most low-power cores share the efficiency cores' PMU, and differ from them by being outside the L3. */
static void find_low_power_cores(GArray *cpus)
{
    ARRAY_FOREACH (Cpu, cpu, cpus)
        if (cpu->type == TYPE_EFFICIENCY && !cpu->has_l3)
            cpu->type = TYPE_LOW_POWER;
}

/* The kernel may read this on the CPU itself, by an interrupt. */
static void read_highest_perf(GArray *cpus, const char *sysfs, const CpuSet *isolated)
{
    ARRAY_FOREACH (Cpu, cpu, cpus) {
        char text[32];
        if (!cpuset_has(isolated, cpu->cpu) &&
            file_read_start(text, sizeof text, "%s/devices/system/cpu/cpu%d/acpi_cppc/highest_perf", sysfs, cpu->cpu) >
                0)
            cpu->ratings[RATING_HIGHEST_PERF] = g_ascii_strtod(text, NULL);
    }
}

/* A CPU that has no rating is not thought slower for that. */
static void fill_unknown(GArray *cpus, Rating rating)
{
    double best = 1;
    ARRAY_FOREACH (Cpu, cpu, cpus)
        best = MAX(best, cpu->ratings[rating]);
    ARRAY_FOREACH (Cpu, cpu, cpus)
        cpu->ratings[rating] = cpu->ratings[rating] >= 1 ? cpu->ratings[rating] : best;
}

static gint compare_fastest_first(gconstpointer left_pointer, gconstpointer right_pointer, gpointer rating_pointer)
{
    const Cpu *left = left_pointer;
    const Cpu *right = right_pointer;
    Rating rating = *(Rating *)rating_pointer;
    if (left->type != right->type)
        return (int)left->type - (int)right->type;
    return (left->ratings[rating] < right->ratings[rating]) - (left->ratings[rating] > right->ratings[rating]);
}

/* The speed of `cpu` as a share of that of `leader`, which is the fastest of its kind; 1 if it is of that kind too. */
static double relative_speed(const Cpu *cpu, const Cpu *previous, const Cpu *leader, Rating rating)
{
    double share = cpu->ratings[rating] / leader->ratings[rating];
    if (rating == RATING_CAPACITY && share * KIND_CAPACITY_RATIO < 1)
        return share;
    /* Two types do different amounts of work in a cycle, so their clocks say little. */
    if (cpu->type != leader->type)
        return ASSUMED_TYPE_SPEED;
    return cpu->ratings[rating] * KIND_CLOCK_GAP < previous->ratings[rating] ? share : 1;
}

/* Fills in `kinds`. False if there is only one. */
static bool divide(GArray *cpus, Rating rating, GArray *kinds)
{
    fill_unknown(cpus, rating);
    g_array_sort_with_data(cpus, compare_fastest_first, &rating);
    const Cpu *leader = &g_array_index(cpus, Cpu, 0);
    const Cpu *previous = leader;
    CoreKind kind = {.speed = 1};
    ARRAY_FOREACH (Cpu, cpu, cpus) {
        double speed = relative_speed(cpu, previous, leader, rating);
        if (speed < 1) {
            kind = (CoreKind){kind.rank + 1, (float)(kind.speed * speed)};
            leader = cpu;
        }
        previous = cpu;
        g_array_set_size(kinds, MAX(kinds->len, (guint)cpu->cpu + 1));
        g_array_index(kinds, CoreKind, cpu->cpu) = kind;
    }
    return kind.rank > 0;
}

/* Where the kernel does not know the capacities, it gives every CPU the same. */
static bool capacities_differ(const GArray *cpus)
{
    ARRAY_FOREACH (Cpu, cpu, cpus)
        if (cpu->ratings[RATING_CAPACITY] != g_array_index(cpus, Cpu, 0).ratings[RATING_CAPACITY])
            return true;
    return false;
}

GArray *kinds_find(hwloc_topology_t machine, const char *sysfs, const CpuSet *isolated)
{
    g_autoptr(GArray) cpus = array_new(Cpu);
    for (hwloc_obj_t unit = NULL; (unit = hwloc_get_next_obj_by_type(machine, HWLOC_OBJ_PU, unit));) {
        Cpu cpu = describe_cpu(machine, unit);
        g_array_append_val(cpus, cpu);
    }
    if (sysfs)
        read_types(cpus, sysfs);
    find_low_power_cores(cpus);

    GArray *kinds = array_new(CoreKind);
    if (capacities_differ(cpus)) {
        divide(cpus, RATING_CAPACITY, kinds);
    } else if (!divide(cpus, RATING_MAX_FREQUENCY, kinds) && sysfs) {
        /* Some of AMD's drivers give all cores one frequency. */
        read_highest_perf(cpus, sysfs, isolated);
        divide(cpus, RATING_HIGHEST_PERF, kinds);
    }
    return kinds;
}
