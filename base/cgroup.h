/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A thread's cgroups, in the v1 trees and the v2 tree alike. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/cpuset.h"

/* Paths as cgroups_read_text() spells them. */
typedef struct {
    char *unified; /* in the v2 tree, else in systemd's v1 tree; "/" if there is neither */
    char *cpuset;  /* in a v1 tree, or NULL */
    char *cpu;     /* in a v1 tree, or NULL */
} Cgroups;

/* Of the CPU quotas, on a cgroup or above it, that have ever throttled it: the smallest. All zero if there is none. */
typedef struct {
    float cpus;
    uint32_t period_usec;
    uint32_t id; /* equal for the threads that share it */
} Quota;

/* /proc/TID/cgroup, or NULL. Inside a cgroup namespace that has the whole v2 tree mounted, as a DaemonSet's container
 * does, the path in that tree is spelt as it is outside. */
char *cgroups_read_text(pid_t tid);
void cgroups_parse(const char *text, Cgroups *cgroups);
bool cgroups_read(pid_t tid, Cgroups *cgroups);
void cgroups_clear(Cgroups *cgroups);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Cgroups, cgroups_clear)

/* False for cgroups whose cpuset and quota cannot be read: those outside what is mounted, or nested absurdly deep.
 * The two functions below take them to have neither. */
bool cgroups_are_in_reach(const Cgroups *cgroups);
/* The online CPUs that the cpuset grants; all online CPUs where there are no cpusets. */
void cgroups_effective_cpus(const Cgroups *cgroups, CpuSet *cpus);
/* How often a CPU quota, here or above, has throttled these threads. */
uint64_t cgroups_read_throttling(const Cgroups *cgroups, Quota *quota);

/* Whether it ends as the name of a systemd unit that can have a cgroup does. */
bool cgroup_is_unit_name(const char *name);
/* Every unit in a path, slices too, the outermost first. */
char **cgroup_list_units(const char *path);
/* As sd_pid_get_unit() gives it: the unit just below the slices; or NULL. */
char *cgroup_unit(const char *path);
bool cgroup_contains(const char *ancestor, const char *path);
/* Finds a cgroup of the v2 tree by its path or its directory. Its id is the one that the kernel knows it by. */
bool cgroup_resolve(const char *given, char **path, uint64_t *id, GError **error);
