/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/policy/actions.h"

#include "daemon/policy/pool.h"

#define MAX_ATTEMPTS 3
#define REFUSAL_REST_USEC (4 * USEC_PER_SEC)

void actions_release(ThreadState *thread, Reason reason, GArray *releases)
{
    if (!thread->lease.home)
        return;
    thread->lease.home = NULL;
    thread->lease.attempts = 0;
    Action action = {.thread = thread->record.id, .reason = reason};
    g_array_append_val(releases, action);
}

/* Compares the lease that we asked for with the one that the thread has. */
static bool stands(const ThreadState *thread)
{
    const ThreadSample *sample = thread->sample;
    return sample->home && sample->narrowed != thread->group->observed &&
           (thread->lease.attempts == 0 || cpuset_equal(sample->home, thread->lease.home->cpus));
}

/* What keeps one member from following its group: a NUMA boundary, or a refusal. */
static Reason why_not_enter(const Tick *tick, ThreadState *thread, const Home *home)
{
    AskedLease *lease = &thread->lease;
    if (lease->attempts >= MAX_ATTEMPTS && !thread->sample->deferred)
        lease->refused_until_usec = tick->now_usec + REFUSAL_REST_USEC;
    if (tick->now_usec < lease->refused_until_usec)
        return REASON_REFUSED;
    const CpuPlace *place = lease->home ? &lease->home->place : topology_place(tick->topology, thread->sample->cpu);
    return tick->settings->cross_numa || place->node == home->place.node ? REASON_NONE : REASON_NO_ROOM;
}

Reason actions_follow_group(const Tick *tick, ThreadState *thread, GArray *releases, GArray *holds)
{
    const Group *group = thread->group;
    AskedLease *lease = &thread->lease;
    Reason reason = group ? group->reason : thread->obstacle;
    if (!lease->home && group)
        lease->origin = homes_around(&thread->pool->homes, thread->sample->cpu, HOME_CPU);
    const Home *home = group && !group->paused ? group->home : NULL;
    /* The kernel leaves packed threads together for up to a second, so a free window begins by undoing the packing. */
    if (group && group->paused && group_is_packed(group) && lease->home && lease->home != lease->origin &&
        tick->move_budget > 0)
        home = lease->origin;
    if (home && home == lease->home && stands(thread)) {
        lease->attempts = 0;
        return reason;
    }
    Reason obstacle = home ? why_not_enter(tick, thread, home) : reason;
    if (!home || obstacle != REASON_NONE) {
        actions_release(thread, obstacle, releases);
        return obstacle;
    }
    bool joins = home != lease->home && group->placed_usec != tick->now_usec && group->size > group->last_size;
    lease->attempts =
        thread->sample->deferred || (thread->sample->home && home != lease->home) ? 1 : lease->attempts + 1;
    lease->home = home;
    Action action = {thread->record.id, home->cpus, thread->sample, group->observed, joins ? REASON_JOINED : reason};
    g_array_append_val(holds, action);
    return reason;
}
