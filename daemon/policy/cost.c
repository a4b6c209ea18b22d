/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/policy/cost.h"

#include "daemon/policy/services.h"

/* A move must win this much of the load that it moves: less is within the noise of the measured loads. */
#define MOVE_COST 0.1
/* The part of that which is asked of a group that the guard is about to let go. */
#define LAST_MOVE_DISCOUNT 0.1
/* With this weight on lags, a rotation pays for its move when one thread is max_lag behind another. */
#define LAG_COST 0.24
/* What a second thread adds to a core's work. It only has to rank an idle core above an idle sibling. */
#define SMT_YIELD 0.25
/* A wake-up across caches moves a few dozen lines. */
#define CROSS_CACHE_WAKE_SECONDS 2e-6
/* The share of its work that a group may lose in a cache apart from its service's, or in a far smaller one. Only the
 * judge can tell, so this is just enough to pay for the move, and only for plans that need proof. */
#define CACHE_COST (2 * MOVE_COST)

static Load load_plus(Load load, const Load *other, double factor)
{
    return (Load){load.want + factor * other->want, load.share + factor * other->share,
                  load.debt + factor * other->debt, load.variance + factor * other->variance,
                  load.threads + factor * other->threads};
}

/* Bursts collide in a home whose mean load fits. The parabola is close to the mean excess of a normal variable. */
static double find_served(const Load *load, int cpus)
{
    if (load->threads <= cpus)
        return MIN(load->want, cpus);
    double excess = load->want - cpus;
    double deviation = sqrt(MAX(load->variance, 1e-12));
    double nearness = MAX(1 - fabs(excess) / (2 * deviation), 0);
    double queued = MAX(excess, 0) + 0.4 * deviation * nearness * nearness;
    return MIN(load->want - MIN(queued, load->want * (1 - cpus / load->threads)), cpus);
}

static double find_shortfall(const Standing *standing)
{
    return (standing->load.share - standing->served) / MAX(MAX(standing->load.share, standing->served / 2), 1e-6);
}

static Standing assess(const Home *home, Load load, double doubled_inside)
{
    Standing standing = {load, find_served(&load, home->size), .doubled_inside = doubled_inside};
    standing.doubled = MAX(doubled_inside, standing.served - home->cores);
    /* Those who are behind should be where they get more than their share, and else all should get just that. */
    double imbalance = load.share - standing.served;
    standing.cost = LAG_COST * (find_shortfall(&standing) * load.debt + imbalance * imbalance / home->size);
    if (!home->parent)
        standing.cost -= home->place.speed * (standing.served - (1 - SMT_YIELD) * standing.doubled);
    return standing;
}

/* The home around it sees only the work that this one can run. */
static Load seen_from_outside(const Home *home, const Standing *standing)
{
    Load load = standing->load;
    load.want = standing->served;
    load.threads = MIN(load.threads, home->size);
    return load;
}

static double shift_part(Home *home, Load change, bool commit)
{
    double rise = 0;
    for (double more_doubled = 0; home; home = home->parent) {
        const Standing *before = &home->standing;
        Standing after = assess(home, load_plus(before->load, &change, 1), before->doubled_inside + more_doubled);
        Load outside = seen_from_outside(home, before);
        rise += after.cost - before->cost;
        change = load_plus(seen_from_outside(home, &after), &outside, -1);
        more_doubled = after.doubled - before->doubled;
        if (commit)
            home->standing = after;
    }
    return rise;
}

double cost_of_cache(const Group *group, const Home *home)
{
    const Service *service = group->service;
    if (!service || service->key.is_cpu_bound || service->proposal.presumed != PLAN_STOCK)
        return 0;
    bool is_apart = service->domain && service->domain->place.llc != home->place.llc;
    return CACHE_COST * group->load.share * (is_apart + home->place.cache_deficit);
}

/* Adds the group to the home, or takes it out with a sign of -1, and gives the rise in cost. */
static double shift(const Group *group, Home *home, double sign, bool commit)
{
    double rise = 0;
    double left = 1;
    int cpus_left = home->size;
    float slowest = home_at(home->parts, home->parts->len - 1)->place.speed;
    /* The kernel fills the fast cores of a span first, and spreads the rest evenly. */
    POINTERS_FOREACH (Home, domain, home->parts) {
        double part = left * domain->size / cpus_left;
        if (domain->place.speed > slowest)
            part = CLAMP(domain->cores / MAX(group->load.want, 1e-6), part, left);
        rise += shift_part(domain, load_plus((Load){0}, &group->load, sign * part), commit);
        left -= part;
        cpus_left -= domain->size;
    }
    double crossings = (group->size > 1) * group->sleeps * CROSS_CACHE_WAKE_SECONDS + group->risk * MOVE_COST;
    double contention = home->domain->contended ? group->ipc_loss * group->load.share : 0;
    return rise + sign * (crossings * (1 - 1.0 / home->parts->len) + contention + cost_of_cache(group, home));
}

