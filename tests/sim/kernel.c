/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A plain scheduler: each CPU is shared by weight, and threads go to the best CPU that their masks allow. */
#include <math.h>

#include "base/clock.h"
#include "base/spill.h"
#include "tests/sim/world.h"

#define BALANCE_SECONDS 0.004
/* How often a queued thread is moved though that evens out nothing. Such moves are what makes the kernel fair. */
#define FORCE_SECONDS 0.1
#define SLICE_SECONDS 0.002
#define SHARED_CORE_SPEED 0.6
#define NEARNESS 1e-4

static void count(World *world, const Task *task, int sign)
{
    Cpu *cpu = world_cpu(world, task->sample.cpu);
    cpu->queue += sign;
    cpu->weight += sign * (double)task->sample.weight;
    world->core_queue[cpu->place->core] += sign;
}

static void set_runnable(World *world, Task *task, bool runnable)
{
    if (task->sample.runnable != runnable)
        count(world, task, runnable ? 1 : -1);
    task->sample.runnable = runnable;
}

/* How fast the thread, which is in no queue, would run there. */
static double prospect(const World *world, const Task *task, const Cpu *cpu)
{
    if (cpu->queue > 0)
        return 0.1 * task->sample.weight / (cpu->weight + task->sample.weight);
    return cpu->place->speed * (world->core_queue[cpu->place->core] > 0 ? SHARED_CORE_SPEED : 1);
}

typedef enum {
    REACH_NODE,    /* a wake-up */
    REACH_MACHINE, /* periodic balancing */
    REACH_FORCED,  /* any other CPU that is no worse */
} Reach;

static void choose_cpu(World *world, Task *task, Reach reach)
{
    const Cpu *from = world_cpu(world, task->sample.cpu);
    bool may_stay = !task->sample.narrowed || task->spilt_from || cpuset_has(task->sample.home, task->sample.cpu);
    double best = may_stay ? prospect(world, task, from) : -1;
    if (best >= 1)
        return;
    best *= reach == REACH_FORCED ? 1 - 4 * NEARNESS : 1;
    guint first = (guint)g_rand_int_range(world->random, 0, (gint32)task->mask->len);
    for (guint i = 0; i < task->mask->len; i++) {
        int number = g_array_index(task->mask, int, (first + i) % task->mask->len);
        const Cpu *to = world_cpu(world, number);
        bool remote = to->place->node != from->place->node;
        if (to == from || (remote && may_stay && (reach == REACH_NODE || to->queue >= MAX(from->queue, 1) * 0.75)))
            continue;
        double value = prospect(world, task, to) * (1 - NEARNESS * (1 + (to->place->llc != from->place->llc) + remote));
        if (value > best) {
            best = value;
            task->sample.cpu = number;
        }
    }
}

static void migrate(World *world, Task *task, Reach reach, MigrationCause cause)
{
    bool runnable = task->sample.runnable;
    int from = task->sample.cpu;
    set_runnable(world, task, false);
    choose_cpu(world, task, reach);
    set_runnable(world, task, runnable);
    task->sample.migrations[cause] += task->sample.cpu != from;
    task->migrations += task->sample.cpu != from && world->now >= world->warm_up;
}

void kernel_set_mask(World *world, Task *task, const CpuSet *home)
{
    task->sample.narrowed = home != NULL;
    task->spilt_from = NULL;
    task->mask = world_list_cpus(world, home ?: task->allowed);
    if (home && !cpuset_has(home, task->sample.cpu))
        migrate(world, task, REACH_MACHINE, CAUSE_AFFINITY);
}

void kernel_widen(World *world, Task *task)
{
    task->mask = world_list_cpus(world, task->allowed);
    if (task->sample.runnable)
        migrate(world, task, REACH_MACHINE, CAUSE_PULL);
}

static double draw_around(Task *task, double mean)
{
    return mean * draw_between(&task->draws, 0.5, 1.5);
}

