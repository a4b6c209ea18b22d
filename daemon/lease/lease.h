/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The one module that changes the system. It owns the journal, observe mode and restore. */
#pragma once

#include "kpatch/masks.h"

typedef struct LeaseTable LeaseTable;

typedef enum {
    LEASE_HARD,  /* an affinity mask */
    LEASE_SOFT,  /* a preference, which needs our kernel patch and no journal */
    LEASE_PAPER, /* recorded, and nothing is changed */
} LeaseKind;

typedef struct {
    ThreadId thread;
    pid_t pid;
    const CpuSet *home;
    const CpuSet *original; /* the mask that the decision assumed; any other means that its owner has set one */
    LeaseKind kind;
    const CpuSet *asked; /* what the thread inherited as its request, of which its cpuset leaves `original`; or NULL */
    bool is_watched;     /* reads of a hard lease's mask are to wait, which needs a probe with a releaser */
} LeaseRequest;

typedef struct {
    const CpuSet *home;
    LeaseKind kind;
} LeaseView;

typedef struct {
    uint64_t taken;
    uint64_t taken_on_paper; /* of those */
    uint64_t moved;
    uint64_t released;
    uint64_t overridden; /* ended because the owner set another mask */
    uint64_t refused;    /* by the kernel, or for want of a journal */
    uint64_t children_repaired;
    uint64_t active;
} LeaseCounts;

/* Takes over what the journal in `directory` holds, for lease_restore() to undo. The caller has locked it. */
LeaseTable *lease_table_open(const char *directory, GError **error);
/* Releases nothing. */
void lease_table_free(LeaseTable *leases);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LeaseTable, lease_table_free)

/* Names the subreaper that adopts the orphans of every thread to be held, so that they can be told from others. */
void lease_table_set_reaper(LeaseTable *leases, pid_t reaper);

/* NULL for none. Nothing may be held meanwhile. */
void lease_table_set_probe(LeaseTable *leases, Probe *probe);

/* Narrows the thread to its home, or moves it there. The journal entry is written first, so a crash can be undone.
 * On failure the thread's mask is unchanged, and `error` is set only if the cause is not routine. errno is then
 * EINPROGRESS if the mask was just being read. */
bool lease_take(LeaseTable *leases, const LeaseRequest *request, GError **error);
/* Gives the mask back if it is still ours. If the kernel refuses, lease_maintain() tries again. */
void lease_release(LeaseTable *leases, ThreadId thread);
/* Call when the releaser has given a mask back. */
void lease_note_release(LeaseTable *leases, pid_t tid);
/* Narrows those threads again whose reads are over, one in each `gap_usec` on average. Says whether some are left. */
bool lease_narrow_again(LeaseTable *leases, uint64_t gap_usec);
/* Call when a thread's mask may have changed. Its lease ends if its owner has set another mask; and if its program has
 * put back a mask of ours, that is undone. */
void lease_check_mask(LeaseTable *leases, ThreadId thread);
/* Ends the lease if the thread no longer carries our mask. Says whether it stands. */
bool lease_verify(LeaseTable *leases, ThreadId thread);
/* Call when the online CPUs have changed: gives released threads those that were offline at the release. */
void lease_follow_hotplug(LeaseTable *leases);
/* Keeps the soft leases from lapsing. Those of threads that have gone must have been released. */
void lease_renew(LeaseTable *leases);
bool lease_find(const LeaseTable *leases, ThreadId thread, LeaseView *view);
/* A GArray of ThreadId. */
GArray *lease_list(const LeaseTable *leases);

/* Whether any lease needs the watch on reads. */
bool lease_any_watched(const LeaseTable *leases);
/* Whether any thread is really held, or has only just been let go from a mask. */
bool lease_any_in_force(const LeaseTable *leases);
/* Whether a thread born now could inherit a mask of ours. */
bool lease_may_be_inherited(const LeaseTable *leases);
/* Gives the child the original mask if it inherited ours. */
void lease_repair_child(LeaseTable *leases, const Birth *birth);
/* Repairs children all over /proc until a pass finds none. For when births went unseen. */
void lease_repair_all(LeaseTable *leases);
/* Forgets old holds and shortens the journal. Every birth so far must have been passed to a repair. */
void lease_maintain(LeaseTable *leases);

/* Must pass every birth so far to lease_repair_child(). */
typedef void BirthDrain(void *context);
/* For after the last release: repairs every child, those whose births are still under way too. It finds them with
 * `drain`, or in /proc if that is NULL. */
void lease_settle_children(LeaseTable *leases, BirthDrain *drain, void *context);
/* Removes the journal, once everything is released and repaired. On failure the journal keeps what is left. */
bool lease_finish(LeaseTable *leases, GError **error);
/* Releases everything, repairs all children, and finishes. */
bool lease_restore(LeaseTable *leases, GError **error);

const LeaseCounts *lease_counts(const LeaseTable *leases);
