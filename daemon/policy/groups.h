/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A group is the threads that are placed as one: those of a cluster that are in one pool, and may be held. A thread
 * without partners is a group too. It lasts as long as most of its members stay together. */
#pragma once

#include <math.h>

#include "daemon/policy/progress.h"
#include "daemon/policy/threads.h"

typedef struct Group Group;

typedef struct {
    TrialResult result;
    int repeats; /* of the same finding */
    uint64_t retry_usec;
    bool is_void; /* the guard has overruled it, under the load that it was for */
} PastTrial;

/* trials.c's. Only a group that has been tried has one. */
typedef struct {
    PastTrial past[2];  /* of a wider home, and of one CPU */
    uint64_t paid_usec; /* when the budget will have made up for its trials' time in the worse arm */
    PastTrial *vetoed;  /* until it is known whether the load has changed */
    Windows *windows;   /* while it is on trial */
} TrialHistory;

/* terms.c's. */
typedef struct {
    uint64_t ends_usec;
    uint64_t lapsed_usec; /* when the last one ended */
    bool has_migrated;    /* since then */
    int doublings;
} Term;

struct Group {
    /* Of this tick. */
    ThreadState *members;
    int size;
    int last_size;
    const Profile *profile; /* the strictest of its members' thresholds */
    Profile *merged_profile;
    bool observed;
    Load load;
    double demand;
    double run; /* seconds; as the next two, only of this tick */
    double wait;
    double wakes;
    double risk;      /* that any member migrates */
    double stranded;  /* the share of its time that it lost by waiting beside an idle CPU */
    double ipc_loss;  /* the share of its work that contention costs */
    double quota;     /* in CPUs, which its members share; or 0 */
    bool serves;      /* it answers requests that come when they will, so its progress may not depend on its speed */
    bool seeks_cache; /* a larger cache is worth a move, as a trial will judge that */
    const Home *service_domain; /* where most of its service runs, if all of that fits there; or NULL */
    Group *next_tenant;

    Average recent_wakes; /* a second */
    Average recent_run;
    double wakes_per_sleep; /* when wake-ups were last sampled */
    uint64_t changed_usec;  /* when its load last ceased to be one that a trial was for */

    Home *home;
    HomeLevel level;
    Reason reason;
    bool displaced; /* its members have leases, but it needs a new home */
    bool paused;    /* it is free for a window of its trial */
    Term term;
    uint64_t placed_usec;
    uint64_t busy_usec;
    uint64_t overflow_ends_usec; /* 0 if it has not overflowed since it last had a home */
    double lag;                  /* the seconds of its share that it is behind */

    double harm;
    int strikes;
    Reason blocked_reason;
    uint64_t blocked_until_usec;
    TrialHistory *trials;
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

static inline bool group_is_on_trial(const Group *group)
{
    return group->trials && group->trials->windows;
}

/* A lone CPU-bound thread is never tried, as free windows would bring its migrations back. */
static inline bool group_needs_trial(const Tick *tick, const Group *group)
{
    return tick->settings->trials && !group->observed && !group_is_lone_hog(group);
}

/* Whether its threads are meant to take turns on one CPU. It then needs no more, however many of them are waiting. */
static inline bool group_is_packed(const Group *group)
{
    return group->level == HOME_CPU && group->size > 1;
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

/* It may be held again at any moment, so what its leases have cost it must not be forgotten. */
static inline bool group_is_between_terms(const Group *group)
{
    return !group->home && group->term.lapsed_usec >= group->placed_usec &&
           (group->reason == REASON_LOW_RISK || group->reason == REASON_RATE_LIMITED);
}

static inline bool group_overflows(const Tick *tick, const Group *group)
{
    return !group->home && tick->now_usec < group->overflow_ends_usec;
}

void group_free(gpointer pointer);
/* Brings `groups` into line with the clusters of a pool's `members`, and sums what each group's members know. */
void groups_gather(const Tick *tick, GPtrArray *groups, const GPtrArray *members);
/* Call once its members have their shares. */
void group_sum_load(Group *group);
void group_hold(Tick *tick, Group *group, Home *home, Reason reason);
void group_release(Group *group, Reason reason);
