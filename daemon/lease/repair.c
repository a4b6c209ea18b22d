/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Takes back the masks that no lease stands behind: those of children, and those that an earlier daemon left. */
#include <string.h>

#include "base/cleanup.h"
#include "base/proc.h"
#include "daemon/lease/inherited_masks.h"
#include "daemon/lease/table.h"

/* An ended hold is kept this long, for a fork that was under way. */
#define GRACE_TICKS (2 * USEC_PER_SEC / USEC_PER_TICK)
/* Each pass repairs the forkers that it finds, so only a chain of forks that outruns us needs many. */
#define MAX_REPAIR_PASSES 100
#define FORK_PATIENCE_USEC USEC_PER_SEC
#define FORK_POLL_USEC (5 * USEC_PER_MSEC)

void lease_repair_all(LeaseTable *leases)
{
    for (int pass = 0; pass < MAX_REPAIR_PASSES && lease_may_be_inherited(leases); pass++) {
        guint known = leases->holds->len;
        g_autoptr(GArray) candidates = inherited_masks_list_candidates();
        ARRAY_FOREACH (pid_t, tid, candidates)
            lease_repair_child(leases, &(Birth){.child = *tid});
        if (leases->holds->len == known)
            return;
    }
}

static bool is_leased(const LeaseTable *leases, const Hold *hold)
{
    const Lease *lease = lease_table_find(leases, hold->thread);
    return lease && lease->hold == hold;
}

static void repair_unseen_children(LeaseTable *leases)
{
    if (leases->has_unseen_children)
        lease_repair_all(leases);
    leases->has_unseen_children = false;
}

void lease_check_mask(LeaseTable *leases, ThreadId thread)
{
    const Lease *lease = lease_table_find(leases, thread);
    if (lease && lease->hold && lease_verify(leases, thread))
        return;
    const GPtrArray *holds = holds_of(leases, thread.tid);
    for (guint i = 0; holds && i < holds->len; i++)
        if (((Hold *)holds->pdata[i])->awaited_ticks)
            holds_undo(leases, holds->pdata[i], NULL);
    repair_unseen_children(leases);
}

/* Undoes the open holds that no lease stands behind. Returns how many the kernel refused. */
static unsigned undo_strays(LeaseTable *leases, GError **error)
{
    unsigned refused = 0;
    for (guint i = 0; i < leases->holds->len; i++) {
        Hold *hold = leases->holds->pdata[i];
        if (hold->until_ticks != HOLD_OPEN || is_leased(leases, hold))
            continue;
        UndoResult result = holds_undo(leases, hold, refused ? NULL : error);
        refused += result == UNDO_REFUSED;
        leases->counts.released += result == UNDO_DONE;
    }
    repair_unseen_children(leases);
    return refused;
}

void lease_maintain(LeaseTable *leases)
{
    uint64_t now = now_ticks();
    if (now < leases->maintained_ticks + GRACE_TICKS)
        return;
    leases->maintained_ticks = now;
    undo_strays(leases, NULL);
    for (guint i = leases->holds->len; i > 0; i--) {
        Hold *hold = leases->holds->pdata[i - 1];
        /* Whoever was born before this has been dealt with, and any mask that it has now is its own. */
        hold->since_ticks = MAX(hold->since_ticks, advance(GRACE_TICKS, now));
        if (hold->awaited_ticks && hold->since_ticks != HOLD_NO_CHILDREN &&
            hold->doubted_usec / USEC_PER_TICK < hold->since_ticks) {
            hold->since_ticks = HOLD_NO_CHILDREN;
            leases->journal_is_stale = true;
        }
        if (hold->until_ticks < hold->since_ticks)
            holds_forget(leases, i - 1);
    }
    if (leases->journal_is_stale)
        leases->journal_is_stale = !journal_rewrite(leases->journal, leases->holds, NULL);
}

/* A child shows in /proc only when its fork is complete, which for a large process takes long. A thread that sleeps,
 * or has run in user space since, is in no such fork. */
static void await_forks(const LeaseTable *leases, guint first_hold)
{
    g_autoptr(GArray) running = array_new(ProcStat);
    for (guint i = first_hold; i < leases->holds->len; i++) {
        const Hold *hold = leases->holds->pdata[i];
        ProcStat stat;
        if (proc_read_stat(hold->thread.tid, &stat) && thread_id_equal(stat.id, hold->thread))
            g_array_append_val(running, stat);
    }
    uint64_t deadline_usec = clock_now_usec() + FORK_PATIENCE_USEC;
    ARRAY_FOREACH (ProcStat, before, running) {
        ProcStat now = *before;
        while (strchr("RD", now.state) && now.user_ticks == before->user_ticks && clock_now_usec() < deadline_usec) {
            g_usleep(FORK_POLL_USEC);
            if (!proc_read_stat(before->id.tid, &now))
                break;
        }
    }
}

/* A child may itself be in a fork as it is repaired, so each is waited for in its turn. */
void lease_settle_children(LeaseTable *leases, BirthDrain *drain, void *context)
{
    guint awaited = 0;
    for (int pass = 0; pass < MAX_REPAIR_PASSES && awaited < leases->holds->len; pass++) {
        await_forks(leases, awaited);
        awaited = leases->holds->len;
        if (drain)
            drain(context);
        else
            lease_repair_all(leases);
    }
}

static bool has_doubts(const LeaseTable *leases)
{
    for (guint i = 0; i < leases->holds->len; i++)
        if (((const Hold *)leases->holds->pdata[i])->until_ticks == HOLD_OPEN)
            return true;
    return false;
}

bool lease_restore(LeaseTable *leases, GError **error)
{
    g_autoptr(GArray) threads = lease_list(leases);
    ARRAY_FOREACH (ThreadId, thread, threads)
        lease_release(leases, *thread);
    undo_strays(leases, NULL);
    lease_settle_children(leases, NULL, NULL);
    return lease_finish(leases, error);
}

bool lease_finish(LeaseTable *leases, GError **error)
{
    undo_strays(leases, NULL);
    if (has_doubts(leases))
        g_usleep(SECOND_LOOK_USEC);
    if (undo_strays(leases, error) > 0)
        return false;
    while (leases->holds->len > 0)
        holds_forget(leases, leases->holds->len - 1);
    return journal_rewrite(leases->journal, leases->holds, error);
}
