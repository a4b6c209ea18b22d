/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/policy/contention.h"

#define BEST_IPC_MEMORY_SECONDS 20.0
/* A fall must last this long, and a move is judged as long after it. */
#define LASTING_USEC (500 * USEC_PER_MSEC)
/* The first rest after a move that did not help. */
#define FUTILE_MOVE_REST_USEC (30 * USEC_PER_SEC)

static void judge_move(const Tick *tick, ThreadState *thread)
{
    IpcState *ipc = &thread->ipc;
    if (ipc->latest >= ipc->before_move * (1 + thread->profile->ipc_drop / 2)) {
        ipc->futile_moves = 0;
    } else {
        /* The program has changed phase, and this IPC is its new best. */
        ipc->rests_until_usec = tick->now_usec + (FUTILE_MOVE_REST_USEC << ipc->futile_moves);
        ipc->futile_moves = MIN(ipc->futile_moves + 1, MAX_DOUBLINGS);
        ipc->best = ipc->latest;
    }
    ipc->before_move = 0;
}

static void follow_ipc(const Tick *tick, ThreadState *thread)
{
    IpcState *ipc = &thread->ipc;
    float speed = topology_place(tick->topology, thread->sample->cpu)->speed;
    /* IPC is not comparable across kinds of core. */
    if (speed != ipc->speed)
        *ipc = (IpcState){.speed = speed, .latest = thread->sample->ipc, .rests_until_usec = ipc->rests_until_usec};
    ipc->latest = (ipc->latest + thread->sample->ipc) / 2;
    float keep = tick_keep(tick, BEST_IPC_MEMORY_SECONDS);
    ipc->best = MAX(ipc->latest, ipc->best * keep + ipc->latest * (1 - keep));
    if (ipc->before_move > 0 && tick->now_usec >= thread->group->placed_usec + LASTING_USEC)
        judge_move(tick, thread);
    bool low = ipc->latest < ipc->best * (1 - thread->profile->ipc_drop);
    ipc->low_since_usec = low ? ipc->low_since_usec ?: tick->now_usec : 0;
}

static double find_loss(const Tick *tick, const IpcState *ipc)
{
    bool lasts = ipc->low_since_usec > 0 && tick->now_usec >= ipc->low_since_usec + LASTING_USEC;
    return lasts && tick->now_usec >= ipc->rests_until_usec && ipc->before_move == 0 ? 1 - ipc->latest / ipc->best : 0;
}

void contention_measure(const Tick *tick, Pool *pool)
{
    POINTERS_FOREACH (Home, each, pool->homes.levels[HOME_DOMAIN])
        each->contended = false;
    POINTERS_FOREACH (Group, group, pool->groups) {
        group->ipc_loss = 0;
        GROUP_FOREACH (member, group) {
            if (member->sample->has_ipc)
                follow_ipc(tick, member);
            group->ipc_loss += find_loss(tick, &member->ipc) / group->size;
        }
        if (group->home && group->ipc_loss > 0)
            group->home->domain->contended = true;
    }
}

void contention_note_move(Pool *pool, Group *group, Home *to)
{
    Home *from = group->home->domain;
    GROUP_FOREACH (member, group)
        member->ipc.before_move = member->ipc.latest;
    /* One leaves a domain at a time. Those that stay wait to see whether that was enough. */
    POINTERS_FOREACH (Group, other, pool->groups) {
        if (!other->home || other->home->domain != from)
            continue;
        other->ipc_loss = 0;
        GROUP_FOREACH (member, other)
            member->ipc.low_since_usec = 0;
    }
    to->domain->contended = true;
}
