/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The machine as cache domains, each made of cores. */
#pragma once

#include "base/json.h"
#include "base/snapshot.h"

typedef enum {
    LEVEL_AUTO,
    LEVEL_PACKAGE,
    LEVEL_NUMA,
    LEVEL_L3,
    LEVEL_L2,
    LEVEL_CORE,
    LEVEL_CUSTOM, /* drawn by the operator */
} Level;

/* By Level. */
extern const char *const level_names[];

typedef struct {
    Level level;
    CpuSet cpus;     /* those that may be used */
    GArray *domains; /* CpuSet: drawn by the operator; NULL to derive them all */
} TopologyOptions;

/* A core or a domain. */
typedef struct {
    CpuSet cpus;
    CpuPlace place; /* of its first CPU */
    /* All the caches that a domain's CPUs use, each counted whole even if it is shared; 0 if none is known. */
    uint64_t l2_bytes;
    uint64_t l3_bytes;
} Region;

/* Every usable CPU is in one core and one domain. Both are in the order of their first CPUs. */
typedef struct {
    Level level;
    CpuSet online;
    CpuSet usable;
    GArray *places;  /* CpuPlace, by CPU number; `core` and `domain` of a usable CPU index the arrays below */
    GArray *cores;   /* Region */
    GArray *domains; /* Region */
} Topology;

/* Of this machine if `input` is NULL; else of an hwloc XML file or synthetic description. */
Topology *topology_load(const char *input, const TopologyOptions *options, GError **error);
/* From places whose `core` and `domain` are any labels. Takes over the array. */
Topology *topology_from_places(Level level, GArray *places);
void topology_free(Topology *topology);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Topology, topology_free)

bool topology_equal(const Topology *left, const Topology *right);
/* {"level": "l3", "domains": [{"cpus": "0-3,8-11", ...}, ...]} */
json_object *topology_to_json(const Topology *topology);

/* An offline place for a CPU that the topology does not know. */
const CpuPlace *topology_place(const Topology *topology, int cpu);
