/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Taking, renewing and releasing leases. */
#include "daemon/lease/lease.h"

#include "base/cgroup.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "base/log.h"
#include "base/proc.h"
#include "daemon/lease/preference.h"
#include "daemon/lease/table.h"

LeaseTable *lease_table_open(const char *directory, GError **error)
{
    g_auto(JournalContent) content = {0};
    if (!journal_read(directory, &content, error))
        return NULL;
    if (content.damaged_lines > 0)
        log_warning("%u lines of the journal in %s are damaged; restoring the rest", content.damaged_lines, directory);
    LeaseTable *leases = g_new(LeaseTable, 1);
    *leases = (LeaseTable){
        .journal = journal_new(directory),
        .masks = g_steal_pointer(&content.masks),
        .leases = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .holds = g_ptr_array_new_with_free_func(g_free),
        .holds_by_tid = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
    };
    leases->hotplug = hotplug_restore_new(leases->masks);
    for (guint i = 0; i < content.holds->len; i++)
        holds_remember(leases, content.holds->pdata[i]);
    /* An append must not begin a new file while the old one's holds are still to be undone. */
    if (leases->holds->len > 0 && !journal_adopt(leases->journal, error))
        g_clear_pointer(&leases, lease_table_free);
    return leases;
}

void lease_table_free(LeaseTable *leases)
{
    journal_free(leases->journal);
    g_hash_table_unref(leases->leases);
    g_hash_table_unref(leases->holds_by_tid);
    g_ptr_array_unref(leases->holds);
    hotplug_restore_free(leases->hotplug);
    cpuset_pool_free(leases->masks);
    g_free(leases);
}

void lease_table_set_reaper(LeaseTable *leases, pid_t reaper)
{
    leases->reaper = reaper;
}

Lease *lease_table_find(const LeaseTable *leases, ThreadId thread)
{
    Lease *lease = g_hash_table_lookup(leases->leases, GINT_TO_POINTER(thread.tid));
    return lease && thread_id_equal(lease->thread, thread) ? lease : NULL;
}

static void drop_lease(LeaseTable *leases, ThreadId thread, uint64_t *counter)
{
    g_hash_table_remove(leases->leases, GINT_TO_POINTER(thread.tid));
    leases->counts.active = g_hash_table_size(leases->leases);
    (*counter)++;
}

void lease_release(LeaseTable *leases, ThreadId thread)
{
    Lease *lease = lease_table_find(leases, thread);
    if (!lease)
        return;
    g_autoptr(GError) error = NULL;
    UndoResult result = lease->hold ? holds_undo(leases, lease->hold, &error) : UNDO_NEEDLESS;
    if (result == UNDO_REFUSED)
        log_warning("%s", error->message);
    if (result == UNDO_DOUBTED)
        holds_await(leases, lease->hold);
    if (lease->kind == LEASE_SOFT && proc_is_alive(thread))
        preference_clear(thread.tid);
    drop_lease(leases, thread, &leases->counts.released);
}

void lease_release_seen(LeaseTable *leases, ThreadId thread)
{
    const Lease *lease = lease_table_find(leases, thread);
    Hold *hold = lease ? lease->hold : NULL;
    lease_release(leases, thread);
    if (hold)
        holds_await(leases, hold);
}

bool lease_verify(LeaseTable *leases, ThreadId thread)
{
    Lease *lease = lease_table_find(leases, thread);
    if (!lease || !lease->hold || hold_is_carried(thread.tid, lease->hold->mask))
        return lease != NULL;
    if (proc_is_alive(thread)) {
        holds_await(leases, lease->hold);
        drop_lease(leases, thread, &leases->counts.overridden);
    } else {
        lease_release(leases, thread);
    }
    return false;
}

/* Writing back the mask that we read would pin the thread to today's cpuset for good. Writing every CPU would undo
 * isolcpus and CPUAffinity=. So it is every CPU only for a thread that has its whole cpuset, and else its request. */
static const CpuSet *choose_release_mask(LeaseTable *leases, const LeaseRequest *request, const CpuSet *seen)
{
    CpuSet mask = *seen;
    g_auto(Cgroups) cgroups = {0};
    if (!cpuset_equal(&mask, request->original) || !cgroups_read(request->thread.tid, &cgroups))
        return NULL;
    CpuSet cpuset;
    cgroups_effective_cpus(&cgroups, &cpuset);
    if (cpuset_equal(&mask, &cpuset))
        cpuset_fill(&mask);
    else if (request->asked)
        mask = *request->asked;
    return cpuset_pool_intern(leases->masks, &mask);
}

