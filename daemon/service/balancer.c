/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/balancer.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/proc.h"
#include "base/stint.h"
#include "daemon/lease/runtime.h"
#include "daemon/settings/changes.h"
#include "daemon/settings/review.h"
#include "model/decision_log.h"

#define WARNING_GAP_USEC (60 * USEC_PER_SEC)
#define MIN_MOVE_BUDGET_USEC (25 * USEC_PER_MSEC)
#define SLOW_MOVE_BUDGET_USEC (250 * USEC_PER_MSEC)
/* However slow the machine, a tick has time for this many, within the longer budget. */
#define MIN_HOLDS 16

static void release(Balancer *balancer, ThreadId thread, Reason reason)
{
    lease_release(balancer->leases, thread);
    logs_add_action(&balancer->logs, &(Action){.thread = thread, .reason = reason});
}

static void on_birth(const Birth *birth, void *balancer)
{
    lease_repair_child(((Balancer *)balancer)->leases, birth);
}

static void on_release(pid_t tid, void *balancer)
{
    lease_note_release(((Balancer *)balancer)->leases, tid);
}

static void configure_sources(Balancer *balancer)
{
    const Settings *settings = balancer->setup.settings;
    double least_risk = settings->profile.risk;
    ARRAY_FOREACH (Rule, rule, settings->rules)
        least_risk = MIN(least_risk, rule->profile.risk);
    sources_set_net(balancer->sources, &balancer->setup.balancer_model->net,
                    settings->forecast == FORECAST_RULE ? 1 : least_risk);
}

void balancer_adopt_models(Balancer *balancer, bool afresh)
{
    if (afresh)
        forecaster_forget(balancer->engine->forecaster);
    configure_sources(balancer);
}

Balancer *balancer_new(const Scope *scope, Setup *setup, const char *runtime_directory, const char *state_directory,
                       GError **error)
{
    uint64_t restored = 0;
    LeaseTable *leases =
        runtime_restore(runtime_directory, &restored, error) ? lease_table_open(runtime_directory, error) : NULL;
    if (!leases)
        return NULL;
    if (restored > 0)
        log_warning("restored %" G_GUINT64_FORMAT " threads that an earlier plbd left held", restored);

    Balancer *balancer = g_new(Balancer, 1);
    *balancer = (Balancer){
        .scope = *scope,
        .setup = *setup,
        .leases = leases,
        .sources = sources_new(),
        .thread_info = thread_info_new(scope, runtime_directory),
        .engine = engine_new(setup->topology),
        .offload = offload_new(),
        .snapshot = snapshot_new(proc_cpu_limit()),
        .logs = logs_start(setup_read_gains(state_directory)),
        .unit_stats = unit_stats_new(),
        .suspended = true,
        .deferred = g_hash_table_new(NULL, NULL),
        .cpus = cpu_watch_start(),
        .started_usec = clock_now_usec(),
    };
    *setup = (Setup){0};
    setup_read_learned(&balancer->setup, state_directory, balancer->engine);
    return balancer;
}

void balancer_free(Balancer *balancer)
{
    g_clear_pointer(&balancer->trace, trace_writer_free);
    g_clear_pointer(&balancer->decision_log, fclose);
    engine_free(balancer->engine);
    offload_free(balancer->offload);
    thread_info_free(balancer->thread_info);
    sources_close(balancer->sources);
    lease_table_free(balancer->leases);
    snapshot_free(balancer->snapshot);
    logs_clear(&balancer->logs);
    json_object_put(balancer->changes);
    g_free(balancer->refusal);
    g_free(balancer->lease_failure);
    cpu_watch_clear(&balancer->cpus);
    unit_stats_free(balancer->unit_stats);
    g_hash_table_unref(balancer->deferred);
    g_clear_pointer(&balancer->warnings, g_ptr_array_unref);
    setup_clear(&balancer->setup);
    g_free(balancer);
}

News balancer_attend(Balancer *balancer)
{
    News news = sources_drain(balancer->sources);
    if (news.births_lost)
        lease_repair_all(balancer->leases);
    balancer->backlog = news.backlog;
    return news;
}

