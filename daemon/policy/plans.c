/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/policy/plans.h"

#include "daemon/policy/cost.h"
#include "daemon/policy/partners.h"
#include "daemon/policy/search.h"

/* So much of a cluster's work must be in threads that may be held, and half of that once it is. */
#define LEAST_HELD_SHARE 0.75
/* The share of its work that a group must seem to lose so, and by which it may seem to overfill one CPU. */
#define LEAST_WAKE_LOSS 0.1
/* One caller has under one request in the server, and light open traffic about as many. */
#define MOST_REQUESTS_IN_TURN 2
/* A risk that just reaches a threshold with these odds, which are the default's, speaks for one `lease`. */
#define ONE_LEASE_ODDS 0.25
/* A home of PLAN_WIDTH has this many CPUs to spare for the square root of its load, and one more for each widening. */
#define FIRST_HEADROOM 2
/* It stays while it would suit a load that is this much lower or higher. */
#define WIDTH_SLACK 1.2

/* Where a server has to queue, only pairs could tell what a lease does to it. */
static Reason why_left_for_a_server(const Pool *pool, const Group *group)
{
    const Service *service = group->service;
    if (service->proposal.is_judged)
        return REASON_NONE;
    if (!traffic_is_served(&service->traffic))
        return group_is_lone_hog(group) && pool_has_queued_server(pool) ? REASON_BESIDE_SERVER : REASON_NONE;
    bool would_queue = pool->saturated || pool->cpus->len == pool->homes.levels[HOME_DOMAIN]->len;
    return would_queue && group->size == 1 ? REASON_SERVING : REASON_NONE;
}

static Reason why_not_wanted(const Tick *tick, const Pool *pool, Group *group)
{
    if (tick->now_usec < group->veto.until_usec)
        return group->veto.reason;
    if (!tick->snapshot->traced && !group_is_lone_hog(group))
        return REASON_NEEDS_BPF;
    double cluster_want = partners_leader(group->members)->talk.cluster_want;
    if (group->want < cluster_want * LEAST_HELD_SHARE / (group->home ? 2 : 1))
        return REASON_PARTNERS;
    if (group->quota > 0 && group->size <= group_quota_width(group))
        return REASON_THROTTLED;
    Reason for_server = why_left_for_a_server(pool, group);
    if (for_server != REASON_NONE)
        return for_server;
    /* A light thread is left free so that it can wake on an idle CPU. Where there is none, it gains little by that.
     * And a server loses most by such wake-ups while it is light. */
    double discount = pool->saturated ? LIGHT_WANT : traffic_is_open(&group->service->traffic) ? 0.5 : 1;
    if (group->demand >= group->profile->min_busy || group->want >= group->profile->min_busy * discount)
        group->busy_usec = tick->now_usec;
    if (tick->now_usec > group->busy_usec + (group->home ? group->profile->lease_usec : 0))
        return REASON_QUIET;
    /* Parts of a group that are placed apart stall each other, and have to be moved again. */
    if (!group->home && partners_are_unknown(tick, group->members))
        return REASON_PARTNERS;
    /* No forecast is certain, so a threshold of 1 holds nothing. */
    return group->profile->risk >= 1 ? REASON_LOW_RISK : REASON_NONE;
}

static double odds_of(double chance)
{
    return MAX(chance, 1e-9) / MAX(1 - chance, 1e-9);
}

/* A held thread cannot migrate, so its risk shows only while it is free. A forecast therefore speaks for a while: the
 * longer the further it is above the threshold, and twice as long each time that it comes straight back. */
