/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the daemon's sources would report of the simulated machine: wake-ups are sampled, and IPC is noisy. */
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "tests/sim/world.h"

/* The machine has been up this long, and threads that are there at the start are as old. */
#define UPTIME_SECONDS 100
#define THROTTLE_MEMORY_SECONDS 10
#define MAX_WAKE_SAMPLES_PER_SECOND 500

double sources_cost_per_wake(const World *world)
{
    /* The watch sees a send and a receive, for which it takes a little less than the others do for a switch. */
    const double parts[] = {[PROBES_ALL] = 1 + 1.5 * world->networked, [PROBES_SWITCHES] = 0.5, [PROBES_NONE] = 0};
    return world->probe_cost * (parts[world->probes] + world->is_holding);
}

static uint64_t to_clock_usec(double seconds)
{
    return (uint64_t)((UPTIME_SECONDS + seconds) * USEC_PER_SEC + 0.5);
}

static void sample_wakes(World *world, const Task *task, const Talk *talk, Snapshot *snapshot)
{
    double expected = talk->per_second * usec_to_seconds(snapshot->span_usec) / world->wake_sampling;
    /* Many unlikely trials, so that the count scatters as a sample's does. */
    int trials = 4 * (int)(expected + 1);
    for (int trial = 0; trial < trials && talk->group->len > 0; trial++) {
        if (!world_chance(world, expected / trials))
            continue;
        guint pick = g_rand_int(world->random);
        const Task *wakee = world_chance(world, world->stray)
                                ? &g_array_index(world->tasks, Task, pick % world->tasks->len)
                                : talk->group->pdata[pick % talk->group->len];
        Wake wake = {task->sample.id.tid, wakee->sample.id.tid, (uint32_t)world->wake_sampling};
        if (wakee != task && wakee->phase)
            g_array_append_val(snapshot->wakes, wake);
    }
}

static double pressure_of(const Task *task)
{
    return task->phase ? task->phase->pressure * task->phase->duty : 0;
}

/* CPUs that are in no domain share the first place. */
static int cache_of(const World *world, const Task *task)
{
    return world_cpu(world, task->sample.cpu)->place->domain + 1;
}

static void report_task(World *world, Task *task, const double *pressures, Snapshot *snapshot)
{
    ThreadSample *sample = &task->sample;
    double contention = task->phase->pressure * (pressures[cache_of(world, task)] - pressure_of(task));
    double noise = world->ipc_noise * g_rand_double_range(world->random, -1, 1);
    sample->has_ipc = task->phase->ipc > 0;
    sample->ipc = (float)(task->phase->ipc * (1 + noise) / (1 + contention));
    sample->process_start_usec = task->start > 0 ? to_clock_usec(task->start) : 0;
    sample->last_fork_usec = task->forks ? snapshot->time_usec : 0;
    sample->balancer_risk = world->uses_model ? 0 : (float)task->phase->risk;
    sample->messages = (uint32_t)task->messages;
    sample->bytes = sample->messages;
    if (sample->quota.cpus > 0) {
        bool is_recent = world->throttled_at > 0 && world->now < world->throttled_at + THROTTLE_MEMORY_SECONDS;
        sample->traits = is_recent ? TRAIT_THROTTLED : 0;
    }
    g_array_append_val(snapshot->threads, *sample);
    /* Each sample stands for more wake-ups as they come faster. */
    double samples = MIN(ceil(task->wakes), MAX_WAKE_SAMPLES_PER_SECOND * usec_to_seconds(snapshot->span_usec));
    for (int i = 0; world->traced && i < samples; i++) {
        Wake wake = {sample->id.tid, task->woken->sample.id.tid, (uint32_t)(task->wakes / samples + 0.5)};
        g_array_append_val(snapshot->wakes, wake);
    }
    if (world->traced && task->phase->duty > 0)
        ARRAY_FOREACH (Talk, talk, task->talks)
            sample_wakes(world, task, talk, snapshot);
}

