/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/policy/proposals.h"

#include "daemon/policy/cost.h"
#include "daemon/policy/partners.h"
#include "daemon/policy/search.h"
#include "daemon/policy/terms.h"
#include "daemon/policy/trials.h"

/* An overloaded server is never woken from outside, so whatever sleeps often may be one. */
static bool may_serve(const ThreadState *thread)
{
    const Group *group = thread->group;
    bool is_hog = group ? group_is_lone_hog(group) : thread->cpu_bound;
    return !is_hog && ((group && group->serves) || average_value(&thread->sleeps) >= SERVING_SLEEPS_PER_SECOND);
}

/* Those that may not be held count too. One that has won a home does better there than where the kernel put it. */
static bool has_server(const Pool *pool)
{
    double want = 0;
    for (guint i = 0; i < pool->members->len; i++) {
        const ThreadState *thread = pool->members->pdata[i];
        const TrialResult *kept = thread->group && thread->group->home ? trials_kept(thread->group) : NULL;
        want += may_serve(thread) && !(kept && trial_result_is_win(kept)) ? thread->want : 0;
    }
    return want > LEAST_SERVERS_WANT;
}

/* Where a server has to queue, its latency rests on the kernel's freedom to put it in the shorter queue, and to move
 * others out of its way. The guard sees only idle CPUs, so nothing but a trial could tell what a lease does to it. */
static Reason why_left_for_a_server(const Tick *tick, const Pool *pool, const Group *group)
{
    if (group_is_lone_hog(group))
        return pool->has_queued_server ? REASON_BESIDE_SERVER : REASON_NONE;
    bool would_queue = pool->saturated || pool->cpus->len == pool->homes.levels[HOME_DOMAIN]->len;
    bool is_untried = group->size == 1 && group->serves && !group_needs_trial(tick, group);
    return would_queue && is_untried ? REASON_SERVING : REASON_NONE;
}

static Reason why_not_wanted(const Tick *tick, const Pool *pool, Group *group)
{
    if (!tick->snapshot->traced && !group_is_lone_hog(group))
        return REASON_NEEDS_BPF;
    double want = 0;
    GROUP_FOREACH (member, group)
        want += member->want;
    if (want < partners_leader(group->members)->talk.cluster_want * (group->home ? MOST / 2 : MOST))
        return REASON_PARTNERS;
    if (group->quota > 0 && group->size <= group_quota_width(group))
        return REASON_THROTTLED;
    Reason for_server = why_left_for_a_server(tick, pool, group);
    if (for_server != REASON_NONE)
        return for_server;
    /* A light thread is left free so that it can wake on an idle CPU. Where there is none, it gains little by that. */
    if (group->demand >= group->profile->min_busy * (pool->saturated ? LIGHT_WANT : 1))
        group->busy_usec = tick->now_usec;
    /* Renewal is only this: no syscall. */
    return tick->now_usec <= group->busy_usec + (group->home ? group->profile->lease_usec : 0) ? REASON_NONE
                                                                                               : REASON_QUIET;
}

/* The kernel overrules a preference only for an idle CPU or a real imbalance, so to fetch the thread back would be to
 * move it twice more. */
static bool was_taken_away(const Tick *tick, const Pool *pool, const Group *group)
{
    const ThreadState *thread = group->members;
    const Home *now = homes_around(&pool->homes, thread->sample->cpu, HOME_CORE);
    return tick->snapshot->soft && group->level == HOME_CORE && group_is_lone_hog(group) && thread->sample->narrowed &&
           thread->lease.attempts == 0 && now && now != group->home;
}

static bool needs_other_home(const Tick *tick, const Pool *pool, Group *group)
{
    if (group_is_lone_hog(group) != (group->level == HOME_CORE))
        return true;
    if (!group_needs_trial(tick, group))
        return group->level == HOME_CPU || !search_still_fits(pool, group);
    if (group_is_on_trial(group))
        return false;
    if (trials_precedent(tick, group, group->level == HOME_CPU) == PRECEDENT_KEPT)
        return !search_still_fits(pool, group);
    group->changed_usec = tick->now_usec;
    return true;
}

void proposals_review(const Tick *tick, Pool *pool)
{
    pool->has_queued_server = pool->saturated && has_server(pool);
    for (guint i = 0; i < pool->groups->len; i++) {
        Group *group = group_at(pool->groups, i);
        trials_review_veto(tick, group);
        Reason unwanted = group->home ? why_not_wanted(tick, pool, group) : REASON_NONE;
        if (unwanted != REASON_NONE) {
            group_release(group, unwanted);
        } else if (group->home && was_taken_away(tick, pool, group)) {
            group->home = homes_around(&pool->homes, group->members->sample->cpu, HOME_CORE);
            group->placed_usec = tick->now_usec;
        } else if (group->home && needs_other_home(tick, pool, group)) {
            group->home = NULL;
            group->displaced = true;
        }
    }
}

/* What the group may lose by waking idle CPUs, and win back on fewer. More than half would be a wild guess. */
static double find_wake_loss(const Group *group)
{
    return MIN(average_value(&group->recent_wakes) * IDLE_WAKE_SECONDS, group->load.share / 2);
}

static bool may_gain(const Tick *tick, const Group *group)
{
    return group_needs_trial(tick, group) && group->size > 1 &&
           (group->quota > 0 || find_wake_loss(group) > MOVE_COST * group->load.share);
}

/* Only a trial can say what a faster core or another cache is worth. */
static bool may_be_better_elsewhere(const Tick *tick, const Pool *pool, const Group *group)
{
    const Home *now = homes_around(&pool->homes, group->members->sample->cpu, HOME_DOMAIN);
    return group_needs_trial(tick, group) && now && (now->place.speed < 1 || cost_of_cache(group, now) > 0);
}

