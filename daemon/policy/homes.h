/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The places that a pool's groups can be held in: the topology as seen through one original mask. */
#pragma once

#include "base/average.h"
#include "topology/topology.h"

typedef struct Home Home;

typedef enum {
    HOME_CPU,
    HOME_CORE,
    HOME_DOMAIN, /* or several, or some number of CPUs */
    HOME_LEVELS,
} HomeLevel;

/* In CPUs. */
typedef struct {
    double want;     /* what it would run if it never waited */
    double share;    /* what it would run if the pool were shared perfectly */
    double debt;     /* share, weighed by how far it has fallen behind */
    double variance; /* of the number of runnable threads */
    double threads;
} Load;

/* What cost.c makes of the load in a home, that of the smaller homes inside it included. */
typedef struct {
    Load load;
    double served;
    double doubled; /* the part of that which runs beside a busy SMT sibling */
    double doubled_inside;
    double cost;
} Standing;

/* CPUs, cores and domains form trees. Where two levels have the same CPUs, they are one home. */
struct Home {
    CpuSet *cpus;
    GArray *cpu_list; /* int */
    int size;
    int cores;
    CpuPlace place;
    Home *parent;
    Home *domain;
    GPtrArray *parts; /* Home: itself, or the domains or CPUs that it spans, the fastest first */

    Average foreign; /* of a CPU: time that is stolen, or goes to threads that we can only plan around */
    double foreign_now;
    uint64_t idle_for_usec; /* the longest that any of its CPUs has been idle now */
    Standing standing;
    struct Group *tenants;
    Load arriving;  /* scratch */
    bool is_in_use; /* scratch */
    bool contended; /* a group's IPC has fallen in this domain */

    /* The guard's, as of `guarded_tick` and `watched_tick`. */
    uint64_t guarded_tick;
    double stranded;
    uint64_t watched_tick;
    uint64_t max_wait_usec;
};

typedef struct {
    GPtrArray *tree;                /* Home, each before those inside it */
    GPtrArray *levels[HOME_LEVELS]; /* Home */
    GPtrArray *spans;               /* Home */
    Home **of_cpu;
    guint cpu_limit;
} Homes;

void homes_init(Homes *homes, const Topology *topology, const CpuSet *allowed);
void homes_clear(Homes *homes);
/* The home at that level around a CPU; NULL for a CPU that homes may not use. */
Home *homes_around(const Homes *homes, int cpu, HomeLevel level);
/* The home made of these domains, or of these CPUs. */
Home *homes_span(Homes *homes, const GPtrArray *parts);
/* 0 within a domain, and more with each boundary crossed; -1 if a move between them is not allowed. */
int home_distance(const Home *from, const Home *to, bool cross_numa);

static inline Home *home_at(const GPtrArray *homes, guint index)
{
    return homes->pdata[index];
}