static void release_all(Balancer *balancer)
{
    g_autoptr(GArray) threads = lease_list(balancer->leases);
    ARRAY_FOREACH (ThreadId, thread, threads)
        release(balancer, *thread, REASON_RESET);
    logs_end_holds(&balancer->logs);
    balancer_attend(balancer);
}

static void drain_births(void *context)
{
    Balancer *balancer = context;
    do
        balancer_attend(balancer);
    while (balancer->backlog);
    /* BPF names every parent, so only without it must children be guessed. */
    if (!balancer->snapshot->traced)
        lease_repair_all(balancer->leases);
}

/* For when no more births will be reported. */
static void settle_children(Balancer *balancer)
{
    if (!balancer->suspended)
        lease_settle_children(balancer->leases, drain_births, balancer);
}

static void begin_afresh(Balancer *balancer, const Topology *topology)
{
    release_all(balancer);
    engine_restart(balancer->engine, topology);
}

/* The policy's homes are drawn on the topology. */
static void adopt_topology(Balancer *balancer, Topology *topology)
{
    begin_afresh(balancer, topology);
    topology_free(balancer->setup.topology);
    balancer->setup.topology = topology;
    thread_info_invalidate(balancer->thread_info);
}

static void place_sources(Balancer *balancer)
{
    Setup *setup = &balancer->setup;
    /* Those that would be usable if none were spare. */
    CpuSet cpus = setup->spare;
    cpuset_intersect(&cpus, &setup->settings->topology.cpus);
    cpuset_subtract(&cpus, &setup->exclusive);
    cpuset_unite(&cpus, &setup->topology->usable);
    CpuSet spare = {0};
    cpuset_add(&spare, sources_place_releaser(balancer->sources, &cpus));
    if (!cpuset_equal(&spare, &setup->spare)) {
        setup->spare = spare;
        adopt_topology(balancer,
                       setup_load_topology(setup, NULL) ?: topology_from_places(LEVEL_AUTO, array_new(CpuPlace)));
    }
    sources_set_topology(balancer->sources, setup->topology);
}

static void replace_topology(Balancer *balancer, Topology *topology)
{
    adopt_topology(balancer, topology);
    place_sources(balancer);
}

static void open_sources(Balancer *balancer)
{
    sources_attach(balancer->sources, &balancer->scope, balancer->setup.settings,
                   &(SourceHooks){on_birth, on_release, balancer});
    lease_table_set_probe(balancer->leases, sources_probe(balancer->sources));
    place_sources(balancer);
    configure_sources(balancer);
    if (balancer->decision_log)
        sources_report_decisions(balancer->sources, NULL);
    balancer->snapshot->time_usec = clock_now_usec();
}

static void close_sources(Balancer *balancer)
{
    lease_table_set_probe(balancer->leases, NULL);
    sources_detach(balancer->sources);
}

/* A lease begun under another threshold can last for minutes, and would hide the effect of this one. */
static bool has_same_risks(const Settings *left, const Settings *right)
{
    for (int rule = -1; rule < (int)MAX(left->rules->len, right->rules->len); rule++)
        if (settings_profile(left, rule)->risk != settings_profile(right, rule)->risk)
            return false;
    return true;
}

void balancer_forget_evidence(Balancer *balancer)
{
    begin_afresh(balancer, balancer->setup.topology);
    bands_clear(&balancer->engine->bands);
    bands_init(&balancer->engine->bands);
}

