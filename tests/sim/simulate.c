/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Runs the real engine on a simulated machine: a JSON scenario on standard input, a JSON result on standard output.
 * The same scenario gives the same result, but for `cost`, which is measured. */
#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "tests/sim/world.h"

#define MAX_SCENARIO_BYTES (64 << 20)

static double thread_cpu_ms(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* It forecasts no migration, which leaves each thread's own `risk` to decide. */
static Model *load_silent_model(void)
{
    static const char text[] =
        "{\"format\": \"plbd-model\", \"version\": 1, \"features\": [\"wait\"], \"mean\": [0], \"scale\": [1], "
        "\"networks\": {\"forced\": [{\"weights\": [[0]], \"bias\": [-30]}], \"any\": [{\"weights\": [[0]], \"bias\": "
        "[-30]}]}}";
    return model_parse(text, sizeof text - 1, NULL);
}

/* As the probe rouses a dormant daemon. */
static bool any_busy(const World *world)
{
    ARRAY_FOREACH (Task, task, world->tasks)
        if (task->sample.run_ns > world->settings->interval_usec * NSEC_PER_USEC)
            return true;
    return false;
}

/* `costs` gets the CPU time of each tick after the warm-up, in milliseconds. */
static void run(World *world, GArray *costs)
{
    g_autoptr(Engine) engine = engine_new(world->topology);
    g_autoptr(Model) model = world->uses_model ? model_load(NULL, NULL) : load_silent_model();
    g_autoptr(Snapshot) snapshot = snapshot_new((int)world->cpus->len);
    world->settings->forecast = world->uses_model ? world->settings->forecast : FORECAST_MODEL;
    /* With the mode off, the scenario stands for the stock kernel. */
    bool is_stock = world->settings->profile.mode == MODE_OFF;
    world->probes = world->traced && !is_stock ? PROBES_ALL : PROBES_NONE;
    double next_tick = usec_to_seconds(world->settings->interval_usec);
    for (uint64_t steps = 1; world->now + world->step / 2 < world->seconds; steps++) {
        bool alarm = kernel_step(world) || (engine->pacer.is_dormant && any_busy(world));
        oracle_observe(world);
        world->now = (double)steps * world->step;
        bool stalled = world->now > world->stall_from && world->now < world->stall_until;
        if (stalled || (!alarm && world->now + 1e-7 < next_tick))
            continue;
        sources_fill(world, snapshot);
        double before = thread_cpu_ms();
        const Decision *decision = engine_tick(engine, snapshot, world->settings, model);
        double cost = thread_cpu_ms() - before;
        if (world->now >= world->warm_up)
            g_array_append_val(costs, cost);
        next_tick = world->now + usec_to_seconds(engine->pacer.rest_usec);
        world->futile = decision->futile;
        world->probes = world->traced && !is_stock ? engine->pacer.probes : PROBES_NONE;
        leases_apply(world, snapshot, decision);
    }
}

static void report_costs(GArray *costs, json_object *entry)
{
    g_array_sort(costs, compare_doubles);
    json_set_int(entry, "ticks", costs->len);
    if (costs->len == 0)
        return;
    double sum = 0;
    ARRAY_FOREACH (double, cost, costs)
        sum += *cost;
    json_set_number(entry, "mean_ms", sum / costs->len);
    json_set_number(entry, "median_ms", g_array_index(costs, double, costs->len / 2));
    json_set_number(entry, "worst_ms", g_array_index(costs, double, costs->len - 1));
}

int main(void)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GString) text = file_read("/dev/stdin", MAX_SCENARIO_BYTES, &error);
    g_autoptr(json_object) scenario = text ? json_parse_object(text->str, text->len, &error) : NULL;
    g_autoptr(World) world = scenario ? world_new(scenario, &error) : NULL;
    if (!world)
        return error_report(error);
    g_autoptr(GArray) costs = array_new(double);
    run(world, costs);
    g_autoptr(json_object) report = oracle_report(world);
    json_set_bool(report, "futile", world->futile);
    report_costs(costs, json_set_object(report, "cost"));
    puts(json_compact(report));
    return 0;
}
