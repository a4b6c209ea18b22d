/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/status.h"

#include <math.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/proc.h"
#include "daemon/gains/report.h"
#include "daemon/service/hindrances.h"
#include "daemon/service/trial_report.h"

#define MAX_LISTED_THREADS 2000

static void describe_migrations(json_object *status, const Sources *sources)
{
    MigrationTotals totals = sources_migrations(sources);
    json_object *migrations = json_set_object(status, "migrations");
    json_set_int(migrations, "total", (int64_t)migration_totals_sum(&totals));
    json_object *by_cause = json_set_object(migrations, "by_cause");
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        json_set_int(by_cause, migration_cause_names[cause], (int64_t)totals.by_cause[cause]);
    json_object *by_distance = json_set_object(migrations, "by_distance");
    for (int distance = 0; distance < DISTANCE_COUNT; distance++)
        json_set_int(by_distance, migration_distance_names[distance], (int64_t)totals.by_distance[distance]);
    json_object *verdicts = sources_see_verdicts(sources) ? json_set_object(status, "verdicts") : NULL;
    for (int verdict = 0; verdicts && verdict < BALANCE_VERDICT_COUNT; verdict++)
        json_set_int(verdicts, balance_verdict_names[verdict], (int64_t)totals.verdicts[verdict]);
}

static void describe_reasons(json_object *parent, const char *key, const uint64_t counts[REASON_COUNT])
{
    json_object *reasons = json_set_object(parent, key);
    for (int reason = 0; reason < REASON_COUNT; reason++)
        if (counts[reason] > 0)
            json_set_int(reasons, reason_names[reason], (int64_t)counts[reason]);
}

static void describe_leases(json_object *status, const Balancer *balancer)
{
    const LeaseCounts *counts = lease_counts(balancer->leases);
    json_object *leases = json_set_object(status, "leases");
    json_set_int(leases, "active", (int64_t)counts->active);
    json_set_int(leases, "taken", (int64_t)counts->taken);
    json_set_int(leases, "taken_on_paper", (int64_t)counts->taken_on_paper);
    json_set_int(leases, "moved", (int64_t)counts->moved);
    json_set_int(leases, "released", (int64_t)counts->released);
    json_set_int(leases, "overridden", (int64_t)counts->overridden);
    json_set_int(leases, "refused", (int64_t)counts->refused);
    json_set_int(leases, "children_repaired", (int64_t)counts->children_repaired);
    describe_reasons(leases, "actions", balancer->actions);
}

void status_describe_thread(json_object *entry, const Balancer *balancer, guint index)
{
    const Snapshot *snapshot = balancer->snapshot;
    const ThreadSample *thread = &g_array_index(snapshot->threads, ThreadSample, index);
    const Outcome *outcome = &g_array_index(balancer->engine->decision->outcomes, Outcome, index);
    const Risk *risk = &g_array_index(balancer->engine->forecaster->risks, Risk, index);
    json_set_int(entry, "tid", thread->id.tid);
    json_set_int(entry, "pid", thread->pid);
    json_set_text(entry, "name", thread->name);
    json_set_text(entry, "unit", thread->unit);
    pod_describe(thread->pod, entry);
    json_set_int(entry, "cpu", thread->cpu);
    json_set_number(entry, "recent_run", balancer->engine->forecaster->rows[index].values[FEATURE_RUN]);
    json_set_number(entry, "migration_rate",
                    history_migration_rate(balancer->engine->forecaster->history, thread->id.tid));
    json_set_number(entry, "run", snapshot_share(snapshot, thread->run_ns));
    json_set_number(entry, "wait", snapshot_share(snapshot, thread->wait_ns));
    json_set_number(entry, "ipc", thread->has_ipc ? thread->ipc : NAN);
    json_set_number(entry, "risk", thread->narrowed ? NAN : risk->any);
    json_set_number(entry, "forced_risk", thread->narrowed ? NAN : risk->forced);
    json_set_int(entry, "group", outcome->group);
    json_set_text(entry, "reason", reason_names[outcome->reason]);
    json_set_number(entry, "gain",
                    outcome->trial ? evidence_interval(&outcome->trial->evidence, MEASURE_PROGRESS).ratio : NAN);
    LeaseView lease = {0};
    g_autofree char *home = lease_find(balancer->leases, thread->id, &lease) ? cpuset_format(lease.home) : NULL;
    json_set_text(entry, "home", home);
    json_set_bool(entry, "observed", lease.kind == LEASE_PAPER);
}

