/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/policy/search.h"

#include "daemon/policy/contention.h"
#include "daemon/policy/cost.h"

/* A tick looks at this many groups, and tries every home for an eighth of them. The next tick carries on. */
#define GROUPS_PER_TICK 512
#define MAX_SWAP_CANDIDATES 8
/* A group may enter a home that it overfills by this much, and stay in one that it overfills by three times that. */
#define OVERFILL 0.1
/* So much of a group's work must be on one NUMA node. */
#define LEAST_NODE_SHARE 0.75

typedef struct {
    Home *home;
    double cost;
} Choice;

typedef struct {
    Group *group;
    Home *to;
    Group *in_exchange; /* or NULL */
    double gain;
} Change;

/* In CPUs. SMT siblings count only as far as the pool needs them. */
static double find_room(const Pool *pool, const Home *home)
{
    double room = 0;
    POINTERS_FOREACH (Home, part, home->parts)
        room += MIN(part->cores * pool->core_scale, part->size);
    return room;
}

/* A lone thread cannot use more than one CPU, so it fits anywhere. Where CPU time is spare, none may be overfilled. */
static double find_need(const Pool *pool, const Group *group)
{
    return group->load.threads <= 1 ? 0 : group->load.share / (pool->saturated ? 1 + OVERFILL : 1 + 1e-3);
}

bool search_still_fits(const Pool *pool, const Group *group)
{
    if (group->quota > 0 || group->width > 0)
        return true;
    double room = find_room(pool, group->home);
    double need = find_need(pool, group);
    guint parts = group->home->parts->len;
    bool rattles = parts > 1 && need * (1 + 3 * OVERFILL) <= room * (parts - 1) / parts;
    return need <= room * (1 + 3 * OVERFILL) && !rattles;
}

static void consider(const Tick *tick, const Pool *pool, const Group *group, const Home *from, Home *to, Choice *best)
{
    double moving = cost_of_moving(tick, pool, group, from, to);
    double cost = moving < 0 ? INFINITY : moving + cost_of_entering(group, to);
    if (cost < best->cost)
        *best = (Choice){to, cost};
}

/* The fewest domains that hold the group, each the cheapest for a part of it that fills the domain. */
static Home *choose_span(const Tick *tick, Pool *pool, const Group *group, const Home *from)
{
    const GPtrArray *domains = pool->homes.levels[HOME_DOMAIN];
    g_autoptr(GPtrArray) chosen = g_ptr_array_new();
    for (double need = find_need(pool, group); need > 0;) {
        Choice best = {NULL, INFINITY};
        POINTERS_FOREACH (Home, domain, domains) {
            double share = MIN(need, find_room(pool, domain));
            const Group part = {.load = {share, share, .threads = share}};
            double moving = cost_of_moving(tick, pool, &part, from->domain, domain);
            if (moving < 0 || g_ptr_array_find(chosen, domain, NULL))
                continue;
            double cost =
                (cost_of_entering(&part, domain) + (g_ptr_array_find(from->parts, domain, NULL) ? 0 : moving)) / share;
            if (cost < best.cost)
                best = (Choice){domain, cost};
        }
        if (!best.home)
            return NULL;
        g_ptr_array_add(chosen, best.home);
        need -= find_room(pool, best.home);
    }
    return chosen->len > 0 ? homes_span(&pool->homes, chosen) : NULL;
}

/* As many CPUs as the group's width: the nearest to its cheapest domain, and of those the cheapest. */
static Home *choose_cpus(const Tick *tick, Pool *pool, const Group *group, const Home *from)
{
    Choice centre = {NULL, INFINITY};
    POINTERS_FOREACH (Home, each, pool->homes.levels[HOME_DOMAIN])
        consider(tick, pool, group, from->domain, each, &centre);
    const GPtrArray *cpus = pool->homes.levels[HOME_CPU];
    const Group hog = {.load = {1, 1, .threads = 1}};
    g_autoptr(GPtrArray) chosen = g_ptr_array_new();
    while (centre.home && (int)chosen->len < group->width) {
        Choice best = {NULL, INFINITY};
        int nearest = INT_MAX;
        POINTERS_FOREACH (Home, cpu, cpus) {
            int distance = home_distance(centre.home, cpu, tick->settings->cross_numa);
            if (distance < 0 || distance > nearest || g_ptr_array_find(chosen, cpu, NULL))
                continue;
            double cost = cost_of_entering(&hog, cpu);
            if (distance < nearest || cost < best.cost)
                best = (Choice){cpu, cost};
            nearest = distance;
        }
        if (!best.home)
            break;
        /* So that the next is not its SMT sibling. */
        cost_enter(&hog, best.home);
        g_ptr_array_add(chosen, best.home);
    }
    POINTERS_FOREACH (Home, each, chosen)
        cost_leave(&hog, each);
    return (int)chosen->len == group->width ? homes_span(&pool->homes, chosen) : NULL;
}

