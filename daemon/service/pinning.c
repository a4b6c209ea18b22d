/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/pinning.h"

#include "base/cleanup.h"
#include "base/error.h"
#include "base/log.h"
#include "base/proc.h"

/* A thread that is born during a pass has its parent's old mask. */
#define MAX_PASSES 10

typedef struct {
    guint taken;
    guint fitting; /* threads that may use some of the CPUs */
} Pass;

static bool pin_process(Balancer *balancer, pid_t pid, const CpuSet *cpus, Pass *pass, GError **error)
{
    g_autoptr(GArray) tids = proc_list_threads(pid);
    ARRAY_FOREACH (pid_t, tid, tids) {
        ProcStat stat;
        CpuSet original;
        if (!proc_read_stat(*tid, &stat) || !proc_read_affinity(*tid, &original) || !cpuset_overlaps(&original, cpus))
            continue;
        CpuSet home = original;
        cpuset_intersect(&home, cpus);
        pass->fitting++;
        if (!cpuset_equal(&home, &original))
            pass->taken +=
                lease_take(balancer->leases, &(LeaseRequest){stat.id, pid, &home, &original, LEASE_HARD}, error);
        if (*error)
            return false;
    }
    return true;
}

bool pinning_begin(Balancer *balancer, const CpuSet *cpus, GError **error)
{
    if (scope_is_system(&balancer->scope))
        return fail(error, "a whole machine cannot be pinned: give --pid, --unit or --cgroup");
    if (balancer->is_pinned)
        return true;
    balancer->is_pinned = true;
    Pass pass = {.taken = 1};
    for (int count = 0; pass.taken > 0 && count < MAX_PASSES; count++) {
        pass = (Pass){0};
        g_autoptr(GArray) pids = scope_list_processes(&balancer->scope);
        ARRAY_FOREACH (pid_t, pid, pids)
            if (*pid != getpid() && !pin_process(balancer, *pid, cpus, &pass, error))
                return false;
    }
    return pass.fitting > 0 || fail(error, "no thread in the scope may use any of the CPUs of --static");
}

void pinning_end(Balancer *balancer)
{
    g_autoptr(GError) error = NULL;
    if (balancer->is_pinned && !lease_restore(balancer->leases, &error))
        log_warning("%s", error->message);
    balancer->is_pinned = false;
}
