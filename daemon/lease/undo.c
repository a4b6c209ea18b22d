/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Takes one mask back: from the thread that was given it, or from a child that inherited it. */
#include "base/proc.h"
#include "daemon/lease/inherited_masks.h"
#include "daemon/lease/table.h"

UndoResult holds_undo(LeaseTable *leases, Hold *hold, GError **error)
{
    pid_t tid = hold->thread.tid;
    CpuSet seen;
    bool alive = proc_is_alive(hold->thread);
    bool carried = alive && proc_read_affinity(tid, &seen) && hold_explains(tid, hold->mask, &seen);
    if (alive && !carried && hold->awaited_ticks) {
        hold->awaited_ticks = now_ticks();
        return UNDO_DOUBTED;
    }
    if (alive && !carried) {
        hold->doubted_usec = hold->doubted_usec ?: clock_now_usec();
        if (clock_now_usec() < hold->doubted_usec + SECOND_LOOK_USEC)
            return UNDO_DOUBTED;
    }
    if (carried && !hold_undo(hold, &seen, error)) {
        if (errno != EAGAIN)
            return UNDO_REFUSED;
        g_clear_error(error);
        return UNDO_DOUBTED;
    }
    if (carried)
        hotplug_restore_note(leases->hotplug, hold->thread, hold->release);
    /* Nobody was watching for its children when the mask came back. */
    if (carried && hold->awaited_ticks && hold->since_ticks == HOLD_NO_CHILDREN) {
        hold->since_ticks = hold->awaited_ticks;
        leases->has_unseen_children = true;
    }
    hold->awaited_ticks = 0;
    /* A thread that execs as a non-leader vanishes, and hands the mask to its process's pid. */
    if (!alive && hold->pid != tid)
        lease_repair_child(leases, &(Birth){.child = hold->pid});
    holds_end(leases, hold);
    return carried ? UNDO_DONE : UNDO_NEEDLESS;
}

static void repair(LeaseTable *leases, const Hold *origin, pid_t child, bool is_released)
{
    /* A child that has already gone may have left children of its own, so it is remembered all the same. */
    Hold inherited = *origin;
    inherited.thread = (ThreadId){.tid = child};
    inherited.pid = child;
    inherited.until_ticks = HOLD_OPEN;
    inherited.awaited_ticks = 0;
    inherited_masks_describe(origin, child, &inherited);
    /* No second look: by then a child may well have pinned itself to the same CPUs. */
    inherited.doubted_usec = 1;
    Hold *hold = holds_remember(leases, &inherited);
    if (!is_released) {
        leases->counts.children_repaired += holds_undo(leases, hold, NULL) == UNDO_DONE;
        return;
    }
    hotplug_restore_note(leases->hotplug, hold->thread, hold->release);
    holds_end(leases, hold);
}

static bool may_have_inherited(const Hold *hold, const Birth *birth)
{
    bool has_left = hold->until_ticks != HOLD_OPEN || hold->awaited_ticks;
    return hold->since_ticks != HOLD_NO_CHILDREN && !(has_left && birth->cpu_count > cpuset_count(hold->mask));
}

void lease_repair_child(LeaseTable *leases, const Birth *birth)
{
    /* Whatever mask it has after the releaser's repair is its own. */
    bool is_released = birth->is_watched && probe_mask_release(leases->probe, birth->child) == MASK_RELEASED;
    leases->counts.children_repaired += is_released;
    if (birth->parent == 0) {
        const Hold *origin =
            lease_may_be_inherited(leases) ? inherited_masks_find_origin(leases->holds, birth->child) : NULL;
        if (origin)
            repair(leases, origin, birth->child, is_released);
        return;
    }
    /* Just after a move, the child may have either of its parent's masks. The one that it has goes first: a restore
     * passes over any thread that the journal knows, so a kill must not leave only the other on record. */
    const GPtrArray *holds = holds_of(leases, birth->parent);
    if (!holds)
        return;
    ProcStat parent;
    bool parent_has_gone = !proc_read_stat(birth->parent, &parent);
    g_autoptr(GPtrArray) origins = g_ptr_array_new();
    for (guint i = 0; i < holds->len; i++) {
        Hold *hold = holds->pdata[i];
        if (may_have_inherited(hold, birth) && (parent_has_gone || thread_id_equal(parent.id, hold->thread)))
            g_ptr_array_insert(origins, holds->len > 1 && hold_is_carried(birth->child, hold->mask) ? 0 : -1, hold);
    }
    for (guint i = 0; i < origins->len; i++)
        repair(leases, origins->pdata[i], birth->child, is_released);
}