/* As in the kernel, the wakee is placed while its waker still runs, and so goes to an idle CPU if it may. */
static void follow_jobs(World *world, Task *task)
{
    if (task->sample.runnable || !jobs_want_cpu(task))
        return;
    if (task->wakes_at >= 0) {
        migrate(world, task, REACH_NODE, CAUSE_WAKEUP);
        jobs_charge_wake(world, task);
        task->wakes_at = -1;
    }
    if (task->delay < world->step / 2) {
        set_runnable(world, task, true);
        task->wakes_at = 0;
    } else {
        task->delay -= world->step;
        task->sample.wait_ns += (uint64_t)(world->step * 1e9);
    }
}

static void follow_script(World *world, Task *task)
{
    const Phase *before = task->phase;
    task->phase = NULL;
    if (world->now >= task->start && world->now < task->end)
        ARRAY_FOREACH (Phase, phase, task->phases)
            task->phase = phase->from <= world->now ? phase : task->phase;
    /* Requests that have arrived still wait when their rate changes. */
    if (task->phase != before && task->phase && !(before && before->rate > 0 && task->phase->rate > 0))
        jobs_replace(world, task, task->phase->jobs);
    if (task->phase && task->phase->job > 0) {
        jobs_arrive(world, task);
        follow_jobs(world, task);
        return;
    }
    double duty = task->phase ? task->phase->duty : 0;
    if (task->sample.runnable && (duty <= 0 || (duty < 1 && task->work_left <= 0))) {
        set_runnable(world, task, false);
        task->sample.switches++;
        task->wakes_at = world->now + (duty > 0 ? draw_around(task, task->burst * (1 - duty) / duty) : 0);
    }
    if (!task->sample.runnable && duty > 0 && (duty >= 1 || world->now + world->step / 2 >= task->wakes_at)) {
        task->work_left += draw_around(task, task->burst);
        migrate(world, task, REACH_NODE, CAUSE_WAKEUP);
        set_runnable(world, task, true);
    }
}

static void balance(World *world, Task *task)
{
    if (task->phase && task->phase->job > 0 && task->sample.runnable && !jobs_want_cpu(task)) {
        set_runnable(world, task, false);
        task->sample.switches += (uint32_t)jobs_batch_size(world, task);
    }
    if (!task->sample.runnable || task->mask->len == 1 || !world_chance(world, world->step / BALANCE_SECONDS))
        return;
    bool queued = world_cpu(world, task->sample.cpu)->queue > 1;
    bool forced = queued && world_chance(world, MAX(world->step, BALANCE_SECONDS) / FORCE_SECONDS);
    migrate(world, task, forced ? REACH_FORCED : REACH_MACHINE, forced ? CAUSE_FORCED : CAUSE_PULL);
}

static uint64_t to_ns(double seconds)
{
    return (uint64_t)(seconds * 1e9 + 0.5);
}

static void run_task(World *world, Task *task)
{
    Cpu *cpu = world_cpu(world, task->sample.cpu);
    double run = world->step * task->sample.weight / cpu->weight;
    bool shares_core = world->core_queue[cpu->place->core] > cpu->queue;
    double speed = world->speed * cpu->place->speed * (shares_core ? SHARED_CORE_SPEED : 1);
    double work = run * speed * (1 - task->cache_need * cpu->place->cache_deficit);
    work *= 1 - task->sample.narrowed * task->phase->hold_cost;
    world->quota_left -= task->sample.quota.cpus > 0 ? run : 0;
    if (task->phase->job > 0) {
        work = jobs_run(world, task, work);
    } else {
        task->work_left -= task->phase->duty < 1 ? run : 0;
        ARRAY_FOREACH (Talk, talk, task->talks)
            work /= 1 + talk->per_second / task->phase->duty * sources_cost_per_wake(world);
        task->work += world->now >= world->warm_up ? work : 0;
    }
    task->sample.user_ns += to_ns(run);
    task->sample.user_instructions += world->has_pmu ? to_ns(work) : 0;
    task->sample.run_ns += to_ns(run);
    task->sample.wait_ns += to_ns(world->step - run);
    bool is_preempted = cpu->queue > 1 && fmod(world->now + world->step / 2, SLICE_SECONDS) < world->step;
    task->sample.switches += is_preempted;
    task->sample.preemptions += is_preempted;
    task->run += world->now >= world->warm_up ? run : 0;
    cpu->held += task->sample.narrowed && !task->spilt_from;
    spills_note_turn(cpu, task);
}