static void follow_risk(const Tick *tick, Group *group)
{
    Prospect *prospect = &group->prospect;
    if (group->risk < group->profile->risk)
        return;
    if (tick->now_usec >= prospect->risk_until_usec) {
        bool is_back = tick->now_usec < prospect->wanted_usec + STEADY_USEC + 2 * tick->snapshot->span_usec;
        prospect->doublings = is_back ? MIN(prospect->doublings + 1, MAX_DOUBLINGS) : 0;
    }
    double threshold = odds_of(group->profile->risk);
    double leases = odds_of(group->risk) / threshold * ONE_LEASE_ODDS / threshold * (1 << prospect->doublings);
    uint64_t span_usec = (uint64_t)(MIN(leases, 1 << MAX_DOUBLINGS) * (double)group->profile->lease_usec);
    prospect->risk_until_usec = MAX(prospect->risk_until_usec, tick->now_usec + span_usec + 1);
}

/* With several requests under way its threads work side by side, and that work is not for waking each other. Open
 * traffic brings no more work where they wait less. */
static bool may_fit_one_cpu(const Group *group)
{
    const Service *service = group->service;
    bool takes_turns = traffic_under_way(&service->traffic) < MOST_REQUESTS_IN_TURN * service->groups->len;
    double need = MIN(group->load.share - takes_turns * group_wake_loss(group),
                      traffic_is_open(&service->traffic) ? group->usage : INFINITY);
    return group->quota > 0 ? group->quota <= 1 : need <= 1 + LEAST_WAKE_LOSS;
}

/* Square-root staffing: the chance that a request finds all CPUs busy is then about the same under any load. */
static int find_width(const Group *group, double load_factor, double widenings)
{
    double want = group->want * load_factor;
    return (int)CLAMP(ceil(want + (FIRST_HEADROOM + widenings) * sqrt(want)), 2, MAX(group->size, 2));
}

static void propose(const Tick *tick, const Pool *pool, Group *group, bool is_crowded)
{
    const Service *service = group->service;
    Proposal *proposal = &group->service->proposal;
    Reason *motive = &group->prospect.motive;
    const Home *now = homes_around(&pool->homes, group->members->sample->cpu, HOME_DOMAIN);
    bool has_choice = proposal->is_judged && !service->key.is_cpu_bound;
    bool is_server = has_choice && traffic_is_open(&service->traffic) && group->quota == 0;
    bool has_interrupt = is_server && service->groups->len == 1 && traffic_arrival_cpu(&service->traffic) >= 0;
    bool may_gain = has_choice && (group->quota > 0 || (is_server && group->size > 1) ||
                                   group_wake_loss(group) > LEAST_WAKE_LOSS * group->load.share);
    bool is_at_risk = tick->now_usec < group->prospect.risk_until_usec;
    if (may_gain || is_at_risk)
        *motive = REASON_AT_RISK;
    else if (has_choice && now && (now->place.speed < 1 || cost_of_cache(group, now) > 0))
        *motive = REASON_SPREAD;
    else
        *motive = is_crowded ? REASON_CROWDED : REASON_NONE;
    if (group->prospect.obstacle != REASON_NONE)
        return;
    proposal->plans[PLAN_INTERRUPT] |= has_interrupt;
    if (*motive == REASON_NONE)
        return;
    group->prospect.wanted_usec = tick->now_usec;
    bool has_no_wider_home = group->quota > 0 || pool->cpus->len == pool->homes.levels[HOME_DOMAIN]->len;
    bool is_for_one_cpu = may_fit_one_cpu(group) && (may_gain || has_no_wider_home);
    if (has_choice) {
        proposal->plans[PLAN_CPUS] |= is_for_one_cpu;
        proposal->plans[PLAN_WIDTH] |= is_server && group->size > 1 && find_width(group, 1, 0) < (int)pool->cpus->len;
        proposal->plans[PLAN_CACHES] |= !is_for_one_cpu || !has_no_wider_home;
    } else {
        proposal->plans[service->key.is_cpu_bound ? PLAN_CORES : PLAN_CACHES] = true;
    }
}

