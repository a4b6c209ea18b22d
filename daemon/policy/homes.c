/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Which units get a lease, where, and for how long. */
#include <math.h>

#include "daemon/policy/state.h"

/* A unit fits a home up to this much over its size. Once there, it may stay a little beyond that. */
#define FITS_TO_ENTER 1.1
#define FITS_TO_STAY 1.2
#define BURSTS_HOME 1.5
#define OVERSIZE_PATIENCE_USEC (500 * USEC_PER_MSEC)
/* Of a group's work, this much must be in threads that may be held. */
#define MIN_HELD_PART 0.75
/* Of a unit's work, this much must be on the node that it is to be held on. */
#define MIN_NODE_PART 0.9
/* A unit stays where it runs unless another place is better by this part of its own load. */
#define STAY_BONUS 0.5
#define DISTANCE_COST 0.01
#define MIN_ROOM 0.9

static bool belongs_on_core(const Unit *unit)
{
    return unit->size == 1 && unit->members->cpu_bound;
}

static double bin_size(const Pool *pool, const Bin *bin)
{
    return MIN(bin->cores * pool->core_scale, bin->cpus);
}

/* A lone thread cannot use more than one CPU, so it fits anywhere. */
static double unit_need(const Pool *pool, const Unit *unit)
{
    return unit->size == 1 ? 0 : unit->load.share * pool->headroom;
}

static double home_size(const Pool *pool, const Home *home)
{
    double size = 0;
    for (guint i = 0; i < home->bins->len; i++)
        size += bin_size(pool, home->bins->pdata[i]);
    return size;
}

static Reason why_not_wanted(const Policy *policy, const Unit *unit)
{
    if (!policy->snapshot->traced && !belongs_on_core(unit))
        return REASON_NEEDS_BPF;
    if (unit->load.want < unit->leader->group_want * (unit->home ? MIN_HELD_PART / 2 : MIN_HELD_PART))
        return REASON_PARTNERS;
    return REASON_NONE;
}

/* Renewal is only this: no syscall. */
static bool renew(const Policy *policy, const Unit *unit, bool fits, uint64_t *fitted_usec)
{
    uint64_t busy_usec = 0;
    UNIT_FOREACH (member, unit) {
        if (member->home && unit->demand >= unit->profile->min_busy)
            member->busy_usec = policy->now_usec;
        if (member->home && fits)
            member->fitted_usec = policy->now_usec;
        busy_usec = MAX(busy_usec, member->home ? member->busy_usec : 0);
        *fitted_usec = MAX(*fitted_usec, member->home ? member->fitted_usec : 0);
    }
    return policy->now_usec < busy_usec + unit->profile->lease_usec;
}

static void review(Policy *policy, const Pool *pool, Unit *unit)
{
    double fullness = unit_need(pool, unit) / home_size(pool, unit->home);
    bool rattles = unit->home->bins->len > 1 && fullness < 0.4;
    uint64_t fitted_usec = 0;
    Reason unwanted = why_not_wanted(policy, unit);
    if (!renew(policy, unit, fullness <= FITS_TO_STAY && !rattles, &fitted_usec))
        unwanted = REASON_QUIET;
    else if (fullness > BURSTS_HOME || policy->now_usec > fitted_usec + OVERSIZE_PATIENCE_USEC)
        unwanted = rattles ? REASON_QUIET : REASON_TOO_BIG;
    if (unwanted != REASON_NONE) {
        unit_release(policy, unit, unwanted);
        return;
    }

    /* A thread that starts or stops being CPU-bound changes level where it is, which moves nothing. */
    Home *home = unit->home;
    Bin *core = pool_core(policy, pool, unit->members->sample->cpu);
    if (home->is_core && !belongs_on_core(unit))
        home = home_bin(home)->domain->home;
    else if (belongs_on_core(unit) && !home->is_core && core)
        home = core->home;
    if (home->cpu_list->len == pool->cpus->len) {
        unit_release(policy, unit, REASON_TOO_BIG);
        return;
    }
    UNIT_FOREACH (member, unit) {
        if (member->home != home && policy->move_budget > 0) {
            unit_hold(policy, unit, home, unit->size > 1 ? REASON_JOINED : member->held_reason);
            break;
        }
    }
}

void homes_review(Policy *policy, Pool *pool)
{
    ARRAY_FOREACH (Unit, unit, pool->units)
        if (unit->home)
            review(policy, pool, unit);
}

/* The bin, of the unit's level, in which most of its work is done now. NULL if that is no place to hold it. */
static Bin *find_origin(const Policy *policy, const Pool *pool, const Unit *unit)
{
    Bin *origin = NULL;
    UNIT_FOREACH (member, unit) {
        Bin *core = pool_core(policy, pool, member->sample->cpu);
        if (core && belongs_on_core(unit))
            return core;
        if (core) {
            core->domain->votes += member->want;
            origin = !origin || core->domain->votes > origin->votes ? core->domain : origin;
        }
    }
    double reachable = 0;
    UNIT_FOREACH (member, unit) {
        Bin *core = pool_core(policy, pool, member->sample->cpu);
        if (core) {
            core->domain->votes = 0;
            reachable += bin_distance(policy, core, origin) >= 0 ? member->want : 0;
        }
    }
    return reachable >= unit->load.want * MIN_NODE_PART ? origin : NULL;
}

