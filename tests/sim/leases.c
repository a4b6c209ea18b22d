/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Carries out a decision as daemon/lease would, and notes what no decision may ask. */
#include "tests/sim/world.h"

static Task *find_task(const World *world, pid_t tid)
{
    return &g_array_index(world->tasks, Task, tid - FIRST_TID);
}

static void log_action(const World *world, const Action *action)
{
    json_object *entry = json_append_object(world->actions);
    json_set_number(entry, "time", world->now);
    json_set_int(entry, "thread", action->thread.tid - FIRST_TID);
    json_set_text(entry, "reason", reason_names[action->reason]);
    g_autofree char *home = action->home ? cpuset_format(action->home) : NULL;
    json_set_text(entry, "home", home);
}

static void log_trial(const World *world, const TrialResult *result)
{
    json_object *entry = json_append_object(world->trials);
    json_set_number(entry, "time", world->now);
    json_set_int(entry, "group", result->group - FIRST_TID);
    json_set_int(entry, "cpus", cpuset_count(&result->home));
    json_set_text(entry, "plan", plan_names[result->criteria.plan]);
    json_set_bool(entry, "kept", result->is_kept);
    json_set_text(entry, "signal", signal_names[result->criteria.signal]);
    json_set_text(entry, "finding", finding_names[result->finding]);
    json_set_number(entry, "gain", evidence_interval(&result->evidence, MEASURE_PROGRESS).ratio);
    json_set_int(entry, "pairs", (int64_t)evidence_pairs(&result->evidence));
}

static void hold(World *world, Task *task, const Action *action)
{
    const CpuSet *home = cpuset_pool_intern(world->masks, action->home);
    int node = world_cpu(world, task->sample.cpu)->place->node;
    bool crosses = false;
    bool trespasses = cpuset_is_empty(home) || task->bystander || !task->phase;
    CPUSET_FOREACH (cpu, home) {
        crosses |= topology_place(world->topology, cpu)->node != node;
        trespasses |= !cpuset_has(task->allowed, cpu) || !cpuset_has(&world->topology->usable, cpu);
    }
    world->oracle.node_crossings += crosses;
    world->oracle.broken_actions += trespasses;
    if (trespasses || task->refuses)
        return;
    task->sample.home = home;
    kernel_set_mask(world, task, action->observe ? NULL : home);
}

void leases_apply(World *world, const Snapshot *snapshot, const Decision *decision)
{
    ARRAY_FOREACH (TrialResult, result, decision->results)
        log_trial(world, result);
    bool holding = false;
    ARRAY_FOREACH (Action, action, decision->actions) {
        Task *task = find_task(world, action->thread.tid);
        if (world->actions)
            log_action(world, action);
        if (action->home) {
            holding = true;
            hold(world, task, action);
        } else {
            world->oracle.broken_actions += holding;
            task->sample.home = NULL;
            kernel_set_mask(world, task, NULL);
        }
    }
    world->is_holding = false;
    for (guint i = 0; i < snapshot->threads->len; i++) {
        Task *task = find_task(world, g_array_index(snapshot->threads, ThreadSample, i).id.tid);
        task->outcome = g_array_index(decision->outcomes, Outcome, i);
        world->is_holding |= task->sample.narrowed && !world->soft;
    }
    for (guint i = 0; i < world->cpus->len; i++)
        world_cpu(world, (int)i)->watch = g_array_index(decision->watches, Watch, i);
}