void balancer_reconfigure(Balancer *balancer, Setup *setup)
{
    g_autoptr(Topology) topology = g_steal_pointer(&setup->topology);
    g_auto(Setup) old = balancer->setup;
    balancer->setup = *setup;
    /* The policy points into it. */
    balancer->setup.topology = g_steal_pointer(&old.topology);
    *setup = (Setup){0};
    const Settings *settings = balancer->setup.settings;
    json_object_put(balancer->changes);
    balancer->changes = settings_list_changes(old.settings, settings);
    if (balancer->setup.model->checksum != old.model->checksum) {
        json_append_text(balancer->changes, "the model is a different one");
        forecaster_forget(balancer->engine->forecaster);
    }
    bool new_sources = settings->use_bpf != old.settings->use_bpf ||
                       settings->use_verdicts != old.settings->use_verdicts ||
                       settings->use_patch != old.settings->use_patch || settings->scoring != old.settings->scoring ||
                       settings->counted_threads != old.settings->counted_threads;
    if (new_sources || settings->policy != old.settings->policy || settings->trials != old.settings->trials ||
        settings->cross_numa != old.settings->cross_numa || !has_same_risks(settings, old.settings) ||
        !topology_equal(topology, balancer->setup.topology))
        replace_topology(balancer, g_steal_pointer(&topology));
    configure_sources(balancer);
    if (new_sources && !balancer->suspended) {
        settle_children(balancer);
        close_sources(balancer);
        open_sources(balancer);
    }
    thread_info_forget_rules(balancer->thread_info);
}

void balancer_yield(Balancer *balancer, const Scope *claim, uint64_t until_usec)
{
    if (!thread_info_claim(balancer->thread_info, claim, until_usec))
        return;
    g_autoptr(GArray) threads = lease_list(balancer->leases);
    ARRAY_FOREACH (ThreadId, thread, threads)
        if (scope_contains(claim, thread->tid))
            release(balancer, *thread, REASON_CLAIMED);
}

void balancer_suspend(Balancer *balancer)
{
    if (balancer->suspended)
        return;
    begin_afresh(balancer, balancer->setup.topology);
    settle_children(balancer);
    lease_maintain(balancer->leases);
    close_sources(balancer);
    unit_stats_rest(balancer->unit_stats);
    balancer->suspended = true;
    balancer->suspensions++;
}

void balancer_resume(Balancer *balancer)
{
    balancer->suspended = false;
    open_sources(balancer);
    thread_info_invalidate(balancer->thread_info);
}

static void note_lease_failure(Balancer *balancer, const GError *error)
{
    g_free(balancer->lease_failure);
    balancer->lease_failure = g_strconcat("no lease was taken: ", error->message, NULL);
    uint64_t now_usec = clock_now_usec();
    if (balancer->warned_usec > 0 && now_usec < balancer->warned_usec + WARNING_GAP_USEC)
        return;
    balancer->warned_usec = now_usec;
    log_warning("%s", balancer->lease_failure);
}

static void hold(Balancer *balancer, const Action *action)
{
    LeaseKind kind = balancer->snapshot->soft ? LEASE_SOFT : LEASE_HARD;
    LeaseRequest request = {
        .thread = action->thread,
        .pid = action->sample->pid,
        .home = action->home,
        .original = action->sample->allowed,
        .kind = action->observe ? LEASE_PAPER : kind,
        .asked = thread_info_asked_mask(balancer->thread_info, action->thread.tid),
    };
    request.is_watched =
        request.kind == LEASE_HARD && !settings_profile(balancer->setup.settings, action->sample->rule)->hold_runtimes;
    g_autoptr(GError) error = NULL;
    bool is_taken = lease_take(balancer->leases, &request, &error);
    if (is_taken && request.kind != LEASE_PAPER)
        g_clear_pointer(&balancer->lease_failure, g_free);
    if (is_taken)
        logs_add_action(&balancer->logs, action);
    else if (error)
        note_lease_failure(balancer, error);
    else if (errno == EINPROGRESS)
        g_hash_table_add(balancer->deferred, GINT_TO_POINTER(action->thread.tid));
}

static void log_action(const Action *action)
{
    g_autofree char *home = action->home ? cpuset_format(action->home) : NULL;
    log_debug("thread %d: %s%s (%s)", action->thread.tid, home ? "hold on " : "release", home ?: "",
              reason_names[action->reason]);
}

