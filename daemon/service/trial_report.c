/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/trial_report.h"

#include <fnmatch.h>
#include <math.h>

#include "base/log.h"
#include "daemon/policy/constants.h"

#define KEPT_TRIALS 256

void trial_report_count(json_object *object, const Engine *engine)
{
    json_set_int(object, "run", (int64_t)(engine->trials_kept + engine->trials_rejected));
    json_set_int(object, "kept", (int64_t)engine->trials_kept);
    json_set_int(object, "rejected", (int64_t)engine->trials_rejected);
}

static void describe_arm(json_object *object, const TrialResult *result, Side side)
{
    const Evidence *evidence = &result->evidence;
    const ArmRecord *arm = &evidence->arms[side];
    json_set_number(object, "seconds", evidence_pairs(evidence) * usec_to_seconds(WINDOW_USEC));
    json_set_number(object, "progress",
                    result->criteria.signal == SIGNAL_INSTRUCTIONS && arm->progress == 0 ? NAN : arm->progress);
    json_set_number(object, "run", arm->run);
    json_set_number(object, "wait", arm->wait);
    json_set_number(object, "delay", histogram_quantile(&arm->times, 0.5));
    json_set_number(object, "p99", histogram_quantile(&arm->times, 0.99));
    json_set_number(object, "migrations", arm->migrations);
}

/* Held over free. NAN if it has not been measured. */
static double find_cost_ratio(const Evidence *evidence, Measure measure)
{
    return evidence->tests[measure].pairs.count > 0 ? 1 / evidence_interval(evidence, measure).ratio : NAN;
}

void trial_report_describe(json_object *object, const TrialResult *result)
{
    const Evidence *evidence = &result->evidence;
    Interval gain = evidence_interval(evidence, MEASURE_PROGRESS);
    json_set_int(object, "group", result->group);
    json_set_text(object, "service", result->service);
    json_set_text(object, "plan", plan_names[result->criteria.plan]);
    json_set_cpus(object, "home", &result->home);
    json_set_text(object, "signal", signal_names[result->criteria.signal]);
    json_set_number(object, "gain", gain.ratio);
    json_object *interval = json_set_array(object, "interval");
    json_object_array_add(interval, json_new_number(gain.low));
    json_object_array_add(interval, json_new_number(gain.high));
    json_set_number(object, "delay", find_cost_ratio(evidence, MEASURE_MEDIAN));
    json_set_number(object, "tail", find_cost_ratio(evidence, MEASURE_TAIL));
    json_set_number(object, "cpu", find_cost_ratio(evidence, MEASURE_THRIFT));
    json_set_bool(object, "serves", result->criteria.serves);
    json_set_bool(object, "kept", result->is_kept);
    json_set_text(object, "finding", finding_names[result->finding]);
    json_set_bool(object, "joint", result->is_joint);
    json_set_int(object, "pairs", (int64_t)evidence_pairs(evidence));
    json_set_number(object, "seconds_ago", usec_to_seconds(advance(result->ended_usec, clock_now_usec())));
    json_object *arms = json_set_object(object, "arms");
    describe_arm(json_set_object(arms, "held"), result, SIDE_HELD);
    describe_arm(json_set_object(arms, "free"), result, SIDE_FREE);
}

static void add_container(json_object *containers, const PodNames *names)
{
    g_autoptr(json_object) container = json_object_new_object();
    pod_describe(names, container);
    JSON_FOREACH (listed, containers)
        if (json_object_equal(listed, container))
            return;
    json_object_array_add(containers, g_steal_pointer(&container));
}

void trial_report_list(json_object *array, const Engine *engine, const Snapshot *snapshot)
{
    g_autoptr(GHashTable) entries = g_hash_table_new(NULL, NULL);
    for (guint i = 0; engine->decision && i < engine->decision->outcomes->len; i++) {
        const TrialResult *result = g_array_index(engine->decision->outcomes, Outcome, i).trial;
        const ThreadSample *thread = &g_array_index(snapshot->threads, ThreadSample, i);
        if (!result)
            continue;
        json_object *entry = g_hash_table_lookup(entries, result);
        if (!entry) {
            entry = json_append_object(array);
            json_set_text(entry, "name", thread->name);
            json_set_array(entry, "threads");
            json_set_array(entry, "containers");
            trial_report_describe(entry, result);
            g_hash_table_insert(entries, (gpointer)result, entry);
        }
        json_object_array_add(json_get(entry, "threads"), json_object_new_int(thread->id.tid));
        if (thread->pod)
            add_container(json_get(entry, "containers"), thread->pod);
    }
}

