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

/* So many of a second's narrowings may come at once. */
#define BURST_USEC (250 * USEC_PER_MSEC)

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
    g_queue_clear(&leases->lifted);
    hotplug_restore_free(leases->hotplug);
    cpuset_pool_free(leases->masks);
    g_free(leases);
}

void lease_table_set_reaper(LeaseTable *leases, pid_t reaper)
{
    leases->reaper = reaper;
}

void lease_table_set_probe(LeaseTable *leases, Probe *probe)
{
    leases->probe = probe;
}

Lease *lease_table_find(const LeaseTable *leases, ThreadId thread)
{
    Lease *lease = g_hash_table_lookup(leases->leases, GINT_TO_POINTER(thread.tid));
    return lease && thread_id_equal(lease->thread, thread) ? lease : NULL;
}

static void drop_lease(LeaseTable *leases, ThreadId thread, uint64_t *counter)
{
    if (leases->probe)
        probe_mark_held(leases->probe, thread.tid, false);
    g_hash_table_remove(leases->leases, GINT_TO_POINTER(thread.tid));
    leases->counts.active = g_hash_table_size(leases->leases);
    (*counter)++;
}

static void undo_hold(LeaseTable *leases, const Lease *lease)
{
    g_autoptr(GError) error = NULL;
    if (lease->is_watched)
        probe_mark_ending(leases->probe, lease->thread.tid);
    Lifting lifting = narrowing_find_lifting(leases, lease);
    UndoResult result = lifting == LIFTING_NONE ? holds_undo(leases, lease->hold, &error) : UNDO_DOUBTED;
    if (result == UNDO_REFUSED)
        log_warning("%s", error->message);
    if (result != UNDO_DOUBTED)
        return;
    lifting = lifting ?: narrowing_find_lifting(leases, lease);
    if (lifting == LIFTING_WHOLE)
        hotplug_restore_note(leases->hotplug, lease->thread, lease->hold->release);
    (lifting == LIFTING_NONE ? holds_await : holds_end)(leases, lease->hold);
}

void lease_release(LeaseTable *leases, ThreadId thread)
{
    const Lease *lease = lease_table_find(leases, thread);
    if (!lease)
        return;
    if (lease->hold)
        undo_hold(leases, lease);
    if (lease->kind == LEASE_SOFT && proc_is_alive(thread))
        preference_clear(thread.tid);
    drop_lease(leases, thread, &leases->counts.released);
}

