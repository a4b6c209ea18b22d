/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/live.h"

#include "base/cgroup.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/proc.h"
#include "ctl/client.h"

#define METRIC_FILE "metric"
/* Leases take a moment to form, and the kernel a moment to spread what was held. */
#define MIN_SETTLE_USEC (250 * USEC_PER_MSEC)
#define MAX_SETTLE_USEC (5 * USEC_PER_SEC)

typedef struct {
    const LivePlan *plan;
    Scope scope;
    char *cgroup;
    /* What the service's status must show if we alone are switching it. */
    int64_t service_pid;
    int64_t suspensions;
    bool suspended;
    int64_t leases_taken;
} Live;

static void live_clear(Live *live)
{
    g_free(live->cgroup);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Live, live_clear)

static char *find_unit_cgroup(const char *unit, GError **error)
{
    const char *words[] = {"systemctl", "show", "--property=ControlGroup", "--value", "--", unit, NULL};
    g_autofree char *output = NULL;
    int wait_status = 0;
    if (!g_spawn_sync(NULL, (char **)words, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, &output, NULL, &wait_status, NULL) ||
        wait_status != 0)
        fail(error, "cannot ask systemctl about %s: --unit needs systemd", unit);
    else if (*g_strstrip(output) != '/')
        fail_usage(error, "the unit %s is not running: see systemctl status", unit);
    else
        return g_steal_pointer(&output);
    return NULL;
}

static bool choose_scope(Live *live, const json_object *served, GError **error)
{
    const char *unit = live->plan->unit;
    pid_t pid = (pid_t)json_get_int(served, "pid");
    if (!unit && !json_get(served, "cgroup")) {
        live->scope = (Scope){.kind = pid ? SCOPE_PID : SCOPE_SYSTEM, .pid = pid};
        return true;
    }
    if (pid)
        return fail_usage(error, "this plbd balances only process %d and its descendants: leave out --unit", pid);
    const char *served_cgroup = json_get(served, "cgroup") ? json_get_text(served, "cgroup") : "/";
    g_autofree char *path = unit ? find_unit_cgroup(unit, error) : g_strdup(served_cgroup);
    if (!path)
        return false;
    if (!cgroup_contains(served_cgroup, path))
        return fail_usage(error, "the unit %s is outside %s, which is all that this plbd balances", unit,
                          served_cgroup);
    if (!cgroup_resolve(path, &live->cgroup, &live->scope.cgroup_id, error))
        return false;
    live->scope.kind = SCOPE_CGROUP;
    live->scope.cgroup = live->cgroup;
    return true;
}

/* For a tree, the processes of this moment; perf follows those that they make. */
static char **perf_target(const Scope *scope)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    if (scope->kind == SCOPE_PID) {
        g_autoptr(GArray) pids = proc_list_tree(scope->pid);
        g_autoptr(GString) list = g_string_new(NULL);
        g_string_printf(list, "%d", scope->pid);
        ARRAY_FOREACH (pid_t, pid, pids) {
            ProcStat stat;
            if (*pid != scope->pid && proc_read_stat(*pid, &stat) && stat.state != 'Z')
                g_string_append_printf(list, ",%d", *pid);
        }
        g_strv_builder_add_many(words, "-p", list->str, NULL);
    } else {
        g_strv_builder_add(words, "-a");
    }
    if (scope->kind == SCOPE_CGROUP && scope->cgroup[1])
        g_strv_builder_add_many(words, "-G", scope->cgroup + 1, NULL);
    return g_strv_builder_end(words);
}

static bool ask(Live *live, const char *request, GError **error)
{
    g_autoptr(json_object) status = client_ask(live->plan->directory, request, error);
    if (!status)
        return false;
    if (json_get_int(status, "pid") != live->service_pid || json_get_int(status, "suspensions") != live->suspensions ||
        json_get_bool(status, "suspended") != live->suspended || json_get_bool(status, "paused"))
        return fail(error, "plbd was restarted or switched meanwhile, so there is no result: was this comparison "
                           "stopped for a while, or is another running?");
    live->leases_taken = json_get_int(json_get(status, "leases"), "taken");
    return true;
}