/* A hold that there is no time for shows in the next snapshot, and the policy asks again. */
static void act(Balancer *balancer)
{
    uint64_t began_usec = clock_now_usec();
    uint64_t budget_usec = MAX(balancer->setup.settings->interval_usec / 2, MIN_MOVE_BUDGET_USEC);
    unsigned holds = 0;
    g_hash_table_remove_all(balancer->deferred);
    ARRAY_FOREACH (Action, action, balancer->engine->decision->actions) {
        uint64_t allowed_usec = holds < MIN_HOLDS ? MAX(budget_usec, SLOW_MOVE_BUDGET_USEC) : budget_usec;
        holds += action->home != NULL;
        if (action->home && clock_now_usec() > began_usec + allowed_usec) {
            g_hash_table_add(balancer->deferred, GINT_TO_POINTER(action->thread.tid));
            continue;
        }
        if (log_wants(LOG_DEBUG))
            log_action(action);
        balancer->actions[action->reason]++;
        /* Any other release is urgent. */
        if (action->home || action->reason == REASON_TRIAL)
            stint_end_if_long();
        if (action->home)
            hold(balancer, action);
        else
            release(balancer, action->thread, action->reason);
    }
}

/* A trace needs every tick. */
static void arm_sources(Balancer *balancer)
{
    const Decision *decision = balancer->engine->decision;
    const Pacer *pacer = &balancer->engine->pacer;
    sources_keep_probes(balancer->sources, balancer->trace ? PROBES_ALL : pacer->probes, balancer->setup.topology);
    sources_arm(balancer->sources, decision, lease_may_be_inherited(balancer->leases),
                !balancer->trace && pacer->is_dormant);
    sources_await(balancer->sources, decision);
}

static void decide(Balancer *balancer)
{
    const Setup *setup = &balancer->setup;
    const bool *uses_rule = balancer->engine->forecaster->uses_rule;
    bool used_rule[TARGET_COUNT];
    memcpy(used_rule, uses_rule, sizeof used_rule);
    const Batch *batch = engine_begin_tick(balancer->engine, balancer->snapshot, setup->settings);
    offload_score(balancer->offload, &setup->settings->offload, setup->model, batch, balancer->snapshot->time_usec);
    engine_finish_tick(balancer->engine, balancer->snapshot, setup->settings);
    for (int target = 0; setup->settings->forecast == FORECAST_AUTO && target < TARGET_COUNT; target++) {
        if (uses_rule[target] && !used_rule[target])
            log_info("the model forecasts %s migrations worse than the simple rule here, so the rule is used "
                     "until it has learned better",
                     target_names[target]);
        else if (used_rule[target] && !uses_rule[target])
            log_info("the model is used again for %s migrations", target_names[target]);
    }
}

static bool record(const Balancer *balancer, GError **error)
{
    return (!balancer->trace ||
            trace_writer_add(balancer->trace, balancer->snapshot, balancer->engine->forecaster->rows,
                             balancer->setup.topology->places, error)) &&
           (!balancer->decision_log || decision_log_add(balancer->decision_log, balancer->snapshot,
                                                        sources_verdict_source(balancer->sources), error));
}

/* Opening, reading and closing a thread's counters each interrupt its CPU. */
static bool may_be_counted(const ThreadSample *thread, const Setup *setup)
{
    return !(thread->traits & (TRAIT_REALTIME | TRAIT_UNEXAMINED | TRAIT_CLAIMED | TRAIT_SYSTEM)) &&
           settings_profile(setup->settings, thread->rule)->mode != MODE_OFF &&
           topology_place(setup->topology, thread->cpu)->domain >= 0;
}

static void read_threads(Balancer *balancer, Snapshot *snapshot)
{
    const Setup *setup = &balancer->setup;
    sources_sample(balancer->sources, snapshot);
    const GArray *changes = thread_info_update(balancer->thread_info, snapshot, setup->settings, balancer->leases);
    ARRAY_FOREACH (MaskChange, change, changes) {
        stint_end_if_long();
        if (change->has_other_cpuset)
            lease_release(balancer->leases, change->thread);
        lease_check_mask(balancer->leases, change->thread);
    }
    thread_info_annotate(balancer->thread_info, snapshot, setup->settings, balancer->leases);
}