void trial_report_list_servers(json_object *array, const Engine *engine)
{
    for (guint i = 0; engine->decision && i < engine->decision->services->len; i++) {
        const ServiceState *server = &g_array_index(engine->decision->services, ServiceState, i);
        if (!traffic_is_served(server->traffic))
            continue;
        const Traffic *traffic = server->traffic;
        bool is_timed = requests_are_timed(&traffic->recent);
        json_object *entry = json_append_object(array);
        json_set_text(entry, "service", server->name);
        json_set_int(entry, "threads", server->threads);
        json_set_text(entry, "plan", plan_names[server->plan]);
        json_set_number(entry, "per_second", is_timed ? traffic->requests / traffic->seconds : NAN);
        json_set_number(entry, "p50", is_timed ? histogram_quantile(&traffic->recent.times, 0.5) : NAN);
        json_set_number(entry, "p99", is_timed ? histogram_quantile(&traffic->recent.times, 0.99) : NAN);
    }
}

static void log_result(const TrialResult *result)
{
    const Evidence *evidence = &result->evidence;
    g_autofree char *home = cpuset_format(&result->home);
    Interval gain = evidence_interval(evidence, MEASURE_PROGRESS);
    log_debug("%s, %d threads on %s: x%.2f (%.2f to %.2f) by %s in %.0f pairs, CPU x%.2f, median x%.2f, tail x%.2f, "
              "so %s is %s (%s)",
              result->service, result->criteria.threads, home, gain.ratio, gain.low, gain.high,
              signal_names[result->criteria.signal], evidence_pairs(evidence),
              find_cost_ratio(evidence, MEASURE_THRIFT), find_cost_ratio(evidence, MEASURE_MEDIAN),
              find_cost_ratio(evidence, MEASURE_TAIL), plan_names[result->criteria.plan],
              result->is_kept ? "kept" : "rejected", finding_names[result->finding]);
}

void trial_log_add(json_object *trial_log, const TrialResult *result, const Snapshot *snapshot)
{
    log_result(result);
    if (json_length(trial_log) == KEPT_TRIALS)
        json_object_array_del_idx(trial_log, 0, 1);
    json_object *entry = json_append_object(trial_log);
    trial_report_describe(entry, result);
    json_object_object_del(entry, "seconds_ago");
    json_set_int(entry, "time_usec", (int64_t)clock_read_usec(CLOCK_REALTIME));
    json_set_int(entry, "size", result->criteria.threads);
    guint member = 0;
    while (member < snapshot->threads->len &&
           g_array_index(snapshot->threads, ThreadSample, member).id.tid != result->group)
        member++;
    bool is_known = member < snapshot->threads->len;
    json_set_text(entry, "name", is_known ? g_array_index(snapshot->threads, ThreadSample, member).name : NULL);
}

static bool is_in_unit(const char *service, const char *unit)
{
    g_auto(GStrv) programs = g_strsplit(service, " + ", 0);
    for (char **program = programs; *program; program++) {
        g_autofree char *own = g_strndup(*program, strcspn(*program, "/"));
        if (strchr(*program, '/') && (g_str_equal(unit, own) || fnmatch(unit, own, 0) == 0))
            return true;
    }
    return false;
}

void trial_log_list(const json_object *trial_log, uint64_t within_usec, const char *unit, json_object *array)
{
    uint64_t since_usec = within_usec ? advance(within_usec, clock_read_usec(CLOCK_REALTIME)) : 0;
    JSON_FOREACH (trial, trial_log)
        if ((uint64_t)json_get_int(trial, "time_usec") >= since_usec &&
            (!unit || is_in_unit(json_get_text(trial, "service"), unit)))
            json_object_array_add(array, json_object_get(trial));
}
