/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A lasting fall in a thread's IPC means that it contends with its neighbours, so it is the one to move. */
#include <math.h>

#include "daemon/policy/state.h"

#define BEST_MEMORY_SECONDS 20.0
#define LASTING_USEC (500 * USEC_PER_MSEC)
#define FUTILE_REST_USEC (30 * USEC_PER_SEC)
#define MAX_FUTILE_MOVES 6
#define MAX_THROUGHPUT_LOSS 0.02
#define SIMILAR_LOAD 0.2

static void judge_move(const Policy *policy, ThreadState *thread)
{
    IpcState *ipc = &thread->ipc;
    if (ipc->latest >= ipc->before_move * (1 + thread->profile->ipc_drop / 2)) {
        ipc->futile_moves = 0;
    } else {
        /* The program has changed phase, and this IPC is its new best. */
        ipc->next_move_usec = policy->now_usec + (FUTILE_REST_USEC << ipc->futile_moves);
        ipc->futile_moves = MIN(ipc->futile_moves + 1, MAX_FUTILE_MOVES);
        ipc->best = ipc->latest;
    }
    ipc->before_move = 0;
}

static void follow_ipc(const Policy *policy, ThreadState *thread)
{
    IpcState *ipc = &thread->ipc;
    float speed = topology_place(policy->topology, thread->sample->cpu)->speed;
    /* IPC is not comparable across kinds of core. */
    if (speed != ipc->speed)
        *ipc = (IpcState){.speed = speed, .latest = thread->sample->ipc, .next_move_usec = ipc->next_move_usec};
    ipc->latest = (ipc->latest + thread->sample->ipc) / 2;
    float keep = average_keep(policy->seconds, BEST_MEMORY_SECONDS);
    ipc->best = MAX(ipc->latest, ipc->best * keep + ipc->latest * (1 - keep));
    if (ipc->before_move > 0 && policy->now_usec >= thread->placed_usec + LASTING_USEC)
        judge_move(policy, thread);
    bool low = ipc->latest < ipc->best * (1 - thread->profile->ipc_drop);
    ipc->low_since_usec = low ? ipc->low_since_usec ?: policy->now_usec : 0;
}

static bool is_contended(const Policy *policy, const ThreadState *thread)
{
    const IpcState *ipc = &thread->ipc;
    return ipc->low_since_usec > 0 && policy->now_usec >= ipc->low_since_usec + LASTING_USEC &&
           policy->now_usec >= ipc->next_move_usec && ipc->before_move == 0;
}

static bool unit_is_contended(const Policy *policy, const Unit *unit)
{
    double contended = 0;
    UNIT_FOREACH (member, unit)
        contended += is_contended(policy, member) ? member->want : 0;
    return contended > unit->load.want / 2;
}

static Bin *domain_of(Bin *bin)
{
    return bin->domain ?: bin;
}

static Unit *find_swap(const Policy *policy, const Bin *bin, const Unit *unit)
{
    for (Unit *other = bin->units; other; other = other->next_in_bin)
        if (unit_may_move(policy, other) && other->members->ipc.low_since_usec == 0 &&
            fabs(other->load.share - unit->load.share) <= SIMILAR_LOAD * unit->load.share)
            return other;
    return NULL;
}

/* To the emptiest domain where nobody is contended; where no place has room, in exchange for a content unit. */
static void separate(Policy *policy, const Pool *pool, Unit *unit)
{
    Bin *from = home_bin(unit->home);
    double loss = bin_throughput(from, from->load) - bin_throughput(from, load_plus(from->load, unit->load, -1));
    Bin *best = NULL;
    Unit *best_swap = NULL;
    double best_cost = INFINITY;
    ARRAY_FOREACH (Bin, to, unit->home->is_core ? pool->cores : pool->domains) {
        const Bin *domain = domain_of(to);
        if (domain->votes > 0 || bin_distance(policy, from, to) < 0 || to->place.speed != from->place.speed)
            continue;
        double gain = bin_throughput(to, load_plus(to->load, unit->load, 1)) - bin_throughput(to, to->load);
        bool has_room = gain >= MAX(loss, unit->load.share * to->place.speed / 2) - MAX_THROUGHPUT_LOSS;
        Unit *swap = has_room ? NULL : find_swap(policy, to, unit);
        double cost = domain->load.share / domain->cores + (swap ? 10 : 0) + (to->place.llc == from->place.llc ? 1 : 0);
        if ((has_room || swap) && cost < best_cost) {
            best = to;
            best_swap = swap;
            best_cost = cost;
        }
    }
    if (!best)
        return;
    domain_of(best)->votes++;
    domain_of(from)->touched = true;
    UNIT_FOREACH (member, unit)
        member->ipc.before_move = member->ipc.latest;
    bins_move(policy, unit, best, REASON_CONTENTION);
    if (best_swap)
        bins_move(policy, best_swap, from, REASON_CONTENTION);
}

void contention_separate(Policy *policy, Pool *pool)
{
    bool any_low = false;
    for (guint i = 0; i < pool->members->len; i++) {
        ThreadState *thread = pool->members->pdata[i];
        if (thread->sample->has_ipc)
            follow_ipc(policy, thread);
        any_low |= thread->ipc.low_since_usec > 0;
    }
    if (!any_low)
        return;

    g_autoptr(GPtrArray) contended = g_ptr_array_new();
    ARRAY_FOREACH (Unit, unit, pool->units) {
        if (unit->home && unit->home->bins->len == 1 && unit_is_contended(policy, unit)) {
            domain_of(home_bin(unit->home))->votes++;
            g_ptr_array_add(contended, unit);
        }
    }
    for (guint i = 0; i < contended->len; i++) {
        Unit *unit = contended->pdata[i];
        const Bin *domain = domain_of(home_bin(unit->home));
        /* One leaves a domain at a time. Those that stay wait to see whether that was enough. */
        if (domain->touched) {
            UNIT_FOREACH (member, unit)
                member->ipc.low_since_usec = 0;
        } else if (unit_may_move(policy, unit)) {
            separate(policy, pool, unit);
        }
    }
}