bool lease_verify(LeaseTable *leases, ThreadId thread)
{
    Lease *lease = lease_table_find(leases, thread);
    if (!lease || !lease->hold)
        return lease != NULL;
    bool is_carried = hold_is_carried(thread.tid, lease->hold->mask);
    Lifting lifting = narrowing_find_lifting(leases, lease);
    if (lifting == LIFTING_WHOLE)
        lease_note_release(leases, thread.tid);
    if (lifting == LIFTING_WHOLE || (lifting == LIFTING_NONE && is_carried))
        return true;
    if (proc_is_alive(thread)) {
        (lifting == LIFTING_NONE ? holds_await : holds_end)(leases, lease->hold);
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

static Hold *narrow(LeaseTable *leases, const LeaseRequest *request, const Lease *lease, GError **error)
{
    const Hold *current = lease ? lease->hold : NULL;
    ProcStat stat;
    CpuSet seen;
    if (!proc_read_affinity(request->thread.tid, &seen) ||
        (current && !hold_explains(request->thread.tid, current->mask, &seen) &&
         narrowing_find_lifting(leases, lease) != LIFTING_WHOLE))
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
        .reaper = leases->probe ? probe_find_reaper(leases->probe, request->thread.tid) : leases->reaper,
    };
    if (!journal_append(leases->journal, &planned, error))
        return NULL;
    Hold *hold = holds_remember(leases, &planned);
    hotplug_restore_forget(leases->hotplug, request->thread.tid);
    /* First, so that no birth goes unseen. */
    if (leases->probe)
        probe_mark_held(leases->probe, request->thread.tid, true);
    if (narrowing_write(leases, hold, &seen, request->is_watched))
        return hold;
    int cause = errno;
    /* The thread has gone, its cpuset has shrunk, it has just become a deadline thread, or its owner was quicker. */
    if (errno != ESRCH && errno != EINVAL && errno != EBUSY && errno != EAGAIN && errno != EINPROGRESS &&
        errno != ECANCELED)
        fail_errno(error, "cannot set the mask of thread %d", request->thread.tid);
    holds_end(leases, hold);
    if (leases->probe && !lease)
        probe_mark_held(leases->probe, request->thread.tid, false);
    errno = cause;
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
    errno = 0;
    Lease *lease = g_hash_table_lookup(leases->leases, GINT_TO_POINTER(request->thread.tid));
    if (lease && (!thread_id_equal(lease->thread, request->thread) || request->kind != lease->kind ||
                  request->is_watched != lease->is_watched)) {
        lease_release(leases, lease->thread);
        lease = NULL;
    }
    if (lease && !lease_verify(leases, request->thread))
        return false;
    if (lease && cpuset_equal(lease->home, request->home))
        return true;

    Hold *previous = lease ? lease->hold : NULL;
    Hold *hold = request->kind == LEASE_HARD ? narrow(leases, request, lease, error) : NULL;
    if ((request->kind == LEASE_HARD && !hold) || (request->kind == LEASE_SOFT && !prefer(leases, request, error))) {
        leases->counts.refused += errno != EINPROGRESS;
        return false;
    }
    if (previous)
        holds_end(leases, previous);
    Lease taken = {request->thread,
                   cpuset_pool_intern(leases->masks, request->home),
                   request->kind,
                   hold,
                   cpuset_pool_intern(leases->masks, request->original),
                   request->is_watched};
    g_hash_table_insert(leases->leases, GINT_TO_POINTER(request->thread.tid), g_memdup2(&taken, sizeof taken));
    leases->counts.active = g_hash_table_size(leases->leases);
    (*(lease ? &leases->counts.moved : &leases->counts.taken))++;
    leases->counts.taken_on_paper += !lease && request->kind == LEASE_PAPER;
    return true;
}

void lease_note_release(LeaseTable *leases, pid_t tid)
{
    Lease *lease = g_hash_table_lookup(leases->leases, GINT_TO_POINTER(tid));
    if (!lease || lease->is_queued)
        return;
    lease->is_queued = true;
    g_queue_push_tail(&leases->lifted, GINT_TO_POINTER(tid));
}

bool lease_narrow_again(LeaseTable *leases, uint64_t gap_usec)
{
    uint64_t now_usec = clock_now_usec();
    leases->narrowings_paid_usec = MAX(leases->narrowings_paid_usec, advance(BURST_USEC, now_usec));
    for (guint left = leases->lifted.length; left > 0 && leases->narrowings_paid_usec <= now_usec; left--) {
        Lease *lease = g_hash_table_lookup(leases->leases, g_queue_pop_head(&leases->lifted));
        if (!lease)
            continue;
        lease->is_queued = false;
        if (narrowing_find_lifting(leases, lease) != LIFTING_WHOLE) {
            lease_verify(leases, lease->thread);
            continue;
        }
        leases->narrowings_paid_usec += gap_usec;
        /* After any other failure it stays whole, and the next tick finds the cause. */
        if (!narrowing_write(leases, lease->hold, lease->original, true) && (errno == EINPROGRESS || errno == EAGAIN))
            lease_note_release(leases, lease->thread.tid);
    }
    return leases->lifted.length > 0;
}

bool lease_find(const LeaseTable *leases, ThreadId thread, LeaseView *view)
{
    const Lease *lease = lease_table_find(leases, thread);
    if (lease && view)
        *view = (LeaseView){.home = lease->home, .kind = lease->kind};
    return lease != NULL;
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

static gboolean is_watched(gpointer tid, gpointer lease, gpointer context)
{
    return ((const Lease *)lease)->is_watched;
}

bool lease_any_watched(const LeaseTable *leases)
{
    return g_hash_table_find(leases->leases, is_watched, NULL) != NULL;
}

bool lease_any_in_force(const LeaseTable *leases)
{
    return leases->has_soft || lease_may_be_inherited(leases);
}

const LeaseCounts *lease_counts(const LeaseTable *leases)
{
    return &leases->counts;
}