static Hold *narrow(LeaseTable *leases, const LeaseRequest *request, const Hold *current, GError **error)
{
    ProcStat stat;
    CpuSet seen;
    if (!proc_read_affinity(request->thread.tid, &seen) ||
        (current && !hold_explains(request->thread.tid, current->mask, &seen)))
        return NULL;
    const CpuSet *release = current ? current->release : choose_release_mask(leases, request, &seen);
    if (!release || !proc_read_stat(request->thread.tid, &stat) || !thread_id_equal(stat.id, request->thread))
        return NULL;
    const CpuSet *mask = cpuset_pool_intern(leases->masks, request->home);
    const Hold *earlier = holds_find(leases, request->thread, mask);
    Hold planned = {
        .thread = request->thread,
        .pid = request->pid,
        .mask = mask,
        .release = release,
        .since_ticks = MIN(earlier ? earlier->since_ticks : HOLD_NO_CHILDREN, now_ticks()),
        .until_ticks = HOLD_OPEN,
        .session = stat.session,
        .cgroup_hash = hold_cgroup_hash(request->thread.tid),
        .stack_address = stat.stack_address,
        .reaper = leases->reaper,
    };
    if (!journal_append(leases->journal, &planned, error))
        return NULL;
    Hold *hold = holds_remember(leases, &planned);
    hotplug_restore_forget(leases->hotplug, request->thread.tid);
    if (hold_replace_mask(request->thread.tid, &seen, mask))
        return hold;
    /* The thread has gone, its cpuset has shrunk, it has just become a deadline thread, or its owner was quicker. */
    if (errno != ESRCH && errno != EINVAL && errno != EBUSY && errno != EAGAIN)
        fail_errno(error, "cannot set the mask of thread %d", request->thread.tid);
    holds_end(leases, hold);
    return NULL;
}

static bool prefer(LeaseTable *leases, const LeaseRequest *request, GError **error)
{
    if (!proc_is_alive(request->thread))
        return false;
    leases->has_soft = true;
    if (preference_set(request->thread.tid, request->home))
        return true;
    if (errno != ESRCH && errno != EINVAL)
        fail_errno(error, "cannot set the preferred CPUs of thread %d", request->thread.tid);
    return false;
}

void lease_follow_hotplug(LeaseTable *leases)
{
    hotplug_restore_apply(leases->hotplug);
}

void lease_renew(LeaseTable *leases)
{
    uint64_t now_usec = clock_now_usec();
    if (!leases->has_soft || now_usec < leases->renewed_usec + PREFERENCE_RENEWAL_MSEC * USEC_PER_MSEC)
        return;
    leases->renewed_usec = now_usec;
    leases->has_soft = false;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, leases->leases);
    for (gpointer value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        const Lease *lease = value;
        leases->has_soft |= lease->kind == LEASE_SOFT;
        /* It fails if the thread's mask has left the home, and the next tick then ends the lease. */
        if (lease->kind == LEASE_SOFT)
            preference_set(lease->thread.tid, lease->home);
    }
}

bool lease_take(LeaseTable *leases, const LeaseRequest *request, GError **error)
{
    Lease *lease = g_hash_table_lookup(leases->leases, GINT_TO_POINTER(request->thread.tid));
    if (lease && (!thread_id_equal(lease->thread, request->thread) || request->kind != lease->kind)) {
        lease_release(leases, lease->thread);
        lease = NULL;
    }
    if (lease && !lease_verify(leases, request->thread))
        return false;
    if (lease && cpuset_equal(lease->home, request->home))
        return true;

    Hold *previous = lease ? lease->hold : NULL;
    Hold *hold = request->kind == LEASE_HARD ? narrow(leases, request, previous, error) : NULL;
    if ((request->kind == LEASE_HARD && !hold) || (request->kind == LEASE_SOFT && !prefer(leases, request, error))) {
        leases->counts.refused++;
        return false;
    }
    if (previous)
        holds_end(leases, previous);
    Lease taken = {request->thread, cpuset_pool_intern(leases->masks, request->home), request->kind, hold};
    g_hash_table_insert(leases->leases, GINT_TO_POINTER(request->thread.tid), g_memdup2(&taken, sizeof taken));
    leases->counts.active = g_hash_table_size(leases->leases);
    (*(lease ? &leases->counts.moved : &leases->counts.taken))++;
    leases->counts.taken_on_paper += !lease && request->kind == LEASE_PAPER;
    return true;
}

bool lease_find(const LeaseTable *leases, ThreadId thread, LeaseView *view)
{
    const Lease *lease = lease_table_find(leases, thread);
    if (lease && view)
        *view = (LeaseView){.home = lease->home, .kind = lease->kind};
    return lease != NULL;
}

bool lease_find_narrowed(const LeaseTable *leases, pid_t tid, ThreadId *thread)
{
    const Lease *lease = g_hash_table_lookup(leases->leases, GINT_TO_POINTER(tid));
    if (!lease || lease->kind != LEASE_HARD)
        return false;
    *thread = lease->thread;
    return true;
}

GArray *lease_list(const LeaseTable *leases)
{
    GArray *threads = array_new(ThreadId);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, leases->leases);
    for (gpointer lease; g_hash_table_iter_next(&iterator, NULL, &lease);)
        g_array_append_val(threads, ((Lease *)lease)->thread);
    return threads;
}

bool lease_any_in_force(const LeaseTable *leases)
{
    return leases->has_soft || lease_may_be_inherited(leases);
}

const LeaseCounts *lease_counts(const LeaseTable *leases)
{
    return &leases->counts;
}