void plans_propose(const Tick *tick, Pool *pool)
{
    POINTERS_FOREACH (Service, service, pool->services) {
        bool is_judged = tick->settings->trials && tick->snapshot->traced && !service->key.is_observed;
        /* The free windows that a proof takes would bring a CPU-bound thread's migrations back. */
        bool needs_proof = is_judged && (!service->key.is_cpu_bound || pool_has_queued_server(pool));
        Plan presumed = needs_proof ? PLAN_STOCK : service->key.is_cpu_bound ? PLAN_CORES : PLAN_CACHES;
        service->proposal = (Proposal){.is_judged = is_judged, .presumed = presumed};
    }
    /* Once one group of a saturated pool is held, the kernel would move the rest in its place. */
    bool is_crowded[2] = {false, false};
    POINTERS_FOREACH (Group, group, pool->groups) {
        const Service *service = group->service;
        group->prospect.obstacle = why_not_wanted(tick, pool, group);
        follow_risk(tick, group);
        bool is_spoken_for = service->proposal.presumed == PLAN_STOCK
                                 ? service->assignment.is_kept
                                 : tick->now_usec < group->prospect.risk_until_usec;
        is_crowded[group->observed] |= pool->saturated && is_spoken_for && group->prospect.obstacle == REASON_NONE;
    }
    POINTERS_FOREACH (Group, group, pool->groups)
        propose(tick, pool, group, is_crowded[group->observed]);
}

static Reason why_free(const Group *group)
{
    const Assignment *assignment = &group->service->assignment;
    if (group->prospect.obstacle != REASON_NONE)
        return group->prospect.obstacle;
    if (assignment->plan == PLAN_STOCK)
        return assignment->reason ?: group->prospect.misfit ?: REASON_RATE_LIMITED;
    if (assignment->plan == group->service->proposal.presumed)
        return group->prospect.motive == REASON_NONE ? REASON_LOW_RISK : REASON_NONE;
    bool is_too_big = assignment->plan == PLAN_CPUS && !assignment->has_won && !group->home && !may_fit_one_cpu(group);
    return is_too_big ? REASON_TOO_BIG : REASON_NONE;
}

static Reason why_held(const Group *group)
{
    const Assignment *assignment = &group->service->assignment;
    if (assignment->is_on_trial)
        return REASON_TRIAL;
    return assignment->has_won ? REASON_FASTER : group->prospect.motive ?: REASON_AT_RISK;
}

/* The kernel overrules a preference only for an idle CPU or a real imbalance, so to fetch the thread back would be to
 * move it twice more. */
static void follow_kernel(const Tick *tick, const Pool *pool, Group *group)
{
    const ThreadState *thread = group->members;
    Home *now = homes_around(&pool->homes, thread->sample->cpu, HOME_CORE);
    bool was_taken_away = tick->snapshot->soft && thread->sample->narrowed && thread->lease.attempts == 0;
    /* After a free window it stays where it is, and the search makes any move that is needed. */
    if (group->level != HOME_CORE || !now || now == group->home || !(was_taken_away || group->paused))
        return;
    group->home = now;
    group->placed_usec = group->paused ? group->placed_usec : tick->now_usec;
}

/* Its home stays while it is free for a window, and it goes back there as max_moves allows. */
static void follow_window(Tick *tick, const Pool *pool, Group *group)
{
    const Assignment *assignment = &group->service->assignment;
    bool returns = group->paused && !assignment->is_paused;
    follow_kernel(tick, pool, group);
    if (assignment->is_on_trial || group->reason == REASON_TRIAL || returns)
        group->reason = returns && tick->move_budget <= 0 ? REASON_RATE_LIMITED : why_held(group);
    group->paused = assignment->is_paused || group->reason == REASON_RATE_LIMITED;
    tick->move_budget -= returns && !group->paused ? group->size : 0;
}

static HomeLevel find_level(const Group *group)
{
    Plan plan = group->service->assignment.plan;
    if (plan == PLAN_INTERRUPT)
        return may_fit_one_cpu(group) ? HOME_CPU : HOME_DOMAIN;
    return plan == PLAN_CPUS ? HOME_CPU : plan == PLAN_CORES ? HOME_CORE : HOME_DOMAIN;
}

