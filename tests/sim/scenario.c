/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Builds the world that a scenario describes. scenario.py names the keys. */
#include <math.h>

#include "base/clock.h"
#include "base/error.h"
#include "tests/sim/world.h"

/* Both are of the benchmark's machine. docs/performance.md has the noise, and scripts/bench --part service-cost gives
 * the cost. */
#define MEASURED_NOISE 0.05
#define MEASURED_PROBE_SECONDS 250e-9

static double number_or(const json_object *object, const char *key, double fallback)
{
    return json_get(object, key) ? json_get_number(object, key) : fallback;
}

const GArray *world_list_cpus(World *world, const CpuSet *set)
{
    GArray *list = g_hash_table_lookup(world->cpu_lists, set);
    if (!list) {
        list = array_new(int);
        CPUSET_FOREACH (cpu, set)
            g_array_append_val(list, cpu);
        g_hash_table_insert(world->cpu_lists, (gpointer)set, list);
    }
    return list;
}

static GPtrArray *find_group(World *world, const char *name)
{
    if (!g_hash_table_contains(world->groups, name))
        g_hash_table_insert(world->groups, g_strdup(name), g_ptr_array_new());
    return g_hash_table_lookup(world->groups, name);
}

/* A phase keeps what it does not name from the one before. */
static void add_phase(Task *task, const json_object *entry)
{
    Phase last = {.duty = 1, .risk = 0.9};
    if (task->phases->len > 0)
        last = g_array_index(task->phases, Phase, task->phases->len - 1);
    Phase phase = {
        .from = json_get_number(entry, "at"),
        .duty = number_or(entry, "duty", last.duty),
        .ipc = number_or(entry, "ipc", last.ipc),
        .pressure = number_or(entry, "pressure", last.pressure),
        .risk = number_or(entry, "risk", last.risk),
        .hold_cost = number_or(entry, "hold_cost", last.hold_cost),
        .job = number_or(entry, "job", last.job),
        .rate = number_or(entry, "rate", last.rate),
        .jobs = (int)json_get_int(entry, "jobs"),
    };
    g_array_append_val(task->phases, phase);
}

static bool read_place(World *world, Task *task, const json_object *entry, GError **error)
{
    CpuSet allowed = world->topology->online;
    if (json_get(entry, "allowed") && !cpuset_parse(json_get_text(entry, "allowed"), &allowed, error))
        return false;
    cpuset_intersect(&allowed, &world->topology->online);
    task->sample.cpu = (int)number_or(entry, "cpu", cpuset_next(&allowed, 0));
    if (!cpuset_has(&allowed, task->sample.cpu))
        return fail_usage(error, "a thread starts on CPU %d, which is offline or not in its mask", task->sample.cpu);
    task->allowed = task->sample.allowed = cpuset_pool_intern(world->masks, &allowed);
    task->mask = world_list_cpus(world, task->allowed);
    return true;
}

/* As taskset would. */
static bool pin(World *world, Task *task, const char *cpus, GError **error)
{
    CpuSet home;
    if (!cpuset_parse(cpus, &home, error))
        return false;
    task->sample.home = cpuset_pool_intern(world->masks, &home);
    kernel_set_mask(world, task, task->sample.home);
    return true;
}

static Draws new_draws(const World *world)
{
    Draws draws;
    for (size_t i = 0; i < G_N_ELEMENTS(draws.state); i++)
        draws.state[i] = (unsigned short)g_rand_int(world->random);
    return draws;
}

static bool read_task(World *world, guint index, const json_object *entry, GError **error)
{
    Task *task = &g_array_index(world->tasks, Task, index);
    pid_t tid = FIRST_TID + (pid_t)index;
    *task = (Task){
        .phases = array_new(Phase),
        .talks = array_new(Talk),
        .responses = array_new(double),
        .start = json_get_number(entry, "start"),
        .end = number_or(entry, "end", INFINITY),
        .burst = number_or(entry, "burst", 0.004),
        .spin = json_get_number(entry, "spin"),
        .barrier = json_get_bool(entry, "barrier"),
        .is_event_loop = json_get_bool(entry, "event_loop"),
        .interrupt = (int)number_or(entry, "interrupt", -1),
        .is_multiplexed = json_get_bool(entry, "multiplexed"),
        .silent = json_get_bool(entry, "silent"),
        .group = find_group(world, json_get_text(entry, "group")),
        .bystander = json_get_bool(entry, "bystander"),
        .refuses = json_get_bool(entry, "refuses"),
        .forks = json_get_bool(entry, "forks"),
        .cache_need = json_get_number(entry, "cache_need"),
        .sample.quota = {(float)json_get_number(entry, "quota"), (uint32_t)(QUOTA_PERIOD_SECONDS * USEC_PER_SEC)},
        .sample.id = {.tid = tid, .start_ticks = 1},
        .sample.pid = (pid_t)number_or(entry, "process", tid),
        .sample.weight = (uint32_t)number_or(entry, "weight", NICE_0_WEIGHT),
        .sample.traits = (uint32_t)json_get_int(entry, "traits"),
        .sample.cgroup_hash = (uint32_t)json_get_int(entry, "cgroup"),
        .sample.rule = (int)number_or(entry, "rule", -1),
    };
    g_strlcpy(task->sample.program, json_get_text(entry, json_get(entry, "program") ? "program" : "group"),
              sizeof task->sample.program);
    task->draws = new_draws(world);
    add_phase(task, entry);
    const json_object *phases = json_get(entry, "phases");
    for (size_t i = 0; i < json_length(phases); i++)
        add_phase(task, json_object_array_get_idx(phases, i));
    task->place_in_group = task->group->len;
    g_ptr_array_add(task->group, task);
    json_object *wakes = json_get(entry, "wakes");
    if (json_object_is_type(wakes, json_type_object)) {
        json_object_object_foreach (wakes, name, rate) {
            Talk talk = {find_group(world, name), json_object_get_double(rate)};
            g_array_append_val(task->talks, talk);
        }
    }
    if (!read_place(world, task, entry, error))
        return false;
    return !json_get(entry, "pinned") || pin(world, task, json_get_text(entry, "pinned"), error);
}

