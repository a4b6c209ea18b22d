/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A hold: one mask that we gave one thread, with all that is needed to undo it. */
#pragma once

#include "base/cpuset.h"
#include "base/thread.h"

#define HOLD_OPEN UINT64_MAX
/* As `since_ticks`: no thread can have inherited the mask. */
#define HOLD_NO_CHILDREN ((uint64_t)INT64_MAX)

typedef struct {
    ThreadId thread;
    pid_t pid;
    const CpuSet *mask;
    const CpuSet *release; /* what to write back; every CPU if the thread had its whole cpuset */
    /* A thread born in this time may have inherited the mask. */
    uint64_t since_ticks;
    uint64_t until_ticks; /* HOLD_OPEN while the thread itself may carry it */
    /* These tell its children when their parents have gone. */
    pid_t session;
    uint32_t cgroup_hash;
    uint64_t stack_address;
    pid_t reaper; /* the subreaper above it, if one is known */

    /* These are not journalled. */
    uint64_t doubted_usec; /* when the thread was first seen with another mask */
    /* Its program may have saved our mask, to put it back later. The hold then stays open until that happens, or the
     * thread exits. This is when the thread was last seen without the mask; 0 for any other hold. */
    uint64_t awaited_ticks;
} Hold;

/* A thread's mask under a request, by the rule of Linux 6.2 and later: the request within the cpuset, or the whole
 * cpuset if the two do not meet. */
void hold_effective_mask(const CpuSet *requested, const CpuSet *cpuset, CpuSet *effective);

/* Whether the thread's mask is the one that asking for `requested` gives it now. */
bool hold_is_carried(pid_t tid, const CpuSet *requested);
/* The same, for a mask that has been read from it. */
bool hold_explains(pid_t tid, const CpuSet *requested, const CpuSet *current);

/* Sets the mask unless it is no longer `seen`, in which case errno is EAGAIN. The kernel cannot compare and set at one
 * stroke, so an owner's mask can still be lost between the two syscalls; nothing else is done between them. */
bool hold_replace_mask(pid_t tid, const CpuSet *seen, const CpuSet *mask);

/* Writes the release mask over `seen`. A thread that has gone counts as released. Leaves errno as above. */
bool hold_undo(const Hold *hold, const CpuSet *seen, GError **error);

/* sched_setaffinity(), with errno set on failure. */
bool hold_set_mask(pid_t tid, const CpuSet *mask);

/* Equal for threads that are in the same cgroups; 0 if the thread has gone. */
uint32_t hold_cgroup_hash(pid_t tid);
