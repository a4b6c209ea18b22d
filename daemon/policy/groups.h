/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A group is the threads that are placed as one: those of a cluster that are in one pool, and may be held. A thread
 * without partners is a group too. It lasts as long as most of its members stay together. */
#pragma once

#include <math.h>

#include "daemon/policy/threads.h"

/* The most that a wake-up of an idle CPU costs, as on a virtual machine. Only the judge finds the truth. */
#define IDLE_WAKE_SECONDS 50e-6

typedef struct Group Group;
typedef struct Service Service;

/* services.c's. */
typedef struct {
    GRefString *name; /* interned */
    uint32_t cgroup_hash;
    bool is_observed;
    bool is_cpu_bound;
} ServiceKey;

/* plans.c's. */
typedef struct {
    Reason obstacle; /* to any home */
    Reason motive;   /* for one */
    Reason misfit;   /* why the last search found none */
    uint64_t risk_until_usec;
    uint64_t wanted_usec; /* when it last had a motive */
    int doublings;
} Prospect;

/* guard.c's. */
typedef struct {
    double harm;
    int strikes;
    Reason reason;
    uint64_t until_usec;
} Veto;

struct Group {
    /* Of this tick. */
    ThreadState *members;
    int size;
    int last_size;
    const Profile *profile; /* the strictest of its members' thresholds */
    Profile *merged_profile;
    bool observed;
    Load load;
    double demand, want;
    double usage;     /* the CPUs that it has lately kept busy */
    double run, wait; /* in seconds */
    double sleeps;    /* a second */
    double risk;      /* that any member migrates */
    double ipc_loss;  /* the share of its work that contention costs */
    double quota;     /* in CPUs, which its members share; or 0 */
    Service *service;
    Group *next_tenant;

    Home *home;
    HomeLevel level;
    int width;        /* the CPUs of its home, where that is made of single ones; or 0 */
    bool is_anchored; /* its plan says where its home is */
    Reason reason;
    bool paused; /* it is free for a window */
    uint64_t placed_usec;
    uint64_t busy_usec;
    double lag; /* the seconds of its share that it is behind */

    ServiceKey key;
    Prospect prospect;
    Veto veto;
};

#define GROUP_FOREACH(member, group) \
    for (ThreadState * (member) = (group)->members; (member); (member) = (member)->next_member)

static inline Group *group_at(const GPtrArray *groups, guint index)
{
    return groups->pdata[index];
}

static inline bool group_is_lone_hog(const Group *group)
{
    return group->size == 1 && group->members->cpu_bound;
}

/* Whether its threads are meant to take turns on one CPU. It then needs no more, however many of them are waiting. */
static inline bool group_is_packed(const Group *group)
{
    return group->level == HOME_CPU && (group->size > 1 || group->is_anchored);
}

/* The CPUs of its home, if it is under a quota. On no more than the quota it cannot be throttled. */
static inline int group_quota_width(const Group *group)
{
    return (int)ceil(group->quota);
}

/* The most CPU time that it can use. */
static inline double group_cpu_limit(const Group *group)
{
    return MIN(group_is_packed(group) ? 1 : INFINITY, group->quota > 0 ? group->quota : INFINITY);
}

/* What it may lose by waking idle CPUs, and win back on fewer. More than half would be a wild guess. */
static inline double group_wake_loss(const Group *group)
{
    return group->size > 1 ? MIN(group->sleeps * IDLE_WAKE_SECONDS, group->load.share / 2) : 0;
}

void group_free(gpointer pointer);
/* Brings `groups` into line with the clusters of a pool's `members`, and sums what each group's members know. */
void groups_gather(const Tick *tick, GPtrArray *groups, const GPtrArray *members);
/* Call once its members have their shares. */
void group_sum_load(Group *group);
void group_hold(Tick *tick, Group *group, Home *home, Reason reason);
void group_release(Group *group, Reason reason);
