/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/policy/groups.h"

#include "daemon/policy/partners.h"

void group_free(gpointer pointer)
{
    Group *group = pointer;
    g_clear_pointer(&group->key.name, g_ref_string_release);
    g_free(group->merged_profile);
    g_free(group);
}

static void add_member(Group *group, ThreadState *thread)
{
    if (!group->members) {
        group->profile = thread->profile;
        group->quota = thread->quota;
        group->demand = group->want = group->usage = group->run = group->wait = group->sleeps = group->risk = 0;
    } else if (thread->profile != group->profile) {
        group->merged_profile = group->merged_profile ?: g_new(Profile, 1);
        *group->merged_profile = profile_strictest(group->profile, thread->profile);
        group->profile = group->merged_profile;
    }
    thread->group = group;
    thread->next_member = group->members;
    group->members = thread;
    group->size++;
    group->demand += thread->demand;
    group->run += (double)thread->sample->run_ns / 1e9;
    group->wait += (double)thread->sample->wait_ns / 1e9;
    group->want += thread->want;
    group->usage += average_value(&thread->run);
    group->sleeps += average_value(&thread->sleeps);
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

void groups_gather(const Tick *tick, GPtrArray *groups, const GPtrArray *members)
{
    POINTERS_FOREACH (Group, group, groups) {
        group->last_size = group->size;
        group->size = 0;
        group->members = NULL;
    }
    for (guint i = 0; i < members->len; i++)
        claim_group(tick, members->pdata[i]);
    POINTERS_FOREACH (ThreadState, thread, members) {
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
    for (guint i = groups->len; i-- > 0;) {
        if (group_at(groups, i)->members)
            *find_slot(tick, group_at(groups, i)->members) = NULL;
        else
            g_ptr_array_remove_index_fast(groups, i);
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
    group->home = home;
    group->reason = reason;
    group->placed_usec = tick->now_usec;
    tick->move_budget -= group->size;
}

void group_release(Group *group, Reason reason)
{
    group->home = NULL;
    group->level = HOME_DOMAIN;
    group->width = 0;
    group->reason = reason;
    group->paused = false;
    /* It may be held again at any moment, so what its leases have cost it must not be forgotten. */
    group->lag = reason == REASON_LOW_RISK || reason == REASON_RATE_LIMITED ? group->lag : 0;
}