/* The bin of at least `min_size`, and not among `taken`, that `share` overfills least; then the nearest. */
static Bin *choose_bin(const Policy *policy, const Pool *pool, const Bin *origin, double share, double min_size,
                       GPtrArray *taken)
{
    Bin *best = NULL;
    double best_cost = INFINITY;
    ARRAY_FOREACH (Bin, bin, origin->home->is_core ? pool->cores : pool->domains) {
        int distance = bin_distance(policy, origin, bin);
        double size = bin_size(pool, bin);
        if (distance < 0 || size < min_size || (taken && g_ptr_array_find(taken, bin, NULL)))
            continue;
        double added = MIN(share, size);
        double excess = MAX(bin->load.share + added - size, 0) / added;
        double cost = excess + DISTANCE_COST * (distance + bin->load.share / size) - (bin == origin ? STAY_BONUS : 0);
        if (cost < best_cost) {
            best = bin;
            best_cost = cost;
        }
    }
    return best;
}

/* The fewest, nearest domains that hold the unit. */
static Home *choose_home(const Policy *policy, Pool *pool, const Unit *unit, const Bin *origin)
{
    double need = unit_need(pool, unit) / FITS_TO_ENTER;
    double share = MAX(unit->load.share, 1e-3);
    const Bin *single = choose_bin(policy, pool, origin, share, need, NULL);
    if (single)
        return single->home;
    g_autoptr(GPtrArray) domains = g_ptr_array_new();
    while (need > 0) {
        Bin *next = choose_bin(policy, pool, origin, need, 0, domains);
        if (!next)
            return NULL;
        g_ptr_array_add(domains, next);
        need -= bin_size(pool, next);
    }
    return pool_span(pool, domains);
}

/* While the pool has CPU time to spare, a unit must not have to queue for it. */
static bool has_room(const Pool *pool, const Unit *unit, const Home *home)
{
    double room = 0;
    for (guint i = 0; i < home->bins->len; i++) {
        const Bin *bin = home->bins->pdata[i];
        room += MAX(bin->cpus - bin->load.want, 0);
    }
    return pool->saturated || room >= unit->load.want * MIN_ROOM;
}

static bool is_at_risk(const Unit *unit)
{
    double safe = 1;
    UNIT_FOREACH (member, unit)
        safe *= 1 - member->risk;
    /* No forecast is certain, so a threshold of 1 holds nothing. */
    return MIN(1 - safe, 0.999999) >= unit->profile->risk;
}

static Reason find_block(const Policy *policy, const Unit *unit)
{
    Reason reason = REASON_NONE;
    int blocked = 0;
    UNIT_FOREACH (member, unit) {
        if (policy->now_usec < member->blocked_until_usec) {
            reason = member->blocked_reason;
            blocked++;
        }
    }
    return 2 * blocked >= unit->size ? reason : REASON_NONE;
}

static Reason assign(Policy *policy, Pool *pool, Unit *unit, bool crowded)
{
    Reason obstacle = find_block(policy, unit) ?: why_not_wanted(policy, unit);
    if (obstacle != REASON_NONE)
        return obstacle;
    if (unit->demand < unit->profile->min_busy)
        return REASON_QUIET;
    bool at_risk = is_at_risk(unit);
    if (!at_risk && !(crowded && unit->profile->risk < 1))
        return REASON_LOW_RISK;
    if (policy->move_budget <= 0)
        return REASON_RATE_LIMITED;
    const Bin *origin = find_origin(policy, pool, unit);
    Home *home = origin ? choose_home(policy, pool, unit, origin) : NULL;
    if (origin && (!home || home->cpu_list->len == pool->cpus->len))
        return REASON_TOO_BIG;
    if (!home || !has_room(pool, unit, home))
        return REASON_NO_ROOM;
    bins_add(unit, home, 1);
    unit_hold(policy, unit, home, at_risk ? REASON_AT_RISK : REASON_CROWDED);
    return REASON_NONE;
}

static gint compare_largest_first(gconstpointer left, gconstpointer right)
{
    double difference = (*(Unit *const *)right)->load.share - (*(Unit *const *)left)->load.share;
    return (difference > 0) - (difference < 0);
}

void homes_assign(Policy *policy, Pool *pool)
{
    bool any_held = false;
    g_autoptr(GPtrArray) waiting = g_ptr_array_new();
    ARRAY_FOREACH (Unit, unit, pool->units) {
        any_held |= unit->home != NULL;
        if (!unit->home && !unit->settled)
            g_ptr_array_add(waiting, unit);
    }
    g_ptr_array_sort(waiting, compare_largest_first);
    for (guint i = 0; i < waiting->len; i++) {
        Unit *unit = waiting->pdata[i];
        Reason reason = assign(policy, pool, unit, any_held && pool->saturated);
        any_held |= reason == REASON_NONE;
        UNIT_FOREACH (member, unit)
            member->reason = reason;
    }
}