static int find_planned_width(const Group *group, double load_factor)
{
    const Assignment *assignment = &group->service->assignment;
    if (group->quota > 0)
        return group->quota > 1 ? group_quota_width(group) : 0;
    return assignment->plan == PLAN_WIDTH ? find_width(group, load_factor, assignment->widenings) : 0;
}

/* The home that its plan names; or NULL if the search is to find one. */
static Home *find_anchor(const Pool *pool, const Group *group)
{
    const Service *service = group->service;
    bool is_anchored = service->assignment.plan == PLAN_INTERRUPT;
    return is_anchored ? homes_around(&pool->homes, service->traffic.arrival_cpu, group->level) : NULL;
}

/* Within a pair, a home beside the interrupt stays as it is. */
static bool suits_its_plan(const Pool *pool, const Group *group)
{
    const Assignment *assignment = &group->service->assignment;
    if (group->is_anchored != (assignment->plan == PLAN_INTERRUPT))
        return false;
    if (group->is_anchored)
        return assignment->is_on_trial || group->home == find_anchor(pool, group);
    return group->level == find_level(group) && group->width >= find_planned_width(group, 1 / WIDTH_SLACK) &&
           group->width <= find_planned_width(group, WIDTH_SLACK);
}

void plans_review(Tick *tick, Pool *pool)
{
    POINTERS_FOREACH (Group, group, pool->groups) {
        Reason reason = why_free(group);
        if (reason != REASON_NONE)
            group_release(group, reason);
        else if (group->home && suits_its_plan(pool, group) && search_still_fits(pool, group))
            follow_window(tick, pool, group);
        else
            group->home = NULL;
    }
}

/* The oldest process in it, which a server's connections have in common if their client is one program. */
static pid_t find_kin(const Group *group)
{
    pid_t pid = INT_MAX;
    GROUP_FOREACH (member, group)
        pid = MIN(pid, member->sample->pid);
    return pid;
}

static gint compare_largest_first(gconstpointer left, gconstpointer right)
{
    double difference = (*(Group *const *)right)->load.share - (*(Group *const *)left)->load.share;
    return (difference > 0) - (difference < 0);
}

static void place(Tick *tick, Pool *pool, Group *group, GHashTable *kin_homes)
{
    group->level = find_level(group);
    group->width = find_planned_width(group, 1);
    group->is_anchored = group->service->assignment.plan == PLAN_INTERRUPT;
    group_sum_load(group);
    /* Groups that have to share a CPU anyway had better share one with those whose data they share. */
    gpointer kin = GINT_TO_POINTER(group_is_packed(group) && pool->saturated ? find_kin(group) : 0);
    Home *home = kin ? g_hash_table_lookup(kin_homes, kin) : NULL;
    if (home && home->standing.load.share + group->load.share / 2 > home->size)
        home = NULL;
    home = search_find_home(tick, pool, group, group->is_anchored ? find_anchor(pool, group) : home,
                            &group->prospect.misfit);
    if (!home) {
        group_release(group, group->prospect.misfit);
        return;
    }
    g_hash_table_insert(kin_homes, kin, home);
    group->prospect.misfit = REASON_NONE;
    group->paused = group->service->assignment.is_paused;
    cost_enter(group, home);
    group_hold(tick, group, home, why_held(group));
}

void plans_place(Tick *tick, Pool *pool, bool observed)
{
    g_autoptr(GPtrArray) waiting = g_ptr_array_new();
    g_autoptr(GHashTable) kin_homes = g_hash_table_new(NULL, NULL);
    POINTERS_FOREACH (Group, group, pool->groups) {
        if (group->observed == observed && !group->home && why_free(group) == REASON_NONE)
            g_ptr_array_add(waiting, group);
    }
    g_ptr_array_sort(waiting, compare_largest_first);
    for (guint i = 0; i < waiting->len; i++) {
        if (tick->move_budget > 0)
            place(tick, pool, group_at(waiting, i), kin_homes);
        else
            group_release(group_at(waiting, i), REASON_RATE_LIMITED);
    }
}
