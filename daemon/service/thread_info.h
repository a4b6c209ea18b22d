/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Adds to each thread of a snapshot the facts that decide whether it may be held. They come from /proc, and are read
 * again only when a source's stamp says that they may have changed. */
#pragma once

#include "base/scope.h"
#include "daemon/lease/lease.h"
#include "daemon/settings/settings.h"

typedef struct ThreadInfo ThreadInfo;

typedef struct {
    ThreadId thread;
    bool has_other_cpuset; /* than the one for which its lease was decided */
} MaskChange;

/* Call after the restore: the masks that PID 1 and the scope's roots have now are the ones that count as original. */
ThreadInfo *thread_info_new(const Scope *scope, const char *runtime_directory);
void thread_info_free(ThreadInfo *info);

/* Has the cgroups and masks read again, and the rules matched again. */
void thread_info_invalidate(ThreadInfo *info);
/* The same, for new settings. */
void thread_info_forget_rules(ThreadInfo *info);
/* Until then, the threads of `claim` have TRAIT_CLAIMED. False if this only renews the claim that stands. */
bool thread_info_claim(ThreadInfo *info, const Scope *claim, uint64_t until_usec);
/* Whether some thread was left unexamined that a tick soon will know more of. */
bool thread_info_is_incomplete(const ThreadInfo *info);
/* Whether the rule has applied to an active thread since the settings were read. */
bool thread_info_rule_has_matched(const ThreadInfo *info, guint rule);
/* The mask that the thread inherited as its request, before its cpuset narrowed it; or NULL. */
const CpuSet *thread_info_asked_mask(const ThreadInfo *info, pid_t tid);
/* Reads what has become stale. Gives a MaskChange for each thread whose mask may not be what it was. */
const GArray *thread_info_update(ThreadInfo *info, const Snapshot *snapshot, const Settings *settings,
                                 const LeaseTable *leases);
/* Call once the leases have been checked against those changes. */
void thread_info_annotate(ThreadInfo *info, Snapshot *snapshot, const Settings *settings, const LeaseTable *leases);
