/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The table's record of every mask that it has given. */
#include "daemon/lease/table.h"

GPtrArray *holds_of(const LeaseTable *leases, pid_t tid)
{
    return g_hash_table_lookup(leases->holds_by_tid, GINT_TO_POINTER(tid));
}

Hold *holds_find(const LeaseTable *leases, ThreadId thread, const CpuSet *mask)
{
    const GPtrArray *holds = holds_of(leases, thread.tid);
    for (guint i = 0; holds && i < holds->len; i++) {
        Hold *hold = holds->pdata[i];
        if (thread_id_equal(hold->thread, thread) && hold->mask == mask)
            return hold;
    }
    return NULL;
}

Hold *holds_remember(LeaseTable *leases, const Hold *hold)
{
    Hold *kept = holds_find(leases, hold->thread, hold->mask);
    if (!kept) {
        kept = g_new(Hold, 1);
        g_ptr_array_add(leases->holds, kept);
        if (!holds_of(leases, hold->thread.tid))
            g_hash_table_insert(leases->holds_by_tid, GINT_TO_POINTER(hold->thread.tid), g_ptr_array_new());
        g_ptr_array_add(holds_of(leases, hold->thread.tid), kept);
    }
    *kept = *hold;
    leases->journal_is_stale = true;
    return kept;
}

void holds_forget(LeaseTable *leases, guint index)
{
    Hold *hold = leases->holds->pdata[index];
    GPtrArray *siblings = holds_of(leases, hold->thread.tid);
    g_ptr_array_remove_fast(siblings, hold);
    if (siblings->len == 0)
        g_hash_table_remove(leases->holds_by_tid, GINT_TO_POINTER(hold->thread.tid));
    g_ptr_array_remove_index_fast(leases->holds, index);
    leases->journal_is_stale = true;
}

void holds_end(LeaseTable *leases, Hold *hold)
{
    hold->until_ticks = now_ticks();
    /* If this is lost, a restore merely checks a thread that no longer carries the mask. */
    journal_append(leases->journal, hold, NULL);
}

void holds_await(LeaseTable *leases, Hold *hold)
{
    hold->doubted_usec = clock_now_usec();
    hold->awaited_ticks = now_ticks();
    if (hold->until_ticks == HOLD_OPEN)
        return;
    hold->until_ticks = HOLD_OPEN;
    journal_append(leases->journal, hold, NULL);
}

bool lease_may_be_inherited(const LeaseTable *leases)
{
    for (guint i = 0; i < leases->holds->len; i++)
        if (((const Hold *)leases->holds->pdata[i])->since_ticks != HOLD_NO_CHILDREN)
            return true;
    return false;
}
