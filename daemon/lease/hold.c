/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/lease/hold.h"

#include <errno.h>
#include <sched.h>

#include "base/cgroup.h"
#include "base/error.h"
#include "base/proc.h"

void hold_effective_mask(const CpuSet *requested, const CpuSet *cpuset, CpuSet *effective)
{
    *effective = *cpuset;
    if (cpuset_overlaps(requested, cpuset))
        cpuset_intersect(effective, requested);
}

bool hold_is_carried(pid_t tid, const CpuSet *requested)
{
    CpuSet current;
    return proc_read_affinity(tid, &current) && hold_explains(tid, requested, &current);
}

bool hold_explains(pid_t tid, const CpuSet *requested, const CpuSet *current)
{
    /* A sleeper keeps a mask whose CPUs are all offline, which reads as empty. */
    if (cpuset_equal(current, requested) || cpuset_is_empty(current))
        return true;
    g_auto(Cgroups) cgroups = {0};
    if (!cgroups_read(tid, &cgroups))
        return false;
    CpuSet cpuset;
    CpuSet expected;
    cgroups_effective_cpus(&cgroups, &cpuset);
    hold_effective_mask(requested, &cpuset, &expected);
    return cpuset_equal(current, &expected);
}

bool hold_set_mask(pid_t tid, const CpuSet *mask)
{
    return sched_setaffinity(tid, sizeof *mask, (const cpu_set_t *)mask) == 0;
}

bool hold_replace_mask(pid_t tid, const CpuSet *seen, const CpuSet *mask)
{
    CpuSet current;
    if (!proc_read_affinity(tid, &current))
        return false;
    errno = EAGAIN;
    return cpuset_equal(&current, seen) && hold_set_mask(tid, mask);
}

bool hold_undo(const Hold *hold, const CpuSet *seen, GError **error)
{
    pid_t tid = hold->thread.tid;
    if (hold_replace_mask(tid, seen, hold->release) || errno == ESRCH)
        return true;
    /* The cpuset has left the original mask altogether. Without us the thread would now have all of that cpuset. */
    CpuSet all;
    cpuset_fill(&all);
    if (errno == EINVAL && hold_replace_mask(tid, seen, &all))
        return true;
    return fail_errno(error, "cannot restore the mask of thread %d", tid);
}

uint32_t hold_cgroup_hash(pid_t tid)
{
    g_autofree char *text = cgroups_read_text(tid);
    return text ? g_str_hash(text) : 0;
}