/* For a group whose load is in no home. Only a home with a CPU that has been idle for `least_idle_usec` will do. */
static Choice choose_home(const Tick *tick, Pool *pool, const Group *group, const Home *from, uint64_t least_idle_usec)
{
    const GPtrArray *homes = pool->homes.levels[group->level];
    double need = find_need(pool, group);
    bool some_too_small = false;
    Choice best = {NULL, INFINITY};
    if (group->width > 0) {
        Home *cpus = least_idle_usec == 0 ? choose_cpus(tick, pool, group, from) : NULL;
        if (cpus && cpus != group->home)
            consider(tick, pool, group, from, cpus, &best);
        return best;
    }
    POINTERS_FOREACH (Home, home, homes) {
        if (need > 0 && need > find_room(pool, home))
            some_too_small = true;
        else if (home != group->home && home->idle_for_usec >= least_idle_usec)
            consider(tick, pool, group, from, home, &best);
    }
    Home *span = some_too_small && least_idle_usec == 0 ? choose_span(tick, pool, group, from) : NULL;
    if (span && span != group->home && span->size < (int)pool->cpus->len)
        consider(tick, pool, group, from, span, &best);
    return best;
}

/* The home of the group's level in which most of its work is done now. NULL if the group straddles NUMA nodes. */
static Home *find_origin(const Tick *tick, const Pool *pool, const Group *group)
{
    Home *origin = NULL;
    double lead = 0;
    GROUP_FOREACH (member, group) {
        Home *home = homes_around(&pool->homes, member->sample->cpu, group->level);
        lead += home == origin ? member->want : -member->want;
        if (home && (lead < 0 || !origin)) {
            origin = home;
            lead = fabs(lead);
        }
    }
    double balance = 0;
    GROUP_FOREACH (member, group) {
        /* By its CPU and not by a home, as the CPU may be in none. */
        bool is_near = origin && (tick->settings->cross_numa ||
                                  topology_place(tick->topology, member->sample->cpu)->node == origin->place.node);
        balance += member->want * (is_near - LEAST_NODE_SHARE);
    }
    return balance >= 0 ? origin : NULL;
}

/* While the pool has CPU time to spare, a group must not have to queue for it. */
static bool has_room(const Pool *pool, const Group *group, const Home *home)
{
    double room = 0;
    for (guint i = 0; i < home->parts->len; i++) {
        double spare = INFINITY;
        for (const Home *around = home_at(home->parts, i); around; around = around->parent)
            spare = MIN(spare, around->size - around->standing.load.want);
        room += MAX(spare, 0);
    }
    /* Only beside the source of its requests is a neighbour sure to stay. */
    double saving = group_is_packed(group) && !group->is_anchored ? group_wake_loss(group) : 0;
    return pool->saturated || room >= (group->load.want - saving) * (1 - OVERFILL);
}

Home *search_find_home(const Tick *tick, Pool *pool, const Group *group, Home *wish, Reason *obstacle)
{
    const Home *origin = find_origin(tick, pool, group);
    Home *home = origin && wish && home_distance(origin, wish, tick->settings->cross_numa) >= 0 ? wish : NULL;
    home = home || !origin || group->is_anchored ? home : choose_home(tick, pool, group, origin, 0).home;
    if (origin && (!home || home->size == (int)pool->cpus->len))
        *obstacle = REASON_TOO_BIG;
    else if (!home || !has_room(pool, group, home))
        *obstacle = REASON_NO_ROOM;
    else
        return home;
    return NULL;
}

static bool has_stayed(const Tick *tick, const Group *group)
{
    return group->paused || tick->now_usec >= group->placed_usec + group->profile->min_stay_usec;
}

/* A trial's homes are chosen while its groups are still being found. They can be bettered in a free window, in which a
 * change of home moves nobody and spoils no measurement. */
static bool may_move(const Tick *tick, const Group *group)
{
    return group->home && group->placed_usec != tick->now_usec && group->paused == (group->reason == REASON_TRIAL) &&
           group->load.share > 0 && !group->is_anchored;
}