static void describe_guard(json_object *guard, const uint64_t threads[REASON_COUNT],
                           const uint64_t actions[REASON_COUNT])
{
    uint64_t backing_off = 0;
    uint64_t releases = 0;
    for (int reason = 0; reason < REASON_COUNT; reason++) {
        backing_off += reason_kinds[reason] == KIND_GUARD ? threads[reason] : 0;
        releases += reason_kinds[reason] == KIND_GUARD ? actions[reason] : 0;
    }
    json_set_int(guard, "backing_off", (int64_t)backing_off);
    json_set_int(guard, "releases", (int64_t)releases);
}

static void describe_domains(json_object *array, const Balancer *balancer)
{
    const Snapshot *snapshot = balancer->snapshot;
    const Topology *topology = balancer->setup.topology;
    g_autofree int *held = g_new0(int, topology->domains->len);
    ARRAY_FOREACH (ThreadSample, thread, snapshot->threads) {
        const CpuPlace *place = topology_place(topology, thread->cpu);
        if (balancer->engine->decision && thread->home && place->online && place->domain >= 0)
            held[place->domain]++;
    }
    for (guint i = 0; i < topology->domains->len; i++) {
        const CpuSet *cpus = &g_array_index(topology->domains, Region, i).cpus;
        double idle = 0;
        CPUSET_FOREACH (cpu, cpus)
            idle += MIN(snapshot_share(snapshot, snapshot_cpu(snapshot, cpu)->idle_ns), 1);
        json_object *entry = json_append_object(array);
        json_set_cpus(entry, "cpus", cpus);
        json_set_number(entry, "busy", balancer->engine->decision ? 1 - idle / cpuset_count(cpus) : NAN);
        json_set_int(entry, "held", held[i]);
    }
}

static void describe_cost(json_object *status, const Balancer *balancer)
{
    char text[4096];
    uint64_t kibibytes = 0;
    uint64_t cpu_usec = clock_read_usec(CLOCK_PROCESS_CPUTIME_ID);
    json_set_number(status, "uptime_seconds", usec_to_seconds(clock_now_usec() - balancer->started_usec));
    json_set_number(status, "cpu_seconds", usec_to_seconds(cpu_usec));
    json_set_int(status, "cpu_usec", (int64_t)cpu_usec);
    if (file_read_start(text, sizeof text, "/proc/self/status") > 0 && proc_find_number(text, "VmRSS", &kibibytes))
        json_set_int(status, "resident_bytes", (int64_t)kibibytes * 1024);
}

/* These have the names of units, pods and programs. */
static void describe_totals(json_object *status, const Balancer *balancer)
{
    unit_stats_describe_totals(balancer->unit_stats, status);
    gains_list_totals(json_set_array(status, "service_totals"), json_set_array(status, "arm_totals"),
                      balancer->logs.ledger);
}

static guint count_threads(const Balancer *balancer)
{
    return balancer->engine->decision ? balancer->engine->decision->outcomes->len : 0;
}

static void count_reasons(json_object *status, const Balancer *balancer)
{
    uint64_t counts[REASON_COUNT] = {0};
    for (guint i = 0; i < count_threads(balancer); i++)
        counts[g_array_index(balancer->engine->decision->outcomes, Outcome, i).reason]++;
    describe_reasons(status, "reasons", counts);
    describe_guard(json_set_object(status, "guard"), counts, balancer->actions);
}

static void describe_settings(json_object *status, const Balancer *balancer)
{
    const GArray *rules = balancer->setup.settings->rules;
    json_object *described = json_set_array(status, "rules");
    for (guint i = 0; i < rules->len; i++) {
        json_object *entry = json_append_object(described);
        json_set_text(entry, "name", g_array_index(rules, Rule, i).name);
        json_set_text(entry, "origin", g_array_index(rules, Rule, i).origin);
        json_set_text(entry, "mode", mode_names[g_array_index(rules, Rule, i).profile.mode]);
        json_set_bool(entry, "matched", thread_info_rule_has_matched(balancer->thread_info, i));
    }
    json_set_bool(status, "reload_failed", balancer->refusal != NULL);
    json_object *warnings = json_set_array(status, "warnings");
    for (guint i = 0; balancer->warnings && i < balancer->warnings->len; i++)
        json_append_text(warnings, balancer->warnings->pdata[i]);
}

