/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/lease/inherited_masks.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/proc.h"

/* A fork copies the mask first and stamps the start time last, after copying what may be a large address space. */
#define FORK_SLACK_TICKS (USEC_PER_SEC / USEC_PER_TICK)
#define MAX_GENERATIONS 256

static bool began_within(const Hold *hold, uint64_t start_ticks)
{
    return start_ticks >= hold->since_ticks &&
           (hold->until_ticks == HOLD_OPEN || start_ticks <= hold->until_ticks + FORK_SLACK_TICKS);
}

static bool is_held_process(const Hold *hold, const ProcStat *process)
{
    return process->id.tid == hold->pid && process->id.start_ticks <= hold->thread.start_ticks;
}

/* /proc does not say who adopts orphans, so without BPF's word we go by the usual ones, and by who is outside the
 * orphan's cgroup. */
static bool may_have_adopted(const Hold *hold, const ProcStat *parent)
{
    static const char *const reapers[] = {"systemd", "tini", "docker-init", "conmon", "plbctl", NULL};
    ProcStat reaper;
    if (hold->reaper && proc_read_stat(hold->reaper, &reaper) && reaper.state != 'Z' &&
        reaper.id.start_ticks <= hold->thread.start_ticks)
        return parent->id.tid == hold->reaper;
    return parent->id.tid == 1 || g_strv_contains(reapers, parent->name) ||
           hold_cgroup_hash(parent->id.tid) != hold->cgroup_hash;
}

/* A reaper has children of its own too, but for plbctl. An orphan of the held process is told from those by being still
 * in its cgroup, and in its session or one made since. Until it execs, its stack also begins at the same address. */
static bool is_orphan_of(const Hold *hold, const ProcStat *process, const ProcStat *parent)
{
    if (parent->id.tid == hold->reaper && g_str_equal(parent->name, "plbctl"))
        return true;
    ProcStat leader;
    bool in_older_session = process->session != hold->session && proc_read_stat(process->session, &leader) &&
                            leader.id.start_ticks < hold->since_ticks;
    bool is_twin = hold->stack_address && process->stack_address == hold->stack_address &&
                   parent->stack_address != hold->stack_address;
    return !in_older_session && hold_cgroup_hash(process->id.tid) == hold->cgroup_hash &&
           (is_twin || may_have_adopted(hold, parent));
}

/* A thread that execs takes over the leader's tid and start time, and keeps its own mask. */
static bool took_over_leader(const Hold *hold, const ProcStat *thread)
{
    return is_held_process(hold, thread) && hold->until_ticks == HOLD_OPEN &&
           thread->stack_address != hold->stack_address && !proc_is_alive(hold->thread);
}

static bool descends_from(const Hold *hold, const ProcStat *thread, const ProcStat *process)
{
    if (is_held_process(hold, process))
        return began_within(hold, thread->id.start_ticks);
    ProcStat child = *process;
    for (int generation = 0; generation < MAX_GENERATIONS && child.id.start_ticks >= hold->since_ticks; generation++) {
        ProcStat parent;
        if (!proc_read_stat(child.parent, &parent))
            return false;
        if (is_held_process(hold, &parent) ||
            (parent.id.start_ticks < hold->since_ticks && is_orphan_of(hold, &child, &parent)))
            return began_within(hold, child.id.start_ticks);
        child = parent;
    }
    return false;
}

const Hold *inherited_masks_find_origin(const GPtrArray *holds, pid_t tid)
{
    ProcStat thread;
    if (!proc_read_stat(tid, &thread) || thread.kernel_thread)
        return NULL;
    bool is_candidate = false;
    bool is_known = false;
    for (guint i = 0; i < holds->len; i++) {
        const Hold *hold = holds->pdata[i];
        if (took_over_leader(hold, &thread) && hold_is_carried(tid, hold->mask))
            return hold;
        is_known |= thread_id_equal(hold->thread, thread.id);
        is_candidate |= thread.id.start_ticks >= hold->since_ticks;
    }
    ProcStatus status;
    ProcStat process;
    if (is_known || !is_candidate || !proc_read_status(tid, &status) || !proc_read_stat(status.pid, &process))
        return NULL;

    /* Many holds share one mask, and testing it costs several reads. */
    g_autoptr(GHashTable) not_carried = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < holds->len; i++) {
        const Hold *hold = holds->pdata[i];
        if (g_hash_table_contains(not_carried, hold->mask))
            continue;
        if (!hold_is_carried(tid, hold->mask))
            g_hash_table_add(not_carried, (gpointer)hold->mask);
        else if (descends_from(hold, &thread, &process))
            return hold;
    }
    return NULL;
}

bool inherited_masks_describe(const Hold *origin, pid_t child, Hold *hold)
{
    ProcStat stat;
    ProcStatus status;
    if (!proc_read_stat(child, &stat) || !proc_read_status(child, &status))
        return false;
    *hold = (Hold){
        .thread = stat.id,
        .pid = status.pid,
        .mask = origin->mask,
        .release = origin->release,
        .since_ticks = MAX(stat.id.start_ticks, origin->since_ticks),
        .until_ticks = HOLD_OPEN,
        .session = stat.session,
        .cgroup_hash = hold_cgroup_hash(child),
        .stack_address = stat.stack_address,
        .reaper = origin->reaper,
    };
    return true;
}

GArray *inherited_masks_list_candidates(void)
{
    GArray *candidates = array_new(pid_t);
    g_autoptr(GArray) processes = proc_list_processes();
    ARRAY_FOREACH (pid_t, pid, processes) {
        g_autoptr(GArray) threads = proc_list_threads(*pid);
        g_array_append_vals(candidates, threads->data, threads->len);
    }
    return candidates;
}
