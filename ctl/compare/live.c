/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/live.h"

#include "base/cleanup.h"
#include "base/error.h"
#include "base/log.h"
#include "ctl/client.h"
#include "ctl/compare/claim.h"
#include "ctl/compare/instruments.h"
#include "ctl/private_daemon.h"
#include "ctl/survey.h"

#define MAX_SURVEY_USEC (500 * USEC_PER_MSEC)

typedef struct {
    Instruments instruments;
    Claim claim;
    const char *directory; /* of the daemon that is switched */
    uint64_t began_usec;
    unsigned slot;
    bool has_warned_of_delay;
    json_object *status; /* its latest */
    /* What that must show if we alone are switching it. */
    int64_t daemon_pid;
    int64_t suspensions;
    bool suspended;
    const char *pinned_cpus; /* or NULL */
} Live;

static void live_clear(Live *live)
{
    instruments_clear(&live->instruments);
    claim_withdraw(&live->claim);
    json_object_put(live->status);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Live, live_clear)

/* A suspension lapses unless it is renewed. The "on" arm is asked as often, so that both pay the same. */
static bool keep_state(void *context, GError **error)
{
    Live *live = context;
    if (!claim_renew(&live->claim, error))
        return false;
    meter_attend(live->instruments.meter);
    json_object_put(live->status);
    const json_object *status = live->status = live->suspended
                                                   ? client_suspend(live->directory, live->pinned_cpus, error)
                                                   : client_ask(live->directory, "resume", error);
    if (!status && !scope_is_system(&live->claim.scope) && !live->pinned_cpus) {
        g_clear_error(error);
        return fail(error, "plbd has died or hangs, so there is no result");
    }
    if (!status)
        return false;
    if (json_get(status, "standby"))
        return fail(error, "plbd is standing by: %s", json_get_text(status, "standby"));
    if (json_get_int(status, "pid") != live->daemon_pid || json_get_int(status, "suspensions") != live->suspensions ||
        json_get_bool(status, "suspended") != live->suspended || json_get_bool(status, "paused"))
        return fail(error, "plbd was restarted or switched meanwhile, so there is no result: was this comparison "
                           "stopped for a while, or is another running?");
    return true;
}

static bool take_activity(const Live *live, Comparison *comparison, unsigned pair, GError **error)
{
    Timeline *timeline = pair == 0 ? comparison->timelines[ARM_ON] : NULL;
    g_autoptr(json_object) request = client_request("recent");
    /* A lease that shows in the timeline may be far older than it. */
    json_set_int(request, "since_usec", timeline ? 0 : comparison->activity.seen_until_usec);
    g_autoptr(json_object) history = client_send(live->directory, request, error);
    if (!history)
        return false;
    activity_add_reading(&comparison->activity, pair, live->status, history);
    if (timeline)
        timeline_add_leases(timeline, json_get(history, "actions"));
    return true;
}

/* Those leases are not plbd's own. */
static bool pin(Live *live, Comparison *comparison, GError **error)
{
    int64_t taken = json_get_int(json_get(live->status, "leases"), "taken");
    live->pinned_cpus = comparison->subject.static_cpus;
    if (!keep_state(live, error))
        return false;
    comparison->activity.leases_taken -= json_get_int(json_get(live->status, "leases"), "taken") - taken;
    return true;
}

static bool measure_window(Comparison *comparison, unsigned pair, Arm arm, void *context, GError **error)
{
    Live *live = context;
    const Schedule *schedule = &comparison->schedule;
    live->suspensions += arm != ARM_ON && !live->suspended;
    live->suspended = arm != ARM_ON;
    live->pinned_cpus = NULL;
    if (!keep_state(live, error) || (arm == ARM_STATIC && !pin(live, comparison, error)))
        return false;
    uint64_t now_usec = clock_now_usec();
    uint64_t settle_usec = schedule_window_start(schedule, live->began_usec, live->slot++, now_usec) - now_usec;
    if (!jobs_sleep(&live->instruments.jobs, settle_usec, error) || !keep_state(live, error))
        return false;
    double daemon_seconds = json_get_number(live->status, "cpu_usec") / USEC_PER_SEC;

    g_autofree char *seconds = g_strdup_printf("%.9g", usec_to_seconds(schedule->window_usec));
    const char *script = "sleep $0 & PLB_WINDOW_SECONDS=$0 /bin/sh -c \"$1\"; status=$?; wait; exit $status";
    const char *window[] = {"/bin/sh", "-c", script, seconds, comparison->subject.metric_command ?: ":", NULL};
    int exit_status = 0;
    if (!instruments_measure(&live->instruments, comparison, pair, arm, (char **)window, &exit_status, error) ||
        !keep_state(live, error))
        return false;
    /* The daemon's CPU time counts against it. */
    if (arm == ARM_ON)
        comparison->work[arm][pair].run_seconds +=
            json_get_number(live->status, "cpu_usec") / USEC_PER_SEC - daemon_seconds;
    if (exit_status != 0)
        return fail(error, "the metric command failed with exit status %d in pair %u", exit_status, pair + 1);
    double taken = comparison->own_seconds[arm][pair];
    if (!live->has_warned_of_delay && taken > usec_to_seconds(schedule->slot_usec) + 0.5) {
        live->has_warned_of_delay = true;
        log_warning(
            "the metric command took %.1f s, so this will run late: have it take $PLB_WINDOW_SECONDS, which is %s",
            taken, seconds);
    }
    return arm != ARM_ON || take_activity(live, comparison, pair, error);
}

