/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/action_log.h"

#include <fnmatch.h>
#include <systemd/sd-journal.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"

#define KEPT_ACTIONS 4096
#define JOURNAL_BURST 50
#define JOURNAL_INTERVAL_USEC (10 * USEC_PER_SEC)
#define MESSAGE_ID "MESSAGE_ID=7c1f0b6e5d3a4e29b8a46f0d92c5e713"

typedef struct {
    uint64_t time_usec;
    uint64_t wall_usec;
    pid_t tid;
    pid_t pid;
    char name[THREAD_NAME_SIZE];
    GRefString *unit; /* or NULL */
    GRefString *home; /* NULL for a release */
    const char *action;
    Reason reason;
    bool observed;
} LoggedAction;

struct ActionLog {
    LoggedAction ring[KEPT_ACTIONS];
    uint64_t count;
    GHashTable *holds; /* tid -> LoggedAction: who a held thread is, for when it has gone */
    bool has_journal;
    uint64_t interval_began_usec;
    unsigned sent_in_interval;
    unsigned suppressed;
};

static void logged_action_clear(LoggedAction *logged)
{
    g_clear_pointer(&logged->unit, g_ref_string_release);
    g_clear_pointer(&logged->home, g_ref_string_release);
}

static void logged_action_free(gpointer logged)
{
    logged_action_clear(logged);
    g_free(logged);
}

ActionLog *action_log_new(bool writes_journal)
{
    ActionLog *action_log = g_new0(ActionLog, 1);
    action_log->holds = g_hash_table_new_full(NULL, NULL, NULL, logged_action_free);
    action_log->has_journal = writes_journal && log_goes_to_journal();
    return action_log;
}

void action_log_free(ActionLog *action_log)
{
    for (uint64_t i = 0; i < MIN(action_log->count, KEPT_ACTIONS); i++)
        logged_action_clear(&action_log->ring[i]);
    g_hash_table_unref(action_log->holds);
    g_free(action_log);
}

static void send_to_journal(ActionLog *action_log, const LoggedAction *logged)
{
    if (logged->time_usec >= action_log->interval_began_usec + JOURNAL_INTERVAL_USEC) {
        action_log->interval_began_usec = logged->time_usec;
        action_log->sent_in_interval = 0;
    }
    if (action_log->sent_in_interval++ >= JOURNAL_BURST) {
        action_log->suppressed++;
        return;
    }
    g_autofree char *name = text_safe(logged->name);
    g_autofree char *unit = text_safe(logged->unit ?: "");
    const char *reason = reason_names[logged->reason];
    sd_journal_send("MESSAGE=%s%s thread %d (%s)%s%s: %s", logged->observed ? "would " : "", logged->action,
                    logged->tid, name, logged->home ? " on CPUs " : "", logged->home ?: "", reason, MESSAGE_ID,
                    "PRIORITY=%d", LOG_INFO, "PLBD_ACTION=%s", logged->action, "PLBD_TID=%d", logged->tid,
                    "PLBD_PID=%d", logged->pid, "PLBD_THREAD=%s", name, "PLBD_UNIT=%s", unit, "PLBD_HOME=%s",
                    logged->home ?: "", "PLBD_REASON=%s", reason, "PLBD_OBSERVED=%d", logged->observed,
                    "PLBD_SUPPRESSED=%u", action_log->suppressed, NULL);
    action_log->suppressed = 0;
}

/* NULL if that is no news. */
static LoggedAction *remember_hold(ActionLog *action_log, const Action *action, const char *home)
{
    const LoggedAction *last = g_hash_table_lookup(action_log->holds, GINT_TO_POINTER(action->thread.tid));
    if (last && last->observed == action->observe && g_str_equal(last->home, home))
        return NULL;
    const ThreadSample *thread = action->sample;
    LoggedAction *hold = g_new(LoggedAction, 1);
    *hold = (LoggedAction){
        .tid = thread->id.tid,
        .pid = thread->pid,
        .unit = thread->unit ? g_ref_string_new_intern(thread->unit) : NULL,
        .home = g_ref_string_new_intern(home),
        .observed = action->observe,
    };
    g_strlcpy(hold->name, thread->name, sizeof hold->name);
    hold->action = g_hash_table_insert(action_log->holds, GINT_TO_POINTER(hold->tid), hold) ? "hold" : "move";
    return hold;
}

void action_log_add(ActionLog *action_log, const Action *action)
{
    gpointer key = GINT_TO_POINTER(action->thread.tid);
    g_autofree char *home = action->home ? cpuset_format(action->home) : NULL;
    const LoggedAction *hold =
        home ? remember_hold(action_log, action, home) : g_hash_table_lookup(action_log->holds, key);
    if (!hold)
        return;
    LoggedAction *logged = &action_log->ring[action_log->count++ % KEPT_ACTIONS];
    logged_action_clear(logged);
    *logged = *hold;
    logged->time_usec = clock_now_usec();
    logged->wall_usec = clock_read_usec(CLOCK_REALTIME);
    logged->unit = hold->unit ? g_ref_string_acquire(hold->unit) : NULL;
    logged->home = home ? g_ref_string_new_intern(home) : NULL;
    logged->reason = action->reason;
    if (!home) {
        logged->action = "release";
        g_hash_table_remove(action_log->holds, key);
    }
    if (action_log->has_journal)
        send_to_journal(action_log, logged);
}

void action_log_release_all(ActionLog *action_log, Reason reason)
{
    g_autoptr(GList) tids = g_hash_table_get_keys(action_log->holds);
    for (const GList *tid = tids; tid; tid = tid->next)
        action_log_add(action_log, &(Action){.thread.tid = GPOINTER_TO_INT(tid->data), .reason = reason});
}

static bool passes(const LoggedAction *logged, const ActionFilter *filter, uint64_t now_usec)
{
    return (!filter->tid || logged->tid == filter->tid) &&
           (!filter->within_usec || now_usec - logged->time_usec <= filter->within_usec) &&
           (!filter->unit ||
            (logged->unit && (g_str_equal(filter->unit, logged->unit) || fnmatch(filter->unit, logged->unit, 0) == 0)));
}

void action_log_list(const ActionLog *action_log, const ActionFilter *filter, json_object *array)
{
    uint64_t now_usec = clock_now_usec();
    for (uint64_t i = action_log_forgotten(action_log); i < action_log->count; i++) {
        const LoggedAction *logged = &action_log->ring[i % KEPT_ACTIONS];
        if (!passes(logged, filter, now_usec))
            continue;
        json_object *entry = json_append_object(array);
        json_set_int(entry, "time_usec", (int64_t)logged->wall_usec);
        json_set_text(entry, "action", logged->action);
        json_set_int(entry, "tid", logged->tid);
        json_set_int(entry, "pid", logged->pid);
        json_set_text(entry, "name", logged->name);
        json_set_text(entry, "unit", logged->unit);
        json_set_text(entry, "home", logged->home);
        json_set_text(entry, "reason", reason_names[logged->reason]);
        json_set_bool(entry, "observed", logged->observed);
    }
}

uint64_t action_log_forgotten(const ActionLog *action_log)
{
    return advance(KEPT_ACTIONS, action_log->count);
}