double cost_of_entering(const Group *group, Home *home)
{
    return shift(group, home, 1, false);
}

double cost_of_staying(const Group *group)
{
    return -shift(group, group->home, -1, false);
}

void cost_enter(const Group *group, Home *home)
{
    shift(group, home, 1, true);
}

void cost_leave(const Group *group, Home *home)
{
    shift(group, home, -1, true);
}

/* A light thread's move is a migration like any other. It costs less if the kernel is about to make one anyway, and
 * little if the guard is about to let the group go. */
double cost_of_any_move(const Pool *pool, const Group *group)
{
    return MOVE_COST * MAX(group->load.share, pool->hog_share) * (1 - group->risk / 2) *
           (group->veto.harm > 0 && group->size > 1 ? LAST_MOVE_DISCOUNT : 1);
}

double cost_of_moving(const Tick *tick, const Pool *pool, const Group *group, const Home *from, const Home *to)
{
    int distance = home_distance(from, to, tick->settings->cross_numa);
    if (distance < 0)
        return -1;
    /* Distance only has to rank near homes above far ones. */
    return from == to ? 0 : cost_of_any_move(pool, group) * (1 + distance / 20.0);
}

double cost_shortfall(const Home *home)
{
    double sum = 0;
    for (guint i = 0; i < home->parts->len; i++) {
        double worst = -1;
        for (const Home *around = home_at(home->parts, i); around; around = around->parent)
            worst = MAX(worst, find_shortfall(&around->standing));
        sum += worst;
    }
    return sum / home->parts->len;
}

static void fill_foreign(const Tick *tick, Pool *pool)
{
    const GPtrArray *cpus = pool->homes.levels[HOME_CPU];
    double located = 0;
    POINTERS_FOREACH (Home, each, cpus)
        located += MAX(average_value(&each->foreign), 0);
    /* A thread's run time is booked to its last CPU, so one that moved looks foreign where it was. The pool's total
     * has no such error. */
    double scale = CLAMP((pool->cpus->len - pool->capacity) / MAX(located, 1e-3), 0, 1);
    POINTERS_FOREACH (Home, home, pool->homes.tree) {
        home->standing = (Standing){0};
        home->tenants = NULL;
        home->idle_for_usec = 0;
    }
    POINTERS_FOREACH (Home, home, cpus) {
        double taken = MAX(average_value(&home->foreign), 0) * scale;
        shift_part(home, (Load){taken, taken, .threads = taken}, true);
        uint64_t idle_for_ns = snapshot_cpu(tick->snapshot, g_array_index(home->cpu_list, int, 0))->idle_for_ns;
        for (; home; home = home->parent)
            home->idle_for_usec = MAX(home->idle_for_usec, idle_for_ns / NSEC_PER_USEC);
    }
}

/* These will not be held, and the kernel takes many ticks to move one away from a server that is put beside it. */
static void fill_free_hogs(Pool *pool)
{
    POINTERS_FOREACH (const Group, group, pool->groups) {
        Home *cpu = homes_around(&pool->homes, group->members->sample->cpu, HOME_CPU);
        if (cpu && !group->home && group_is_lone_hog(group))
            shift_part(cpu, group->load, true);
    }
}

void cost_fill(const Tick *tick, Pool *pool, bool observed)
{
    if (!observed)
        fill_foreign(tick, pool);
    if (!observed && pool_has_queued_server(pool))
        fill_free_hogs(pool);
    POINTERS_FOREACH (Group, group, pool->groups) {
        if (!group->home || group->observed != observed)
            continue;
        /* Measured loads take a while to show that a thread has stopped. An idle CPU needs no such proof. */
        if (group_is_lone_hog(group) && !group->members->sample->runnable &&
            group->home->idle_for_usec >= group->profile->max_wait_usec)
            group->load = (Load){0};
        if (group->home->parts->len > 1) {
            cost_enter(group, group->home);
            continue;
        }
        group->home->arriving = load_plus(group->home->arriving, &group->load, 1);
        group->next_tenant = group->home->tenants;
        group->home->tenants = group;
    }
    /* Loads add up, so each home is assessed once for all its tenants. */
    POINTERS_FOREACH (Home, home, pool->homes.tree) {
        if (home->arriving.threads > 0)
            shift_part(home, home->arriving, true);
        home->arriving = (Load){0};
    }
}
