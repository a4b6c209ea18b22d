/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A pool is the threads that have the same original mask, and so compete for the same CPUs. */
#pragma once

#include "daemon/policy/groups.h"
#include "daemon/policy/traffic.h"

typedef struct Pool {
    const CpuSet *allowed;
    GArray *cpus; /* int: allowed and online, usable or not */
    Homes homes;
    GPtrArray *members;  /* ThreadState, of this tick */
    GPtrArray *groups;   /* Group */
    GPtrArray *services; /* Service */
    uint64_t used_usec;

    /* From shares.c. */
    Average foreign; /* run time that is neither its members' nor the bystanders' */
    Average stolen;
    Bystanders bystanders;
    double bystander_share;
    double run; /* the seconds of this tick that its members and the bystanders ran */
    double capacity;
    double want;
    double hog_share;  /* of a thread of nice 0 that never sleeps */
    double core_scale; /* CPU time that a core is expected to give: 1 until SMT siblings are needed */
    bool saturated;

    Traffic traffic; /* services.c's */

    double starvation;      /* the guard's */
    guint search_cursor[2]; /* among the held groups, and among the observed ones */
} Pool;

/* A server's latency then rests on the kernel's moving others out of its way. */
static inline bool pool_has_queued_server(const Pool *pool)
{
    return pool->saturated && traffic_is_served(&pool->traffic);
}

Pool *pool_new(const Topology *topology, const CpuSet *allowed);
void pool_free(Pool *pool);
/* The search makes a span for each one that it considers. Call between ticks, when every lease is on a group's home. */
void pool_drop_unused_spans(Pool *pool);
