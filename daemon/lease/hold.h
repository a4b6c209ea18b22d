/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A hold: one mask that we gave one thread, with all that is needed to undo it. */
#pragma once

#include "base/cpuset.h"
#include "base/thread.h"

#define HOLD_OPEN UINT64_MAX

typedef struct {
    ThreadId thread;
    pid_t pid;
    const CpuSet *mask;
    const CpuSet *release; /* what to write back; every CPU if the thread had its whole cpuset */
    /* A thread born in this time may have inherited the mask. */
    uint64_t since_ticks;
    uint64_t until_ticks; /* HOLD_OPEN while the thread itself may carry it */
    /* These tell its heirs when their parents have gone. */
    pid_t session;
    uint32_t cgroup_hash;
    uint64_t stack_address;
    pid_t reaper; /* the subreaper above it, if one is known */

    uint64_t doubted_usec; /* when the thread was first seen with another mask; not journalled */
} Hold;

/* A thread's mask under a request, by the rule of Linux 6.2 and later: the request within the cpuset, or the whole
 * cpuset if the two do not meet. */
void hold_effective_mask(const CpuSet *requested, const CpuSet *cpuset, CpuSet *effective);

/* Whether the thread's mask is the one that asking for `requested` gives it now. */
bool hold_is_carried(pid_t tid, const CpuSet *requested);

/* Writes the release mask. A thread that has gone counts as released. */
bool hold_undo(const Hold *hold, pid_t tid, GError **error);

/* sched_setaffinity(), with errno set on failure. */
bool hold_set_mask(pid_t tid, const CpuSet *mask);

/* Equal for threads that are in the same cgroups; 0 if the thread has gone. */
uint32_t hold_cgroup_hash(pid_t tid);
