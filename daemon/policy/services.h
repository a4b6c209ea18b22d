/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A service is what evidence is about: the groups of a pool that are made of the same programs, in the same cgroups,
 * such as a database's connections with their clients. Its name stays when they go, and when it restarts. */
#pragma once

#include "daemon/policy/evidence.h"
#include "daemon/policy/pool.h"

/* plans.c's. */
typedef struct {
    bool plans[PLAN_STOCK];
    bool is_judged;
    Plan presumed; /* the one that needs no proof; or PLAN_STOCK */
} Proposal;

/* judge.c's. */
typedef struct {
    Plan plan;
    double widenings;
    bool is_on_trial;
    bool is_paused; /* its groups keep their homes, but are free for a window */
    bool is_kept;   /* by its evidence */
    bool has_won;   /* and for more than its migrations */
    Reason reason;  /* for PLAN_STOCK; REASON_NONE where the plan has not had a pair */
} Assignment;

struct Service {
    ServiceKey key;
    Pool *pool;
    GPtrArray *groups; /* Group, of this tick */
    int threads;
    uint64_t migrations; /* of this tick */
    Profile profile;     /* the strictest of its groups' */
    const Home *domain;  /* where most of it runs, if all of it fits that cache; or NULL */
    Traffic traffic;
    Proposal proposal;
    Assignment assignment;
    struct Tracker *tracker; /* judge.c's, and freed with the service */
};

static inline Service *service_at(const Pool *pool, guint index)
{
    return pool->services->pdata[index];
}

/* Whether any of its groups has one. */
bool service_has_home(const Service *service);
/* Gives each group its service, and adds those to `all`. Call once the groups have their loads. */
void services_gather(const Tick *tick, Pool *pool, GPtrArray *all);
/* Hands the tick's requests to the services and the pools that answered them. Call once all are gathered. */
void services_add_requests(const Tick *tick, const ThreadTable *table);
