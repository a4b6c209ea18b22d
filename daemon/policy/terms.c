/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/policy/terms.h"

static double odds_of(double chance)
{
    return chance / MAX(1 - chance, 1e-9);
}

/* The lower the threshold, the more held time a migration is worth. And the further the risk is above it, and the more
 * often migrations have come straight back, the less there is to find out by freeing the group. */
void terms_begin(const Tick *tick, Pool *pool, Group *group, Reason motive)
{
    Term *term = &group->term;
    if (group->displaced && tick->now_usec < term->ends_usec)
        return;
    /* A tick that comes late must not make migrations that came straight back look late. */
    double free_usec = (double)(tick->now_usec - term->lapsed_usec) - tick->seconds * USEC_PER_SEC;
    term->doublings = free_usec <= STEADY_USEC ? MIN(term->doublings + term->has_migrated, MAX_DOUBLINGS) : 0;
    double threshold_odds = MAX(odds_of(group->profile->risk), 1e-9);
    double excess = MAX(odds_of(group->risk) / threshold_odds, 1);
    double leases = MIN(excess * ONE_LEASE_ODDS / threshold_odds * (1 << term->doublings), 1 << MAX_DOUBLINGS);
    /* One that is held only for its neighbours must not prolong their terms. */
    term->ends_usec = motive == REASON_CROWDED
                          ? pool->terms_end_usec
                          : tick->now_usec + (uint64_t)(leases * (double)group->profile->lease_usec);
    pool->terms_end_usec = MAX(pool->terms_end_usec, term->ends_usec);
}

/* A trial's result has an end of its own, and no risk is below a threshold of 0. */
static bool is_over(const Tick *tick, const Group *group)
{
    return !group_needs_trial(tick, group) && group->profile->risk > 0 && tick->now_usec >= group->term.ends_usec;
}

static bool has_migrated(const Group *group)
{
    GROUP_FOREACH (member, group)
        if (!member->sample->narrowed && thread_balancing_migrations(member->sample) > 0)
            return true;
    return false;
}

/* In a saturated pool the kernel moves one group in place of another. So all are freed together, and a migration of
 * one speaks for all. */
void terms_review(const Tick *tick, Pool *pool)
{
    bool has_to_wait[2] = {false, false};
    bool any_migrated = false;
    for (guint i = 0; pool->saturated && i < pool->groups->len; i++) {
        const Group *group = group_at(pool->groups, i);
        has_to_wait[group->observed] |= (group->home || group->displaced) && !is_over(tick, group);
        any_migrated |= has_migrated(group);
    }
    for (guint i = 0; i < pool->groups->len; i++) {
        Group *group = group_at(pool->groups, i);
        group->term.has_migrated |= any_migrated || has_migrated(group);
        if (group->home && is_over(tick, group) && !has_to_wait[group->observed]) {
            group->term.lapsed_usec = tick->now_usec;
            group->term.has_migrated = false;
            group_release(group, REASON_LOW_RISK);
        }
    }
}

bool terms_keep_free(const Tick *tick, const Group *group)
{
    return group->term.lapsed_usec > 0 && tick->now_usec < group->term.lapsed_usec + FORECAST_HORIZON_USEC;
}
