/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Tells the kinds of core apart: performance, efficiency, compact and low-power ones, but not favoured ones. */
#pragma once

#include <hwloc.h>

#include "base/cpuset.h"

typedef struct {
    int rank;    /* 0 for the fastest kind */
    float speed; /* 1 for the fastest kind */
} CoreKind;

/* A CoreKind for each CPU, by its number. `sysfs` is the machine's /sys, or NULL if hwloc's description is all that
 * there is. No CPU of `isolated` is interrupted. */
GArray *kinds_find(hwloc_topology_t machine, const char *sysfs, const CpuSet *isolated);