/* Threads that have run out of their quota leave the queues for this step, and wait. */
static void throttle(World *world, Task *task)
{
    bool is_new_period = fmod(world->now + world->step / 2, QUOTA_PERIOD_SECONDS) < world->step;
    if (task->sample.quota.cpus > 0 && is_new_period)
        world->quota_left = task->sample.quota.cpus * QUOTA_PERIOD_SECONDS;
    task->throttled = task->sample.quota.cpus > 0 && task->sample.runnable && world->quota_left < -1e-9;
    if (!task->throttled)
        return;
    set_runnable(world, task, false);
    task->sample.wait_ns += to_ns(world->step);
    world->throttled_at = world->now;
}

/* Returns whether its watch raises the alarm. */
static bool run_cpu(World *world, Cpu *cpu)
{
    cpu->sample.idle_ns += cpu->queue == 0 ? to_ns(world->step) : 0;
    cpu->sample.mean_queue += (float)(cpu->queue * world->step);
    cpu->idle_for = cpu->queue == 0 ? cpu->idle_for + world->step : 0;
    bool is_crowded = cpu->watch.is_packed ? spills_is_burst(cpu) : cpu->queue > 1;
    cpu->crowded_for = is_crowded ? cpu->crowded_for + world->step : 0;
    const Cpu *peer = world->traced && cpu->watch.peer >= 0 ? world_cpu(world, cpu->watch.peer) : NULL;
    if (!peer || peer->queue > 0 || !is_crowded || (cpu->watch.is_packed && cpu->crowded_for * 1e9 < SPILL_WAIT_NS))
        return false;
    if (cpu->watch.is_packed)
        spills_open(world, cpu);
    if (world->now < cpu->open_until)
        return false;
    cpu->sample.stranded_ns += to_ns(world->step);
    if (MIN(cpu->crowded_for, peer->idle_for) < usec_to_seconds(cpu->watch.max_wait_usec))
        return false;
    cpu->crowded_for = 0;
    return true;
}

/* A shared host's speed jumps on two scales of time. With these parts of the noise, windows of 0.1 s differ as they
 * were measured to: by 0.8 of it when one follows the other, and by 1.4 when they are seconds apart. */
static void wander(World *world)
{
    static const struct {
        double seconds;
        double part;
    } scales[] = {{1, 0.87}, {0.03, 0.78}};
    double sum = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(scales); i++) {
        if (world->now == 0 || draw_between(&world->speed_draws, 0, scales[i].seconds) < world->step)
            world->wander[i] = world->noise * scales[i].part * sqrt(3) * draw_between(&world->speed_draws, -1, 1);
        sum += world->wander[i];
    }
    world->speed = exp(sum);
}

bool kernel_step(World *world)
{
    wander(world);
    ARRAY_FOREACH (Task, task, world->tasks)
        follow_script(world, task);
    ARRAY_FOREACH (Task, task, world->tasks) {
        balance(world, task);
        if (task->spilt_from)
            spills_close(world, task);
    }
    ARRAY_FOREACH (Task, task, world->tasks)
        throttle(world, task);
    ARRAY_FOREACH (Cpu, cpu, world->cpus)
        cpu->held = cpu->has_long_turn = 0;
    ARRAY_FOREACH (Task, task, world->tasks)
        if (task->sample.runnable && task->phase)
            run_task(world, task);
    bool alarm = false;
    ARRAY_FOREACH (Cpu, cpu, world->cpus)
        if (cpu->place->online)
            alarm |= run_cpu(world, cpu);
    ARRAY_FOREACH (Task, task, world->tasks)
        if (task->throttled)
            set_runnable(world, task, true);
    return alarm;
}
