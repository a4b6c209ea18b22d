/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What kpatch/bpf/bursts.h and the releaser do between ticks. */
#include <math.h>

#include "base/spill.h"
#include "tests/sim/world.h"

/* The simulated kernel shares a CPU at every step. A real one lets each thread run for this long at a time. */
static double find_turn(const Task *task)
{
    if (task->phase->job > 0)
        return task->phase->job * (task->is_event_loop ? task->jobs.length + task->done.length : 1) + task->spin;
    return task->phase->duty < 1 ? task->burst : INFINITY;
}

void spills_note_turn(Cpu *cpu, const Task *task)
{
    cpu->has_long_turn |= cpu->watch.is_packed && find_turn(task) * 1e9 > SPILL_WAIT_NS;
}

bool spills_is_burst(const Cpu *cpu)
{
    return cpu->queue > SPILL_QUEUE || (cpu->queue > 1 && cpu->has_long_turn);
}

void spills_open(World *world, Cpu *cpu)
{
    if (world->soft || world->now < cpu->open_until)
        return;
    bool is_relapse = world->now - cpu->open_until < SPILL_LEAST_OPEN_NS / 1e9 + cpu->open_for / 4;
    cpu->open_for = MAX(is_relapse ? MIN(2 * cpu->open_for, SPILL_MOST_OPEN_NS / 1e9) : 0, SPILL_LEAST_OPEN_NS / 1e9);
    cpu->open_until = world->now + cpu->open_for;
    ARRAY_FOREACH (Task, task, world->tasks) {
        if (task->sample.narrowed && task->mask->len == 1 && world_cpu(world, task->sample.cpu) == cpu) {
            task->spilt_from = cpu;
            kernel_widen(world, task);
        }
    }
}

void spills_close(World *world, Task *task)
{
    double open_until = task->spilt_from->open_until + (task->sample.runnable ? SPILL_MOST_OPEN_NS / 1e9 : 0);
    if (world->now >= open_until)
        kernel_set_mask(world, task, task->sample.home);
}