/* The group's load is in no home, and `staying` is what it cost in its own. */
static void consider_swaps(const Tick *tick, const Pool *pool, double staying, Change *best)
{
    const Group *group = best->group;
    Home *to = best->to;
    int tried = 0;
    for (Group *other = to->tenants; other && tried++ < MAX_SWAP_CANDIDATES; other = other->next_tenant) {
        if (other->home != to || other->observed != group->observed || other->level != group->level ||
            other->width > 0 || !may_move(tick, other) || !has_stayed(tick, other) ||
            find_need(pool, other) > find_room(pool, group->home))
            continue;
        double before = staying + cost_of_staying(other);
        cost_leave(other, to);
        double after = cost_of_entering(group, to) + cost_of_moving(tick, pool, group, group->home, to);
        cost_enter(group, to);
        after += cost_of_entering(other, group->home) + cost_of_moving(tick, pool, other, to, group->home);
        cost_leave(group, to);
        cost_enter(other, to);
        if (before - after > best->gain)
            *best = (Change){best->group, to, other, before - after};
    }
}

/* A group that waits beside an idle CPU need not serve its minimum stay. */
static Change find_change(const Tick *tick, Pool *pool, Group *group)
{
    bool stayed = has_stayed(tick, group);
    double staying = cost_of_staying(group);
    cost_leave(group, group->home);
    Choice other = choose_home(tick, pool, group, group->home, stayed ? 0 : group->profile->max_wait_usec);
    Change change = {group, other.home, NULL, staying - other.cost};
    if (other.home && stayed && group->width == 0)
        consider_swaps(tick, pool, staying, &change);
    cost_enter(group, group->home);
    return change;
}

static void move(Tick *tick, Group *group, Home *to, Reason reason)
{
    cost_leave(group, group->home);
    cost_enter(group, to);
    group_hold(tick, group, to, group->paused ? group->reason : reason);
}

static void carry_out(Tick *tick, Pool *pool, const Change *change)
{
    Group *group = change->group;
    Home *from = group->home;
    bool fills_a_gap = change->to->standing.served < change->to->size - LIGHT_WANT;
    Reason reason = pool->saturated && !fills_a_gap ? REASON_ROTATED : REASON_SPREAD;
    if (group->ipc_loss > 0 && from->domain != change->to->domain) {
        reason = REASON_CONTENTION;
        contention_note_move(pool, group, change->to);
    }
    move(tick, group, change->to, reason);
    if (change->in_exchange)
        move(tick, change->in_exchange, from, reason);
}

/* The least that one more CPU-bound thread would cost at this level, for each CPU of its share. */
static double find_best_offer(const Pool *pool, HomeLevel level)
{
    const Group hog = {.load = {1, pool->hog_share, .threads = 1}};
    double best = INFINITY;
    POINTERS_FOREACH (Home, each, pool->homes.levels[level])
        best = MIN(best, cost_of_entering(&hog, each));
    return best / pool->hog_share;
}

static gint compare_most_gain_first(gconstpointer left, gconstpointer right)
{
    double difference = ((const Change *)right)->gain - ((const Change *)left)->gain;
    return (difference > 0) - (difference < 0);
}

void search_improve(Tick *tick, Pool *pool, bool observed)
{
    double offers[HOME_LEVELS] = {NAN, NAN, NAN};
    g_autoptr(GArray) changes = array_new(Change);
    guint looks = 0;
    for (guint tries = 0; looks < MIN(pool->groups->len, GROUPS_PER_TICK) && tries < GROUPS_PER_TICK / 8; looks++) {
        Group *group = group_at(pool->groups, (pool->search_cursor[observed] + looks) % pool->groups->len);
        if (group->observed != observed || !may_move(tick, group))
            continue;
        if (isnan(offers[group->level]))
            offers[group->level] = find_best_offer(pool, group->level);
        /* Most groups are as well off as the best offer, and that is far cheaper to find out. */
        double regret = cost_of_staying(group) - offers[group->level] * group->load.share;
        if (group->ipc_loss == 0 && regret < cost_of_any_move(pool, group) / 4)
            continue;
        tries++;
        Change change = find_change(tick, pool, group);
        if (change.gain > 0)
            g_array_append_val(changes, change);
    }
    pool->search_cursor[observed] += looks;
    g_array_sort(changes, compare_most_gain_first);
    ARRAY_FOREACH (Change, change, changes) {
        /* An earlier change may have taken the place, or the need. */
        if (tick->move_budget <= 0 || !may_move(tick, change->group))
            continue;
        *change = find_change(tick, pool, change->group);
        if (change->to && change->gain > 0)
            carry_out(tick, pool, change);
    }
}
