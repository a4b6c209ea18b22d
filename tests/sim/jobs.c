/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Threads that block until they are handed a job: rings that pass jobs on, and barriers. A real job can take a few
 * microseconds, far less than a step. So short ones go in batches, with every cost and count multiplied to match. */
#include "tests/sim/world.h"

#define STEPS_PER_BATCH 4

double jobs_batch_size(const World *world, const Task *task)
{
    return MAX(STEPS_PER_BATCH * world->step / task->phase->job, 1);
}

bool jobs_want_cpu(const Task *task)
{
    return task->jobs > 0 || task->spun < task->spin;
}

void jobs_arrive(const World *world, Task *task)
{
    if (task->phase->rate <= 0 ||
        draw_between(&task->draws, 0, jobs_batch_size(world, task)) >= task->phase->rate * world->step)
        return;
    task->sample.outside_wakes += jobs_want_cpu(task) ? 0 : (uint32_t)jobs_batch_size(world, task);
    task->waker = NULL;
    task->jobs++;
}

static void hand_job(const World *world, Task *from, Task *to)
{
    if (!jobs_want_cpu(to) && to != from) {
        from->wakes += jobs_batch_size(world, from);
        from->woken = to;
    }
    to->waker = from;
    to->jobs++;
}

static void finish_job(World *world, Task *task)
{
    task->jobs--;
    task->spun = 0;
    task->messages += task->silent ? 0 : jobs_batch_size(world, task);
    Task **members = (Task **)task->group->pdata;
    guint count = task->group->len;
    if (members[0]->phase && members[0]->phase->rate > 0) {
        if (task->place_in_group + 1 < count)
            hand_job(world, task, members[task->place_in_group + 1]);
        return;
    }
    if (!task->barrier) {
        hand_job(world, task, members[(task->place_in_group + 1) % count]);
        return;
    }
    for (guint i = 0; i < count; i++)
        if (members[i]->jobs > 0)
            return;
    for (guint i = 0; i < count; i++)
        hand_job(world, task, members[i]);
}

double jobs_run(World *world, Task *task, double work)
{
    double batch = jobs_batch_size(world, task);
    if (task->jobs == 0) {
        task->spun += work / batch;
        return work;
    }
    const CpuPlace *here = world_cpu(world, task->sample.cpu)->place;
    bool is_far = task->waker && world_cpu(world, task->waker->sample.cpu)->place->llc != here->llc;
    double useful = work * task->phase->job / (task->phase->job + (is_far ? world->cache_miss : 0));
    task->work_left -= useful;
    if (task->work_left <= 0) {
        task->work_left += batch * task->phase->job * draw_between(&task->draws, 0.8, 1.2);
        finish_job(world, task);
    }
    task->work += world->now >= world->warm_up ? useful : 0;
    return useful;
}

void jobs_charge_wake(const World *world, Task *task)
{
    if (task->waker && task->waker->sample.cpu != task->sample.cpu && world_cpu(world, task->sample.cpu)->queue == 0)
        task->delay += world->idle_wake * jobs_batch_size(world, task);
}
