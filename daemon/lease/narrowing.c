/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Writes a narrow mask in step with the watch on its reads, and tells what the releaser has done since. */
#include "base/proc.h"
#include "daemon/lease/table.h"

bool narrowing_write(const LeaseTable *leases, const Hold *hold, const CpuSet *seen, bool is_watched)
{
    pid_t tid = hold->thread.tid;
    if (!is_watched)
        return hold_replace_mask(tid, seen, hold->mask);
    Narrowing narrowing = probe_begin_narrowing(leases->probe, tid, hold->mask, hold->release);
    if (narrowing != NARROWING_BEGUN) {
        errno = narrowing == NARROWING_BUSY ? EINPROGRESS : ECANCELED;
        return false;
    }
    bool was_written = hold_replace_mask(tid, seen, hold->mask);
    int cause = errno;
    probe_end_narrowing(leases->probe, tid, was_written);
    errno = cause;
    return was_written;
}

Lifting narrowing_find_lifting(const LeaseTable *leases, const Lease *lease)
{
    CpuSet seen;
    if (!lease->is_watched)
        return LIFTING_NONE;
    /* A release can come at any moment, so we ask both before and after we look. */
    bool had_been_released = probe_mask_release(leases->probe, lease->thread.tid) == MASK_RELEASED;
    if (!proc_read_affinity(lease->thread.tid, &seen))
        return LIFTING_NONE;
    if (!cpuset_equal(&seen, lease->original))
        return had_been_released ? LIFTING_OVERRIDDEN : LIFTING_NONE;
    return probe_mask_release(leases->probe, lease->thread.tid) != MASK_NOT_RELEASED ? LIFTING_WHOLE : LIFTING_NONE;
}
