/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the parts of the lease table share. */
#pragma once

#include "base/clock.h"
#include "daemon/lease/hotplug_restore.h"
#include "daemon/lease/journal.h"
#include "daemon/lease/lease.h"

/* While a CPU goes offline or a cpuset changes, a mask and the files that explain it disagree for a moment. */
#define SECOND_LOOK_USEC (50 * USEC_PER_MSEC)

typedef struct {
    ThreadId thread;
    const CpuSet *home;
    LeaseKind kind;
    Hold *hold; /* this and the rest are only for a hard one */
    const CpuSet *original;
    bool is_watched;
    bool is_queued; /* to be narrowed again */
} Lease;

struct LeaseTable {
    Journal *journal;
    CpuSetPool *masks;
    HotplugRestore *hotplug;
    GHashTable *leases;       /* tid -> Lease */
    GPtrArray *holds;         /* Hold: the open ones and those lately ended */
    GHashTable *holds_by_tid; /* tid -> GPtrArray of those */
    Probe *probe;             /* or NULL */
    GQueue lifted;            /* the tids of leases whose masks the releaser has given back */
    uint64_t narrowings_paid_usec;
    pid_t reaper;
    uint64_t maintained_ticks;
    uint64_t renewed_usec;
    bool has_soft; /* one has been taken since the last renewal, or was renewed then */
    bool journal_is_stale;
    bool has_unseen_children;
    LeaseCounts counts;
};

static inline uint64_t now_ticks(void)
{
    return clock_now_usec() / USEC_PER_TICK;
}

typedef enum {
    UNDO_DONE,
    UNDO_NEEDLESS, /* the thread has gone, or has another mask */
    UNDO_DOUBTED,  /* it seems to have another mask; the hold stays open for a second look */
    UNDO_REFUSED,  /* the hold stays open */
} UndoResult;

/* What has become of a lease's mask through the releaser. */
typedef enum {
    LIFTING_NONE,
    LIFTING_WHOLE,      /* the thread has its original mask, and the lease stands */
    LIFTING_OVERRIDDEN, /* it was given that back, and has had another set since, perhaps one just like ours */
} Lifting;

/* holds.c */
/* NULL if the tid has none. */
GPtrArray *holds_of(const LeaseTable *leases, pid_t tid);
Hold *holds_find(const LeaseTable *leases, ThreadId thread, const CpuSet *mask);
/* Keeps a copy. As in the journal, there is one hold for each thread and mask. */
Hold *holds_remember(LeaseTable *leases, const Hold *hold);
void holds_forget(LeaseTable *leases, guint index);
void holds_end(LeaseTable *leases, Hold *hold);
/* Keeps the hold open, as its thread no longer has the mask but may put it back. */
void holds_await(LeaseTable *leases, Hold *hold);

/* narrowing.c */
/* As hold_replace_mask(). With `is_watched`, errno can also be EINPROGRESS while the mask is being read, or ECANCELED.
 */
bool narrowing_write(const LeaseTable *leases, const Hold *hold, const CpuSet *seen, bool is_watched);
Lifting narrowing_find_lifting(const LeaseTable *leases, const Lease *lease);

/* undo.c */
UndoResult holds_undo(LeaseTable *leases, Hold *hold, GError **error);

/* lease.c */
Lease *lease_table_find(const LeaseTable *leases, ThreadId thread);