static bool switch_by_turns(Live *live, Comparison *comparison, const json_object *first_status, GError **error)
{
    live->daemon_pid = json_get_int(first_status, "pid");
    live->suspensions = json_get_int(first_status, "suspensions");
    live->instruments.jobs = (Jobs){.heartbeat = keep_state, .context = live};
    if (!comparison_run(comparison, measure_window, live, error))
        return false;
    if (comparison->metrics->len == 0 && comparison->has_meter)
        comparison_derive_progress(comparison);
    return true;
}

static bool compare_service(Live *live, Comparison *comparison, GError **error)
{
    g_autoptr(json_object) status = client_ask_summary(live->directory, error);
    if (!status) {
        g_prefix_error(error, "without --pid, --unit or --cgroup, this switches the service, but ");
        return false;
    }
    if (json_get_bool(status, "paused"))
        return fail(error, "plbd is paused, so there is nothing to switch on: plbctl resume ends that");
    if (json_get(status, "standby"))
        return fail(error, "plbd is standing by: %s", json_get_text(status, "standby"));
    if (json_get_bool(status, "suspended"))
        return fail(error, "plbd is suspended by another plbctl compare: wait for that to end");
    bool some_rule_balances = false;
    JSON_FOREACH (rule, json_get(status, "rules"))
        some_rule_balances |= g_str_equal(json_get_text(rule, "mode"), mode_names[MODE_BALANCE]);
    comparison_note_mode(comparison, json_get_text(status, "mode"), some_rule_balances);
    comparison->service_runs = true;

    /* Resuming changes nothing now, but shows whether we may. */
    g_autoptr(json_object) resumed = client_ask(live->directory, "resume", error);
    if (resumed && !json_get(json_get(status, "scope"), "pids"))
        return fail(error, "the running plbd is older than plbctl: restart it");
    Scope scope;
    bool compared = resumed && scope_parse(json_get(status, "scope"), &scope, error) &&
                    instruments_open(&live->instruments, comparison, &scope, json_get(status, "topology"), error) &&
                    switch_by_turns(live, comparison, status, error);
    activity_add_counts(&comparison->activity, live->status, status);
    g_autoptr(GError) cause = NULL;
    if (live->suspended)
        json_object_put(client_ask(live->directory, "resume", &cause));
    if (cause)
        log_warning("cannot resume plbd: %s; if it is running, it resumes by itself", cause->message);
    return compared;
}

/* Most of what plbd gains comes from placing threads together, so half of a conversation shows little. */
static void find_partners(Comparison *comparison, const Topology *topology)
{
    const Scope *scope = &comparison->subject.scope;
    g_autoptr(GArray) workloads = survey_workloads(topology, MIN(comparison->schedule.slot_usec / 8, MAX_SURVEY_USEC));
    ARRAY_FOREACH (Workload, workload, workloads) {
        bool is_concerned = false;
        ARRAY_FOREACH (Party, party, workload->parties)
            is_concerned |= scope_contains(scope, party->pid);
        ARRAY_FOREACH (Party, party, workload->parties) {
            /* A load generator beside its server would show a gain that real clients do not get. */
            if (!is_concerned || scope_contains(scope, party->pid) || workload_has_as_client(workload, party))
                continue;
            g_string_append_printf(comparison->partner_names, "%s%s", comparison->partner_names->len ? " and " : "",
                                   party->name);
            party_append_option(party, comparison->partner_options);
        }
    }
    if (comparison->partner_names->len > 0)
        log_warning("these threads talk to %s, which this leaves alone: to try them together, add%s",
                    comparison->partner_names->str, comparison->partner_options->str);
}

static bool compare_scope(Live *live, Comparison *comparison, GError **error)
{
    const Subject *subject = &comparison->subject;
    g_autoptr(Topology) topology = comparison_review_settings(comparison, error);
    if (!topology)
        return false;
    find_partners(comparison, topology);
    g_autoptr(json_object) domains = topology_to_json(topology);
    if (!instruments_open(&live->instruments, comparison, &subject->scope, domains, error) ||
        !claim_file(&live->claim, subject->service_directory, &subject->scope, &comparison->service_runs, error))
        return false;
    live->directory = live->instruments.directory;
    PrivateDaemon daemon = {.report = -1};
    bool started =
        private_daemon_start(&daemon, &(DaemonPlan){subject->scope, subject->origin, live->directory}, error);
    g_autoptr(json_object) status = started ? client_ask_summary(live->directory, error) : NULL;
    bool compared = status && switch_by_turns(live, comparison, status, error);
    /* The daemon ends with the last of its processes, so their exit is the cause of whatever then failed. */
    g_autoptr(GError) cause = NULL;
    if (!compared && !claim_is_alive(&live->claim, &cause)) {
        g_clear_error(error);
        g_propagate_error(error, g_steal_pointer(&cause));
    }
    activity_add_counts(&comparison->activity, live->status, NULL);
    private_daemon_stop(&daemon, live->directory);
    return compared;
}

bool live_compare(Comparison *comparison, GError **error)
{
    const Subject *subject = &comparison->subject;
    g_auto(Live) live = {.directory = subject->service_directory, .began_usec = clock_now_usec()};
    if (!subject->metric_command)
        log_info("no metric was given, so the requests' times decide, or else plbd's own progress signal");
    return (scope_is_system(&subject->scope) ? compare_service : compare_scope)(&live, comparison, error);
}