static void report_bystander(World *world, const Task *task)
{
    Bystanders *bystanders = &world_cpu(world, task->sample.cpu)->sample.bystanders;
    bystanders->count++;
    bystanders->weight += task->sample.weight;
    bystanders->run_ns += task->sample.run_ns;
}

static void report_cpus(World *world, Snapshot *snapshot)
{
    for (guint i = 0; i < world->cpus->len; i++) {
        Cpu *cpu = world_cpu(world, (int)i);
        cpu->sample.mean_queue /= (float)usec_to_seconds(snapshot->span_usec);
        cpu->sample.queue = (uint32_t)cpu->queue;
        cpu->sample.idle_for_ns = world->traced ? (uint64_t)(cpu->idle_for * 1e9) : 0;
        g_array_index(snapshot->cpus, CpuSample, i) = cpu->sample;
        cpu->sample = (CpuSample){0};
    }
}

/* The simulated kernel shares a CPU evenly at every step. A real one gives each thread a turn, and then none for long,
 * in the order of what they are owed. */
static void count_whole_turns(const World *world)
{
    int64_t turn_ns = (int64_t)(world->turn * 1e9);
    ARRAY_FOREACH (Task, task, world->tasks) {
        task->owed_ns += (int64_t)task->sample.run_ns;
        world_cpu(world, task->sample.cpu)->unreported_ns += (int64_t)task->sample.run_ns;
        task->sample.run_ns = 0;
    }
    ARRAY_FOREACH (Cpu, cpu, world->cpus) {
        for (; cpu->unreported_ns >= turn_ns; cpu->unreported_ns -= turn_ns) {
            Task *next = NULL;
            ARRAY_FOREACH (Task, task, world->tasks)
                if (world_cpu(world, task->sample.cpu) == cpu && (!next || task->owed_ns > next->owed_ns))
                    next = task;
            if (!next)
                break;
            next->owed_ns -= turn_ns;
            next->sample.run_ns += (uint64_t)turn_ns;
        }
    }
}

void sources_fill(World *world, Snapshot *snapshot)
{
    snapshot->time_usec = snapshot->time_usec ?: to_clock_usec(0);
    snapshot_begin(snapshot, to_clock_usec(world->now));
    snapshot->traced = world->traced;
    snapshot->soft = world->soft;
    snapshot->has_pmu = world->has_pmu;
    snapshot->seed = g_rand_int(world->random);
    snapshot->wakes_unsampled = world->traced && world->probes != PROBES_ALL;
    snapshot->switches_unseen = world->traced && world->probes == PROBES_NONE;
    snapshot->unsettled = false;
    if (world->turn > 0)
        count_whole_turns(world);
    g_autofree double *pressures = g_new0(double, world->topology->domains->len + 1);
    ARRAY_FOREACH (Task, task, world->tasks)
        pressures[cache_of(world, task)] += pressure_of(task);
    ARRAY_FOREACH (Task, task, world->tasks) {
        if (task->phase && !task->bystander) {
            report_task(world, task, pressures, snapshot);
            snapshot->unsettled |= task->sample.narrowed;
        } else if (task->phase && task->phase->duty >= 1) {
            report_bystander(world, task);
        }
        CpuSample *cpu = &world_cpu(world, task->sample.cpu)->sample;
        cpu->switches += world->probes != PROBES_NONE ? task->sample.switches : 0;
        cpu->packets += world->probes == PROBES_ALL && world->networked ? (uint64_t)task->messages : 0;
        task->sample.run_ns = task->sample.wait_ns = 0;
        task->sample.user_ns = task->sample.user_instructions = 0;
        task->sample.switches = task->sample.preemptions = task->sample.outside_wakes = 0;
        task->messages = task->wakes = 0;
        memset(task->sample.migrations, 0, sizeof task->sample.migrations);
    }
    if (snapshot->wakes_unsampled)
        g_array_set_size(snapshot->wakes, 0);
    else if (world->traced)
        g_array_append_vals(snapshot->requests, world->requests->data, world->requests->len);
    g_array_set_size(world->requests, 0);
    report_cpus(world, snapshot);
}
