/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A thread's cgroups, in the v1 trees and the v2 tree alike. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/cpuset.h"

/* Paths as /proc/TID/cgroup spells them. */
typedef struct {
    char *unified; /* in the v2 tree, else in systemd's v1 tree; "/" if there is neither */
    char *cpuset;  /* in a v1 tree, or NULL */
    char *cpu;     /* in a v1 tree, or NULL */
} Cgroups;

void cgroups_parse(const char *text, Cgroups *cgroups);
bool cgroups_read(pid_t tid, Cgroups *cgroups);
void cgroups_clear(Cgroups *cgroups);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Cgroups, cgroups_clear)

/* The online CPUs that the cpuset grants; all online CPUs where there are no cpusets. */
void cgroups_effective_cpus(const Cgroups *cgroups, CpuSet *cpus);
/* How often a CPU quota, here or above, has throttled these threads. */
uint64_t cgroups_throttle_count(const Cgroups *cgroups);

/* The innermost service or scope in a path, or NULL. */
char *cgroup_unit(const char *path);
bool cgroup_contains(const char *ancestor, const char *path);
/* Finds a cgroup of the v2 tree by its path or its directory. Its id is the one that the kernel knows it by. */
bool cgroup_resolve(const char *given, char **path, uint64_t *id, GError **error);
