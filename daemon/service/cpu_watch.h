/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Follows which CPUs may be homes, as they are plugged in and out, and as the kubelet gives them away. */
#pragma once

#include "daemon/lease/lease.h"
#include "daemon/service/setup.h"

typedef struct {
    CpuSet online; /* as /sys said when the topology was loaded */
    uint64_t read_usec;
    char *kubelet_failure; /* why its state cannot be read; or NULL */
} CpuWatch;

CpuWatch cpu_watch_start(void);
void cpu_watch_clear(CpuWatch *watch);
/* Tells the leases if the online CPUs have changed, and returns whether they have. */
bool cpu_watch_follow_hotplug(CpuWatch *watch, LeaseTable *leases);
/* Looks once a second, and keeps the setup's exclusive CPUs up to date. Gives the topology that is to replace the
 * setup's, or NULL if that still holds. */
Topology *cpu_watch_follow(CpuWatch *watch, Setup *setup, LeaseTable *leases, uint64_t now_usec);
