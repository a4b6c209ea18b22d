/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/logs.h"

#include "base/clock.h"
#include "daemon/service/trial_report.h"

Logs logs_start(Ledger *ledger)
{
    return (Logs){action_log_new(true), action_log_new(false), json_object_new_array(), ledger,
                  g_hash_table_new(NULL, NULL)};
}

void logs_clear(Logs *logs)
{
    action_log_free(logs->actions);
    action_log_free(logs->leases);
    json_object_put(logs->trials);
    ledger_free(logs->ledger);
    g_hash_table_unref(logs->on_trial);
}

void logs_add_results(Logs *logs, const Decision *decision, const Snapshot *snapshot)
{
    ARRAY_FOREACH (TrialResult, result, decision->results)
        trial_log_add(logs->trials, result, snapshot);
}

void logs_add_action(Logs *logs, const Action *action)
{
    action_log_add(logs->leases, action);
    if (action->reason != REASON_TRIAL)
        action_log_add(logs->actions, action);
}

/* A pair can end in the arm that its result calls for. No action then says so. */
static void add_ends_of_pairs(Logs *logs, const GArray *outcomes, const Snapshot *snapshot, const LeaseTable *leases)
{
    for (guint i = 0; g_hash_table_size(logs->on_trial) > 0 && i < outcomes->len; i++) {
        const ThreadSample *thread = &g_array_index(snapshot->threads, ThreadSample, i);
        Reason reason = g_array_index(outcomes, Outcome, i).reason;
        LeaseView lease = {0};
        if (!g_hash_table_remove(logs->on_trial, GINT_TO_POINTER(thread->id.tid)) || reason == REASON_TRIAL)
            continue;
        lease_find(leases, thread->id, &lease);
        action_log_add(logs->actions, &(Action){thread->id, lease.home, thread, .reason = reason});
    }
    g_autoptr(GList) gone = g_hash_table_get_keys(logs->on_trial);
    for (const GList *tid = gone; tid; tid = tid->next)
        action_log_add(logs->actions, &(Action){.thread.tid = GPOINTER_TO_INT(tid->data), .reason = REASON_GONE});
}

void logs_add_tick(Logs *logs, const Decision *decision, const Snapshot *snapshot, const LeaseTable *leases)
{
    double now = clock_wall_seconds();
    ledger_add(logs->ledger, decision, usec_to_seconds(snapshot->span_usec), now);
    ledger_add_own_cost(logs->ledger, usec_to_seconds(clock_read_usec(CLOCK_PROCESS_CPUTIME_ID)), now);
    add_ends_of_pairs(logs, decision->outcomes, snapshot, leases);
    g_hash_table_remove_all(logs->on_trial);
    for (guint i = 0; decision->trial_tick_usec > 0 && i < decision->outcomes->len; i++)
        if (g_array_index(decision->outcomes, Outcome, i).reason == REASON_TRIAL)
            g_hash_table_add(logs->on_trial, GINT_TO_POINTER(g_array_index(snapshot->threads, ThreadSample, i).id.tid));
}

void logs_end_holds(Logs *logs)
{
    action_log_release_all(logs->actions, REASON_RESET);
    ledger_end_holds(logs->ledger, clock_wall_seconds());
}