static void mark_exclusive(Snapshot *snapshot, const CpuSet *exclusive)
{
    if (cpuset_is_empty(exclusive))
        return;
    CpuSet shared;
    cpuset_fill(&shared);
    cpuset_subtract(&shared, exclusive);
    ARRAY_FOREACH (ThreadSample, thread, snapshot->threads)
        if (thread->allowed && !cpuset_overlaps(thread->allowed, &shared))
            thread->traits |= TRAIT_EXCLUSIVE;
}

static void take_snapshot(Balancer *balancer)
{
    Snapshot *snapshot = balancer->snapshot;
    read_threads(balancer, snapshot);
    mark_exclusive(snapshot, &balancer->setup.exclusive);
    snapshot->lingering = lease_any_in_force(balancer->leases);
    snapshot->unsettled = (snapshot->lingering && lease_counts(balancer->leases)->active > 0) ||
                          thread_info_is_incomplete(balancer->thread_info);
    ARRAY_FOREACH (ThreadSample, thread, snapshot->threads) {
        thread->deferred = g_hash_table_contains(balancer->deferred, GINT_TO_POINTER(thread->id.tid));
        thread->on_trial = g_hash_table_contains(balancer->logs.on_trial, GINT_TO_POINTER(thread->id.tid));
        thread->may_be_counted = may_be_counted(thread, &balancer->setup);
    }
    sources_count(balancer->sources, snapshot);
}

bool balancer_has_open_traffic(const Balancer *balancer)
{
    const Decision *decision = balancer->engine->decision;
    for (guint i = 0; decision && i < decision->services->len; i++)
        if (traffic_is_open(g_array_index(decision->services, ServiceState, i).traffic))
            return true;
    return false;
}

bool balancer_tick(Balancer *balancer, GError **error)
{
    Topology *topology = cpu_watch_follow(&balancer->cpus, &balancer->setup, balancer->leases, clock_now_usec());
    if (topology)
        replace_topology(balancer, topology);
    balancer_attend(balancer);
    if (!balancer->backlog)
        lease_maintain(balancer->leases);
    stints_begin(balancer_has_open_traffic(balancer));
    take_snapshot(balancer);
    decide(balancer);
    logs_add_results(&balancer->logs, balancer->engine->decision, balancer->snapshot);
    bool was_watching = lease_any_watched(balancer->leases);
    act(balancer);
    /* A tick after the last release, so that a child whose birth was under way has been repaired. */
    if (!was_watching && !lease_any_watched(balancer->leases) && sources_probe(balancer->sources))
        probe_rest_mask_watch(sources_probe(balancer->sources));
    logs_add_tick(&balancer->logs, balancer->engine->decision, balancer->snapshot, balancer->leases);
    lease_renew(balancer->leases);
    unit_stats_add(balancer->unit_stats, balancer->snapshot, balancer->engine->decision);
    arm_sources(balancer);
    stints_end();
    balancer->ticks++;
    return record(balancer, error);
}

void balancer_review_settings(Balancer *balancer)
{
    ReviewedMachine machine = {balancer->setup.topology, sources_ipc_lack(balancer->sources)};
    g_clear_pointer(&balancer->warnings, g_ptr_array_unref);
    balancer->warnings = settings_review(balancer->setup.settings, &machine);
    for (guint i = 0; i < balancer->warnings->len; i++)
        log_warning("%s", (char *)balancer->warnings->pdata[i]);
}

uint64_t balancer_rest_usec(const Balancer *balancer)
{
    return !balancer->engine->decision || balancer->trace ? balancer->setup.settings->interval_usec
                                                          : balancer->engine->pacer.rest_usec;
}

bool balancer_stop(Balancer *balancer, GError **error)
{
    cpu_watch_follow_hotplug(&balancer->cpus, balancer->leases);
    release_all(balancer);
    settle_children(balancer);
    if (balancer->is_pinned)
        lease_settle_children(balancer->leases, NULL, NULL);
    return lease_finish(balancer->leases, error);
}
