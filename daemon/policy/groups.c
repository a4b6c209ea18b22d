/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/policy/groups.h"

#include <math.h>

#include "daemon/policy/partners.h"

void group_free(gpointer pointer)
{
    Group *group = pointer;
    if (group->trials)
        g_free(group->trials->windows);
    g_free(group->trials);
    g_free(group->merged_profile);
    g_free(group);
}

/* Each threshold takes the value that leads to less holding, or to fewer moves. */
static void obey_too(Group *group, const Profile *other)
{
    Profile both = *group->profile;
    both.risk = MAX(both.risk, other->risk);
    both.min_busy = MAX(both.min_busy, other->min_busy);
    both.min_stay_usec = MAX(both.min_stay_usec, other->min_stay_usec);
    both.max_slowdown = MIN(both.max_slowdown, other->max_slowdown);
    both.max_wait_usec = MIN(both.max_wait_usec, other->max_wait_usec);
    both.max_lag_usec = MIN(both.max_lag_usec, other->max_lag_usec);
    both.lease_usec = MIN(both.lease_usec, other->lease_usec);
    group->merged_profile = group->merged_profile ?: g_new(Profile, 1);
    *group->merged_profile = both;
    group->profile = group->merged_profile;
}

static void add_member(Group *group, ThreadState *thread)
{
    if (!group->members) {
        group->profile = thread->profile;
        group->quota = thread->quota;
        group->demand = group->run = group->wait = group->wakes = group->risk = 0;
    } else if (thread->profile != group->profile) {
        obey_too(group, thread->profile);
    }
    thread->group = group;
    if (group->overflow_ends_usec == 0)
        thread->own_home = NULL;
    thread->next_member = group->members;
    group->members = thread;
    group->size++;
    group->demand += thread->demand;
    group->run += (double)thread->sample->run_ns / 1e9;
    group->wait += (double)thread->sample->wait_ns / 1e9;
    group->wakes += thread->talk.wakes_now;
    group->risk = 1 - (1 - group->risk) * (1 - thread->risk);
}

/* Where the group of the thread's cluster is noted; NULL if the thread is to have none. */
static Group **find_slot(const Tick *tick, ThreadState *thread)
{
    ThreadState *leader = tick->settings->policy == POLICY_IPC ? thread : partners_leader(thread);
    return thread->obstacle == REASON_NONE ? &leader->led[thread->profile->mode == MODE_OBSERVE] : NULL;
}

/* A cluster carries on the largest group that it may hold most of. Until members are added, `size` marks the claim. */
static void claim_group(const Tick *tick, ThreadState *thread)
{
    Group **slot = find_slot(tick, thread);
    Group *old = g_steal_pointer(&thread->group);
    if (!slot || !old || old->size != 0 || old->observed != (thread->profile->mode == MODE_OBSERVE) ||
        2 * (int)MAX(thread->talk.cluster_size, 1) <= old->last_size || (*slot && (*slot)->last_size >= old->last_size))
        return;
    old->size = -1;
    *slot = old;
}

/* Under a quota, its clients are never in its group, so it does not matter who wakes it. */
static bool serves(const Group *group)
{
    double sleeps = 0;
    double outside_wakes = 0;
    GROUP_FOREACH (member, group) {
        sleeps += average_value(&member->sleeps);
        outside_wakes += average_value(&member->outside_wakes);
    }
    bool is_driven = group->size == 1 || group->quota > 0 || outside_wakes >= SERVING_OUTSIDE_SHARE * sleeps;
    return is_driven && sleeps >= SERVING_SLEEPS_PER_SECOND && !group_is_lone_hog(group);
}

/* The kernel counts sleeps all the time, so a change of load shows at once although wake-ups are not sampled. */
static void complete_wakes(const Tick *tick, Group *group)
{
    double sleeps = 0;
    GROUP_FOREACH (member, group)
        sleeps += (double)advance(member->sample->preemptions, member->sample->switches);
    if (tick->snapshot->wakes_unsampled)
        group->wakes = sleeps * group->wakes_per_sleep;
    else
        group->wakes_per_sleep = group->wakes / MAX(sleeps, 1);
}

void groups_gather(const Tick *tick, GPtrArray *groups, const GPtrArray *members)
{
    for (guint i = 0; i < groups->len; i++) {
        Group *group = group_at(groups, i);
        group->last_size = group->size;
        group->size = 0;
        group->members = NULL;
        group->displaced = false;
    }
    for (guint i = 0; i < members->len; i++)
        claim_group(tick, members->pdata[i]);
    for (guint i = 0; i < members->len; i++) {
        ThreadState *thread = members->pdata[i];
        Group **slot = find_slot(tick, thread);
        if (slot && !*slot) {
            *slot = g_new(Group, 1);
            **slot = (Group){.observed = thread->profile->mode == MODE_OBSERVE, .level = HOME_DOMAIN};
            g_ptr_array_add(groups, *slot);
        }
        if (slot) {
            (*slot)->size = MAX((*slot)->size, 0);
            add_member(*slot, thread);
        }
    }
    float keep = tick_keep(tick, PHASE_MEMORY_SECONDS);
    for (guint i = groups->len; i-- > 0;) {
        Group *group = group_at(groups, i);
        if (!group->members) {
            g_ptr_array_remove_index_fast(groups, i);
            continue;
        }
        *find_slot(tick, group->members) = NULL;
        group->serves = serves(group);
        complete_wakes(tick, group);
        average_add(&group->recent_wakes, group->wakes / tick->seconds, keep);
        average_add(&group->recent_run, group->run / tick->seconds, keep);
    }
}

void group_sum_load(Group *group)
{
    Load load = {.threads = group->size};
    GROUP_FOREACH (member, group) {
        load.want += member->want;
        load.share += member->share;
        load.variance += member->want * (1 - member->want);
    }
    double limit = group_cpu_limit(group);
    if (limit < group->size) {
        load = (Load){MIN(load.want, limit), MIN(load.share, limit), .threads = ceil(limit)};
        load.variance = load.want * (1 - load.want / load.threads);
    }
    /* Squared, so that when a rotation pays depends much on the lag and little on how crowded the homes are. */
    double lags = group->lag / usec_to_seconds(group->profile->max_lag_usec);
    load.debt = load.share * lags * fabs(lags);
    group->load = load;
}

void group_hold(Tick *tick, Group *group, Home *home, Reason reason)
{
    if (!group->home && !group->displaced)
        group->busy_usec = tick->now_usec;
    group->home = home;
    group->reason = reason;
    group->placed_usec = tick->now_usec;
    tick->move_budget -= group->size;
}

void group_release(Group *group, Reason reason)
{
    group->home = NULL;
    group->level = HOME_DOMAIN;
    group->reason = reason;
    group->displaced = group->paused = false;
    group->lag = group_is_between_terms(group) ? group->lag : 0;
}