static void clear_task(gpointer pointer)
{
    Task *task = pointer;
    g_clear_pointer(&task->phases, g_array_unref);
    g_clear_pointer(&task->talks, g_array_unref);
    g_clear_pointer(&task->responses, g_array_unref);
    g_queue_clear(&task->jobs);
    g_queue_clear(&task->done);
}

static bool read_machine(World *world, const json_object *scenario, GError **error)
{
    const json_object *overrides = json_get(scenario, "settings");
    g_auto(SettingsOrigin) origin = {g_strdup("/dev/null"), .overrides = g_new0(char *, json_length(overrides) + 1)};
    for (size_t i = 0; i < json_length(overrides); i++)
        origin.overrides[i] = g_strdup(json_object_get_string(json_object_array_get_idx(overrides, i)));
    world->settings = settings_load(&origin, error);
    if (world->settings)
        world->topology = topology_load(json_get_text(scenario, "topology"), &world->settings->topology, error);
    if (!world->topology)
        return false;
    g_array_set_size(world->cpus, world->topology->places->len);
    for (int cpu = 0; (guint)cpu < world->cpus->len; cpu++)
        *world_cpu(world, cpu) = (Cpu){.place = topology_place(world->topology, cpu), .watch.peer = -1};
    /* The cores of CPUs that homes may not use are numbered from CPUSET_CAPACITY. */
    world->core_queue = g_new0(int, 2 * CPUSET_CAPACITY);
    return true;
}

World *world_new(const json_object *scenario, GError **error)
{
    g_autoptr(World) world = g_new(World, 1);
    *world = (World){
        .random = g_rand_new_with_seed((guint32)json_get_int(scenario, "seed")),
        .seconds = number_or(scenario, "seconds", 10),
        .warm_up = number_or(scenario, "warm_up", 2),
        .step = number_or(scenario, "step", 0.001),
        .stall_from = json_get_number(scenario, "stall_from"),
        .stall_until = json_get_number(scenario, "stall_until"),
        .stray = number_or(scenario, "stray", 0.01),
        .wake_sampling = (int)number_or(scenario, "wake_sampling", 8),
        .ipc_noise = number_or(scenario, "ipc_noise", 0.03),
        .turn = number_or(scenario, "turn", 0),
        .idle_wake = number_or(scenario, "idle_wake", 20e-6),
        .cache_miss = number_or(scenario, "cache_miss", 3e-6),
        .cold_start = json_get_number(scenario, "cold_start"),
        .remote_wake = json_get_number(scenario, "remote_wake"),
        .noise = number_or(scenario, "noise", MEASURED_NOISE),
        .probe_cost = number_or(scenario, "probe_cost", MEASURED_PROBE_SECONDS),
        .has_pmu = json_get_bool(scenario, "pmu"),
        .uses_model = json_get_bool(scenario, "model"),
        .trials = json_object_new_array(),
        .traced = !json_get_bool(scenario, "untraced"),
        .networked = json_get_bool(scenario, "networked"),
        .soft = json_get_bool(scenario, "soft"),
        .tasks = array_new(Task),
        .cpus = array_new(Cpu),
        .requests = array_new(RequestSample),
        .groups = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref),
        .masks = cpuset_pool_new(),
        .cpu_lists = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
        .actions = json_get_bool(scenario, "unlogged") ? NULL : json_object_new_array(),
    };
    world->speed_draws = new_draws(world);
    g_array_set_clear_func(world->tasks, clear_task);
    if (world->step <= 0 || world->wake_sampling <= 0 || world->seconds <= world->warm_up) {
        fail_usage(error, "step and wake_sampling must be above 0, and seconds above warm_up");
        return NULL;
    }
    if (!read_machine(world, scenario, error))
        return NULL;
    const json_object *threads = json_get(scenario, "threads");
    g_array_set_size(world->tasks, (guint)json_length(threads));
    for (guint i = 0; i < world->tasks->len; i++)
        if (!read_task(world, i, json_object_array_get_idx(threads, i), error))
            return NULL;
    return g_steal_pointer(&world);
}

void world_free(World *world)
{
    g_clear_pointer(&world->topology, topology_free);
    g_clear_pointer(&world->settings, settings_free);
    g_rand_free(world->random);
    g_array_unref(world->tasks);
    g_array_unref(world->cpus);
    g_array_unref(world->requests);
    g_free(world->core_queue);
    g_hash_table_unref(world->groups);
    g_hash_table_unref(world->cpu_lists);
    cpuset_pool_free(world->masks);
    json_object_put(world->actions);
    json_object_put(world->trials);
    g_free(world);
}