json_object *status_describe(const Balancer *balancer)
{
    const Settings *settings = balancer->setup.settings;
    json_object *status = json_object_new_object();
    json_set_text(status, "version", PLBD_VERSION);
    json_set_int(status, "pid", getpid());
    scope_describe(&balancer->scope, json_set_object(status, "scope"));
    json_set_text(status, "mode", mode_names[settings->profile.mode]);
    json_set_bool(status, "suspended", balancer->suspended);
    json_set_bool(status, "paused", balancer->paused);
    json_set_text(status, "standby", balancer->standing_by ? STANDBY_CAUSE : NULL);
    json_set_int(status, "suspensions", (int64_t)balancer->suspensions);
    json_set_text(status, "policy", policy_names[settings->policy]);
    describe_cost(status, balancer);
    json_set_int(status, "ticks", (int64_t)balancer->ticks);
    json_object *sources = json_set_object(status, "sources");
    sources_describe(balancer->sources, sources);
    json_set_text(sources, "model", balancer->setup.model_path ?: "built-in");
    json_object_object_add(status, "topology", topology_to_json(balancer->setup.topology));
    json_set_cpus(status, "exclusive_cpus", &balancer->setup.exclusive);
    describe_migrations(status, balancer->sources);
    describe_leases(status, balancer);
    trial_report_count(json_set_object(status, "trials"), balancer->engine);
    gains_describe_headline(json_set_object(status, "gains"), balancer->logs.ledger, clock_wall_seconds());
    describe_domains(json_set_array(status, "domains"), balancer);
    unit_stats_describe_shares(balancer->unit_stats, json_set_object(status, "cpu_time"));
    hindrances_describe(json_set_object(status, "hindrances"), balancer, json_get(status, "cpu_time"));
    forecaster_describe(balancer->engine->forecaster, json_set_object(status, "forecast"));
    json_object_object_add(status, "accelerator", offload_describe(balancer->offload));
    describe_settings(status, balancer);
    count_reasons(status, balancer);
    return status;
}

json_object *status_describe_privately(const Balancer *balancer, int64_t most_held)
{
    json_object *status = status_describe(balancer);
    json_object *threads = json_set_array(status, "threads");
    size_t limit = most_held < 0 ? MAX_LISTED_THREADS : (size_t)MIN(most_held, MAX_LISTED_THREADS);
    for (guint i = 0; i < count_threads(balancer) && json_length(threads) < limit; i++)
        if (most_held < 0 ||
            lease_find(balancer->leases, g_array_index(balancer->snapshot->threads, ThreadSample, i).id,
                       &(LeaseView){0}))
            status_describe_thread(json_append_object(threads), balancer, i);
    describe_totals(status, balancer);
    trial_report_list_servers(json_set_array(status, "servers"), balancer->engine);
    if (balancer->refusal)
        json_set_text(status, "reload_error", balancer->refusal);
    if (balancer->changes)
        json_object_object_add(status, "reload_changes", json_object_get(balancer->changes));
    return status;
}

json_object *status_describe_publicly(const Balancer *balancer, bool with_totals)
{
    json_object *status = status_describe(balancer);
    if (with_totals)
        describe_totals(status, balancer);
    /* With one busy thread on the machine, these sums are that thread's own counters. */
    json_object *counted = json_get(json_get(status, "sources"), "counted");
    for (const char *const *key = (const char *const[]){"instructions", "cycles", "ipc", NULL}; counted && *key; key++)
        json_set_text(counted, *key, NULL);
    /* These say what kinds of program are running. */
    if (proc_hides_processes()) {
        json_set_object(status, "reasons");
        json_set_array(status, "rules");
        json_set_object(json_get(status, "cpu_time"), "barred");
        json_set_object(json_get(status, "cpu_time"), "reasons");
        json_set_object(json_get(status, "leases"), "actions");
    }
    return status;
}

void status_describe_history(json_object *object, const Balancer *balancer, uint64_t since_usec)
{
    ActionFilter filter = {.within_usec = since_usec ? advance(since_usec, clock_read_usec(CLOCK_REALTIME)) + 1 : 0};
    action_log_list(balancer->logs.leases, &filter, json_set_array(object, "actions"));
    json_object *trials = json_set_array(object, "trials");
    JSON_FOREACH (trial, balancer->logs.trials)
        if ((uint64_t)json_get_int(trial, "time_usec") >= since_usec)
            json_object_array_add(trials, json_object_get(trial));
}