/* One CPU is proposed first, even if others then idle. If that is rejected, the group's share decides the width. */
static HomeLevel choose_level(const Tick *tick, const Group *group)
{
    if (group_is_lone_hog(group))
        return HOME_CORE;
    if (group->quota > 0)
        return group->quota <= 1 ? HOME_CPU : HOME_DOMAIN;
    Precedent precedent = trials_precedent(tick, group, true);
    bool could_fit = may_gain(tick, group) && group->load.share - find_wake_loss(group) <= 1 + OVERFILL;
    bool has_won = group_needs_trial(tick, group) && precedent == PRECEDENT_KEPT && trials_have_won(group);
    return has_won || (could_fit && precedent != PRECEDENT_REJECTED) ? HOME_CPU : HOME_DOMAIN;
}

/* Once one group of a saturated pool is held, the kernel would move the rest in its place. */
static Reason find_motive(const Tick *tick, const Pool *pool, const Group *group, bool crowded)
{
    /* No forecast is certain, so a threshold of 1 holds nothing. */
    if (group->profile->risk >= 1 || terms_keep_free(tick, group))
        return REASON_LOW_RISK;
    if (group->displaced)
        return group->size > 1 ? REASON_JOINED : group->reason;
    if (group->risk >= group->profile->risk || may_gain(tick, group))
        return REASON_AT_RISK;
    if (may_be_better_elsewhere(tick, pool, group))
        return REASON_SPREAD;
    return crowded ? REASON_CROWDED : REASON_LOW_RISK;
}

static Reason why_not_now(const Tick *tick, const Pool *pool, const Group *group, bool on_one_cpu)
{
    Precedent precedent = trials_precedent(tick, group, on_one_cpu);
    if (precedent == PRECEDENT_REJECTED)
        return trials_rejection(group);
    return precedent == PRECEDENT_KEPT || trials_may_enrol(tick, pool, group) ? REASON_NONE : REASON_RATE_LIMITED;
}

/* Gives the reason for which the group stays free, or REASON_NONE. */
static Reason propose(Tick *tick, Pool *pool, Group *group, bool crowded)
{
    Reason obstacle =
        tick->now_usec < group->blocked_until_usec ? group->blocked_reason : why_not_wanted(tick, pool, group);
    if (obstacle != REASON_NONE)
        return obstacle;
    /* Parts of a group that are placed apart stall each other, and have to be moved again. */
    if (!group->displaced && partners_are_unknown(tick, group->members))
        return REASON_PARTNERS;
    /* A load that has won before may be on its way back, which needs no new trial. */
    if (trials_have_won(group) && !may_gain(tick, group))
        group->changed_usec = tick->now_usec;
    Reason motive = find_motive(tick, pool, group, crowded);
    if (motive == REASON_LOW_RISK || tick->move_budget <= 0)
        return motive == REASON_LOW_RISK ? motive : REASON_RATE_LIMITED;
    group->level = choose_level(tick, group);
    bool needs_trial = group_needs_trial(tick, group);
    /* Thousands may wait for a trial, or rest after one, and the search is dear. Their level mostly tells already. */
    if (needs_trial && trials_precedent(tick, group, true) != PRECEDENT_KEPT)
        obstacle = why_not_now(tick, pool, group, group->level == HOME_CPU);
    if (obstacle != REASON_NONE)
        return obstacle;
    group_sum_load(group);
    Home *home = search_find_home(tick, pool, group, &obstacle);
    if (!home)
        return needs_trial && trials_precedent(tick, group, true) == PRECEDENT_REJECTED ? trials_rejection(group)
                                                                                        : obstacle;
    if (needs_trial) {
        group->level = home->size == 1 ? HOME_CPU : HOME_DOMAIN;
        obstacle = why_not_now(tick, pool, group, home->size == 1);
        if (obstacle != REASON_NONE)
            return obstacle;
    }
    group_sum_load(group);
    cost_enter(group, home);
    const TrialResult *kept = needs_trial ? trials_kept(group) : NULL;
    terms_begin(tick, pool, group, motive);
    group_hold(tick, group, home, kept && trial_result_is_win(kept) ? REASON_FASTER : motive);
    if (needs_trial && trials_precedent(tick, group, home->size == 1) == PRECEDENT_NONE)
        trials_enrol(tick, pool, group);
    return REASON_NONE;
}

static gint compare_largest_first(gconstpointer left, gconstpointer right)
{
    double difference = (*(Group *const *)right)->load.share - (*(Group *const *)left)->load.share;
    return (difference > 0) - (difference < 0);
}

void proposals_make(Tick *tick, Pool *pool, bool observed)
{
    bool any_held = false;
    g_autoptr(GPtrArray) waiting = g_ptr_array_new();
    for (guint i = 0; i < pool->groups->len; i++) {
        Group *group = group_at(pool->groups, i);
        if (group->observed != observed)
            continue;
        any_held |= group->home != NULL;
        if (group_overflows(tick, group))
            continue;
        if (!group->home)
            g_ptr_array_add(waiting, group);
        else if (group_needs_trial(tick, group) && !group_is_on_trial(group) && trials_are_due(tick, group) &&
                 trials_may_enrol(tick, pool, group))
            trials_enrol(tick, pool, group);
    }
    g_ptr_array_sort(waiting, compare_largest_first);
    for (guint i = 0; i < waiting->len; i++) {
        Group *group = group_at(waiting, i);
        Reason reason = propose(tick, pool, group, any_held && pool->saturated);
        any_held |= reason == REASON_NONE;
        if (reason != REASON_NONE)
            group_release(group, reason);
    }
}
