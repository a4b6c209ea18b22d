/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/trial_report.h"

#include "base/clock.h"
#include "base/log.h"

#define KEPT_TRIALS 256

void trial_report_count(json_object *object, const Engine *engine)
{
    json_set_int(object, "run", (int64_t)(engine->trials_kept + engine->trials_rejected));
    json_set_int(object, "kept", (int64_t)engine->trials_kept);
    json_set_int(object, "rejected", (int64_t)engine->trials_rejected);
}

static void describe_arm(json_object *object, const Window *arm, Signal signal)
{
    json_set_number(object, "seconds", arm->seconds);
    json_set_number(object, "progress", window_progress(arm, signal));
    json_set_number(object, "run", arm->run / arm->seconds);
    json_set_number(object, "wait", arm->wait / arm->seconds);
    json_set_number(object, "delay", window_delay(arm));
    json_set_number(object, "migrations", arm->migrations / arm->seconds);
}

void trial_report_describe(json_object *object, const TrialResult *result)
{
    json_set_int(object, "group", result->group);
    json_set_cpus(object, "home", result->home);
    json_set_text(object, "signal", signal_names[result->signal]);
    json_set_number(object, "gain", result->gain.ratio);
    json_object *interval = json_set_array(object, "interval");
    json_object_array_add(interval, json_new_number(result->gain.low));
    json_object_array_add(interval, json_new_number(result->gain.high));
    json_set_number(object, "delay", result->delay.ratio);
    json_set_bool(object, "serves", result->serves);
    json_set_bool(object, "kept", trial_result_is_kept(result));
    json_set_text(object, "finding", finding_names[result->finding]);
    json_set_bool(object, "joint", result->is_joint);
    json_set_int(object, "pairs", result->pairs);
    json_set_number(object, "seconds_ago", usec_to_seconds(advance(result->ended_usec, clock_now_usec())));
    json_object *arms = json_set_object(object, "arms");
    describe_arm(json_set_object(arms, "held"), &result->arms[ARM_HELD], result->signal);
    describe_arm(json_set_object(arms, "free"), &result->arms[ARM_FREE], result->signal);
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

static void log_result(const TrialResult *result)
{
    g_autofree char *home = cpuset_format(result->home);
    log_debug(
        "group %d of %d threads on %s: x%.2f (%.2f to %.2f) by %s in %d pairs, held %.0f ms, %sdelay x%.2f, so %s (%s)",
        result->group, result->threads, home, result->gain.ratio, result->gain.low, result->gain.high,
        signal_names[result->signal], result->pairs, 1e3 * result->arms[ARM_HELD].seconds,
        result->serves ? "serving, " : "", result->delay.ratio, trial_result_is_kept(result) ? "kept" : "rejected",
        finding_names[result->finding]);
}

void trial_log_add(json_object *trial_log, const TrialResult *result, const Decision *decision,
                   const Snapshot *snapshot)
{
    log_result(result);
    if (json_length(trial_log) == KEPT_TRIALS)
        json_object_array_del_idx(trial_log, 0, 1);
    json_object *entry = json_append_object(trial_log);
    trial_report_describe(entry, result);
    json_object_object_del(entry, "seconds_ago");
    json_set_int(entry, "time_usec", (int64_t)clock_read_usec(CLOCK_REALTIME));
    json_set_int(entry, "size", result->threads);
    guint member = 0;
    while (member < decision->outcomes->len &&
           g_array_index(decision->outcomes, Outcome, member).group != result->group)
        member++;
    bool is_known = member < decision->outcomes->len;
    json_set_text(entry, "name", is_known ? g_array_index(snapshot->threads, ThreadSample, member).name : NULL);
}