/* A suspension lapses unless it is renewed. The "on" arm is asked as often, so that both pay the same. */
static bool keep_state(void *context, GError **error)
{
    Live *live = context;
    return ask(live, live->suspended ? "suspend" : "resume", error);
}

static bool take_metric(Trial *trial, unsigned pair, Arm arm, GError **error)
{
    g_autoptr(GString) output = trial_take_file(trial, METRIC_FILE, error);
    g_autofree char *name = NULL;
    if (!output || !metric_parse(output->str, &name, &trial->readings[FIGURE_METRIC][arm][pair], error))
        return false;
    if (trial->metric_name)
        return g_str_equal(name, trial->metric_name) ||
               fail(error, "the metric command printed %s, and now %s: print one figure", trial->metric_name, name);
    trial->metric_goal = trial->metric_goal ?: metric_guess_goal(name);
    trial->metric_name = g_steal_pointer(&name);
    return true;
}

static bool measure_window(Trial *trial, unsigned pair, Arm arm, void *context, GError **error)
{
    Live *live = context;
    live->suspensions += arm == ARM_OFF && !live->suspended;
    live->suspended = arm == ARM_OFF;
    if (!keep_state(live, error) ||
        !jobs_sleep(&trial->jobs, CLAMP(trial->window_usec / 2, MIN_SETTLE_USEC, MAX_SETTLE_USEC), error))
        return false;

    const char *metric_command = live->plan->metric_command;
    g_autofree char *seconds = g_strdup_printf("%g", usec_to_seconds(trial->window_usec));
    g_autofree char *metric_path = trial_path(trial, METRIC_FILE);
    const char *script = "sleep $0 & PLB_WINDOW_SECONDS=$0 /bin/sh -c \"$1\" >\"$2\"; status=$?; wait; exit $status";
    const char *window[] = {"/bin/sh", "-c", script, seconds, metric_command ?: ":", metric_path, NULL};
    g_auto(GStrv) target = perf_target(&live->scope);
    int exit_status = 0;
    if (!trial_measure(trial, pair, arm, target, (char **)window, &exit_status, error) || !keep_state(live, error))
        return false;
    if (exit_status != 0)
        return fail(error, "the metric command failed with exit status %d in pair %u", exit_status, pair + 1);
    return !metric_command || take_metric(trial, pair, arm, error);
}

bool live_compare(Trial *trial, const LivePlan *plan, GError **error)
{
    g_autoptr(json_object) status = client_ask(plan->directory, "status", error);
    if (!status)
        return false;
    if (json_get_bool(status, "paused"))
        return fail(error, "plbd is paused, so there is nothing to switch on: plbctl resume ends that");
    if (json_get(status, "standby"))
        return fail(error, "plbd is standing by: %s", json_get_text(status, "standby"));
    if (json_get_bool(status, "suspended"))
        return fail(error, "plbd is suspended by another plbctl compare: wait for that to end");
    g_auto(Live) live = {
        .plan = plan, .service_pid = json_get_int(status, "pid"), .suspensions = json_get_int(status, "suspensions")};
    /* Resuming changes nothing now, but shows whether we may. */
    if (!choose_scope(&live, json_get(status, "scope"), error) || !keep_state(&live, error))
        return false;
    g_auto(GStrv) target = perf_target(&live.scope);
    if (!trial_prepare(trial, &live.scope, target, json_get(status, "topology"), error))
        return false;
    trial->lacks[FIGURE_SECONDS] = g_strdup("windows have a fixed length: --metric-command can measure speed");

    int64_t taken_before = live.leases_taken;
    trial->jobs = (Jobs){.heartbeat = keep_state, .context = &live};
    bool compared = trial_run(trial, measure_window, &live, error);
    trial->jobs.heartbeat = NULL;
    trial->leases_taken = live.leases_taken - taken_before;
    g_autoptr(GError) cause = NULL;
    if (live.suspended)
        json_object_put(client_ask(plan->directory, "resume", &cause));
    if (cause)
        log_warning("cannot resume plbd: %s; if it is running, it resumes by itself", cause->message);
    return compared;
}
