/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Threads that block until they are handed a job: rings that pass jobs on, and barriers. A real job can take a few
 * microseconds, far less than a step. So short ones go in batches, with every cost and count multiplied to match. */
#include <math.h>

#include "tests/sim/world.h"

#define STEPS_PER_BATCH 4
#define COLD_SECONDS 0.001

double jobs_batch_size(const World *world, const Task *task)
{
    return MAX(STEPS_PER_BATCH * world->step / task->phase->job, 1);
}

bool jobs_want_cpu(const Task *task)
{
    return task->jobs.length > 0 || task->spun < task->spin;
}

static guint this_step(const World *world)
{
    return (guint)lround(world->now / world->step);
}

void jobs_replace(const World *world, Task *task, int count)
{
    g_queue_clear(&task->jobs);
    g_queue_clear(&task->done);
    for (int i = 0; i < count; i++)
        g_queue_push_tail(&task->jobs, GUINT_TO_POINTER(this_step(world)));
}

void jobs_arrive(const World *world, Task *task)
{
    if (task->phase->rate <= 0 ||
        draw_between(&task->draws, 0, jobs_batch_size(world, task)) >= task->phase->rate * world->step)
        return;
    task->sample.outside_wakes += jobs_want_cpu(task) ? 0 : (uint32_t)jobs_batch_size(world, task);
    task->waker = NULL;
    g_queue_push_tail(&task->jobs, GUINT_TO_POINTER(this_step(world)));
}

static void hand_job(const World *world, Task *from, Task *to, guint due)
{
    if (!jobs_want_cpu(to) && to != from) {
        from->wakes += jobs_batch_size(world, from);
        from->woken = to;
    }
    to->waker = from;
    g_queue_push_tail(&to->jobs, GUINT_TO_POINTER(due));
}

/* On a CPU that they share, the next thread sees nothing until an event loop has emptied its queue. So all requests
 * then travel together, and wake it once. */
static void pass_on(const World *world, Task *from, Task *to, guint due)
{
    g_queue_push_tail(&from->done, GUINT_TO_POINTER(due));
    bool shares_cpu = to->mask->len == 1 && to->sample.cpu == from->sample.cpu;
    if (from->is_event_loop && shares_cpu && from->jobs.length > 0)
        return;
    while (from->done.length > 0)
        hand_job(world, from, to, GPOINTER_TO_UINT(g_queue_pop_head(&from->done)));
}

static double seconds_since(const World *world, guint step)
{
    return (this_step(world) + 1 - step) * world->step;
}

static void report_request(World *world, const Task *front, double seconds)
{
    int cpu = front->interrupt >= 0 ? front->interrupt : g_rand_int_range(world->random, 0, (gint32)world->cpus->len);
    RequestSample sample = {front->sample.id.tid, (uint32_t)(seconds * 1e6),
                            front->phase ? (uint32_t)jobs_batch_size(world, front) : 1, cpu, !front->is_multiplexed};
    g_array_append_val(world->requests, sample);
}

/* A request ends at the last thread of its group. Unless requests come from outside, its caller then makes the next. */
static void finish_job(World *world, Task *task)
{
    guint due = GPOINTER_TO_UINT(g_queue_pop_head(&task->jobs));
    task->spun = 0;
    task->messages += task->silent ? 0 : jobs_batch_size(world, task);
    Task **members = (Task **)task->group->pdata;
    guint count = task->group->len;
    if (task->barrier) {
        for (guint i = 0; i < count; i++)
            if (members[i]->jobs.length > 0)
                return;
        for (guint i = 0; i < count; i++)
            hand_job(world, task, members[i], due);
    } else if (task->place_in_group + 1 < count) {
        pass_on(world, task, members[task->place_in_group + 1], due);
    } else {
        if (world->now >= world->warm_up)
            g_array_append_val(task->responses, (double){seconds_since(world, due)});
        bool is_from_outside = members[0]->phase && members[0]->phase->rate > 0;
        if ((is_from_outside || world->networked) && !task->silent)
            report_request(world, members[0], seconds_since(world, due) / jobs_batch_size(world, task));
        if (!is_from_outside)
            pass_on(world, task, members[0], this_step(world) + 1);
    }
}

void jobs_report_requests(const World *world, const Task *task, json_object *entry)
{
    /* The time of a batch is not that of a request. */
    if (task->responses->len == 0 || !task->phase || jobs_batch_size(world, task) > 1)
        return;
    json_object *requests = json_set_object(entry, "requests");
    json_set_number(requests, "per_second", task->responses->len / (world->seconds - world->warm_up));
    g_autoptr(GArray) times = g_array_copy(task->responses);
    for (guint i = 0; i < task->group->len; i++)
        for (const GList *job = ((Task *)task->group->pdata[i])->jobs.head; job; job = job->next)
            g_array_append_val(times, (double){seconds_since(world, GPOINTER_TO_UINT(job->data))});
    g_array_sort(times, compare_doubles);
    json_set_number(requests, "p50", g_array_index(times, double, times->len / 2));
    json_set_number(requests, "p99", g_array_index(times, double, times->len * 99 / 100));
}

double jobs_run(World *world, Task *task, double work)
{
    double batch = jobs_batch_size(world, task);
    if (task->jobs.length == 0) {
        task->spun += work / batch;
        return work;
    }
    const CpuPlace *here = world_cpu(world, task->sample.cpu)->place;
    bool is_far = task->waker && world_cpu(world, task->waker->sample.cpu)->place->llc != here->llc;
    /* A job that a thread has spun for comes through memory, where no probe runs. */
    bool has_spun = task->spun < task->spin;
    double overhead = (is_far ? world->cache_miss : 0) + (has_spun ? 0 : sources_cost_per_wake(world));
    double useful = work * task->phase->job / (task->phase->job + overhead);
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
    const Cpu *cpu = world_cpu(world, task->sample.cpu);
    int from = task->waker ? task->waker->sample.cpu : task->interrupt;
    bool is_remote = from >= 0 && from != task->sample.cpu;
    double batch = jobs_batch_size(world, task);
    task->delay += is_remote && cpu->queue == 0 ? world->idle_wake * batch : 0;
    task->work_left += (is_remote * world->remote_wake + (cpu->idle_for >= COLD_SECONDS) * world->cold_start) * batch;
}
