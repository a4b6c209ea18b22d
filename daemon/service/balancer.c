/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/balancer.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/proc.h"
#include "daemon/lease/runtime.h"
#include "daemon/settings/review.h"
#include "model/decision_log.h"

#define HOTPLUG_CHECK_USEC USEC_PER_SEC
#define WARNING_GAP_USEC (60 * USEC_PER_SEC)
#define MIN_MOVE_BUDGET_USEC (25 * USEC_PER_MSEC)
#define SLOW_MOVE_BUDGET_USEC (250 * USEC_PER_MSEC)
/* However slow the machine, a tick has time for this many, within the longer budget. */
#define MIN_HOLDS 16

static void release(Balancer *balancer, ThreadId thread, Reason reason)
{
    lease_release(balancer->leases, thread);
    sources_mark_held(balancer->sources, thread.tid, false);
    deeds_add(balancer->deeds, &(Action){.thread = thread, .reason = reason});
}

static void on_birth(const Birth *birth, void *balancer)
{
    lease_repair_child(((Balancer *)balancer)->leases, birth);
}

/* This races with a library's constructor, so it cannot wait for a tick; that lets go of the rest of the process. */
static void on_exposure(const Exposure *exposure, void *context)
{
    Balancer *balancer = context;
    const pid_t tids[] = {exposure->tid, exposure->pid};
    for (size_t i = 0; i < G_N_ELEMENTS(tids); i++) {
        ThreadId thread;
        if (!lease_find_narrowed(balancer->leases, tids[i], &thread))
            continue;
        if (exposure->has_read)
            lease_release_seen(balancer->leases, thread);
        Reason reason = exposure->has_read ? REASON_RUNTIME : REASON_TOO_YOUNG;
        release(balancer, thread, reason);
        balancer->actions[reason]++;
    }
}

static void configure_sources(Balancer *balancer)
{
    const Settings *settings = balancer->setup.settings;
    sources_set_starting_time(balancer->sources, settings->profile.min_age_usec);
    double least_risk = settings->profile.risk;
    ARRAY_FOREACH (Rule, rule, settings->rules)
        least_risk = MIN(least_risk, rule->profile.risk);
    sources_set_net(balancer->sources, &balancer->setup.balancer_model->net,
                    settings->forecast == FORECAST_RULE ? 1 : least_risk);
}

void balancer_adopt_models(Balancer *balancer)
{
    forecaster_forget_scores(balancer->forecaster);
    configure_sources(balancer);
}

static void open_sources(Balancer *balancer)
{
    sources_attach(balancer->sources, &balancer->scope, balancer->setup.settings,
                   &(SourceHooks){on_birth, on_exposure, balancer});
    sources_set_topology(balancer->sources, balancer->setup.topology);
    configure_sources(balancer);
    if (balancer->decision_log)
        sources_report_decisions(balancer->sources, NULL);
    balancer->pacer = (Pacer){0};
    balancer->blind = false;
    balancer->snapshot->time_usec = clock_now_usec();
}

Balancer *balancer_new(const Scope *scope, Setup *setup, const char *runtime_directory, GError **error)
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
        .census = census_new(scope, runtime_directory),
        .forecaster = forecaster_new(),
        .policy = policy_new(setup->topology),
        .snapshot = snapshot_new(proc_cpu_limit()),
        .deeds = deeds_new(),
        .ledger = ledger_new(),
        .suspended = true,
        .deferred = g_hash_table_new(NULL, NULL),
        .started_usec = clock_now_usec(),
    };
    *setup = (Setup){0};
    proc_read_online_cpus(&balancer->online);
    return balancer;
}

void balancer_free(Balancer *balancer)
{
    g_clear_pointer(&balancer->trace, trace_writer_free);
    g_clear_pointer(&balancer->decision_log, fclose);
    policy_free(balancer->policy);
    forecaster_free(balancer->forecaster);
    census_free(balancer->census);
    sources_close(balancer->sources);
    lease_table_free(balancer->leases);
    snapshot_free(balancer->snapshot);
    deeds_free(balancer->deeds);
    ledger_free(balancer->ledger);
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
    balancer_attend(balancer);
}

static void drain_births(void *context)
{
    Balancer *balancer = context;
    do
        balancer_attend(balancer);
    while (balancer->backlog);
    /* BPF names every parent, so only without it must heirs be guessed. */
    if (!balancer->snapshot->traced)
        lease_repair_all(balancer->leases);
}

/* For when no more births will be reported. */
static void settle_heirs(Balancer *balancer)
{
    if (!balancer->suspended)
        lease_settle_heirs(balancer->leases, drain_births, balancer);
}

static void begin_afresh(Balancer *balancer, const Topology *topology)
{
    release_all(balancer);
    policy_free(balancer->policy);
    balancer->policy = policy_new(topology);
    balancer->decision = NULL;
}

/* The policy's homes are drawn on the topology. */
static void replace_topology(Balancer *balancer, Topology *topology)
{
    begin_afresh(balancer, topology);
    topology_free(balancer->setup.topology);
    balancer->setup.topology = topology;
    sources_set_topology(balancer->sources, topology);
    census_invalidate(balancer->census);
}

/* Risk only starts a lease, so those begun under another threshold would hide the effect of this one. */
static bool has_same_risks(const Settings *left, const Settings *right)
{
    for (int rule = -1; rule < (int)MAX(left->rules->len, right->rules->len); rule++)
        if (settings_profile(left, rule)->risk != settings_profile(right, rule)->risk)
            return false;
    return true;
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
    bool new_sources = settings->use_bpf != old.settings->use_bpf ||
                       settings->use_verdicts != old.settings->use_verdicts ||
                       settings->use_patch != old.settings->use_patch || settings->scoring != old.settings->scoring ||
                       settings->counted_threads != old.settings->counted_threads;
    if (new_sources || settings->policy != old.settings->policy || settings->cross_numa != old.settings->cross_numa ||
        !has_same_risks(settings, old.settings) || !topology_equal(topology, balancer->setup.topology))
        replace_topology(balancer, g_steal_pointer(&topology));
    if (balancer->setup.model->checksum != old.model->checksum)
        forecaster_forget_scores(balancer->forecaster);
    configure_sources(balancer);
    if (new_sources && !balancer->suspended) {
        settle_heirs(balancer);
        sources_detach(balancer->sources);
        open_sources(balancer);
    }
    census_forget_rules(balancer->census);
}

void balancer_suspend(Balancer *balancer)
{
    if (balancer->suspended)
        return;
    begin_afresh(balancer, balancer->setup.topology);
    settle_heirs(balancer);
    lease_maintain(balancer->leases);
    sources_detach(balancer->sources);
    ledger_rest(balancer->ledger);
    balancer->suspended = true;
    balancer->suspensions++;
}

void balancer_resume(Balancer *balancer)
{
    balancer->suspended = false;
    open_sources(balancer);
    census_invalidate(balancer->census);
}

static void warn_seldom(Balancer *balancer, const char *what, const GError *error)
{
    uint64_t now_usec = clock_now_usec();
    if (balancer->warned_usec > 0 && now_usec < balancer->warned_usec + WARNING_GAP_USEC)
        return;
    balancer->warned_usec = now_usec;
    log_warning("%s: %s", what, error->message);
}

static void follow_hotplug(Balancer *balancer, uint64_t now_usec)
{
    CpuSet online;
    if (now_usec < balancer->online_read_usec + HOTPLUG_CHECK_USEC)
        return;
    balancer->online_read_usec = now_usec;
    if (!proc_read_online_cpus(&online) || cpuset_equal(&online, &balancer->online))
        return;
    balancer->online = online;
    lease_regrow(balancer->leases);
    g_autoptr(GError) error = NULL;
    Topology *topology = topology_load(NULL, &balancer->setup.settings->topology, &error);
    if (topology)
        log_info("the online CPUs have changed: there are now %u domains", topology->domains->len);
    else
        log_warning("the online CPUs have changed, and nothing will be held: %s", error->message);
    replace_topology(balancer, topology ?: topology_from_places(LEVEL_AUTO, array_new(CpuPlace)));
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
        .asked = census_asked_mask(balancer->census, action->thread.tid),
    };
    /* First, so that no fork or load of code goes unseen. */
    if (!sources_mark_held(balancer->sources, action->thread.tid, request.kind == LEASE_HARD))
        return;
    g_autoptr(GError) error = NULL;
    if (lease_take(balancer->leases, &request, &error))
        deeds_add(balancer->deeds, action);
    else if (error)
        warn_seldom(balancer, "no lease was taken", error);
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
    ARRAY_FOREACH (Action, action, balancer->decision->actions) {
        uint64_t allowed_usec = holds < MIN_HOLDS ? MAX(budget_usec, SLOW_MOVE_BUDGET_USEC) : budget_usec;
        holds += action->home != NULL;
        if (action->home && clock_now_usec() > began_usec + allowed_usec) {
            g_hash_table_add(balancer->deferred, GINT_TO_POINTER(action->thread.tid));
            continue;
        }
        if (log_wants(LOG_DEBUG))
            log_action(action);
        balancer->actions[action->reason]++;
        if (action->home)
            hold(balancer, action);
        else
            release(balancer, action->thread, action->reason);
    }
}

static void set_pace(Balancer *balancer)
{
    /* A trace needs every tick. */
    if (!balancer->trace)
        pacer_update(&balancer->pacer, balancer->snapshot, balancer->decision,
                     lease_any_in_force(balancer->leases) || census_is_incomplete(balancer->census));
    sources_arm(balancer->sources, balancer->decision->watches, lease_may_be_inherited(balancer->leases),
                balancer->pacer.pace == PACE_DORMANT);
    sources_await(balancer->sources, balancer->decision);
    balancer->blind = balancer->pacer.pace == PACE_BLIND;
    if (balancer->blind)
        sources_close_eyes(balancer->sources);
}

static const Risk *forecast(Balancer *balancer)
{
    const Setup *setup = &balancer->setup;
    Forecaster *forecaster = balancer->forecaster;
    bool used_rule[TARGET_COUNT];
    memcpy(used_rule, forecaster->uses_rule, sizeof used_rule);
    const Risk *risks = forecaster_update(forecaster, setup->model, setup->settings->forecast, balancer->snapshot,
                                          &setup->topology->online);
    for (int target = 0; setup->settings->forecast == FORECAST_AUTO && target < TARGET_COUNT; target++) {
        if (forecaster->uses_rule[target] && !used_rule[target])
            log_info("the model forecasts %s migrations worse than the simple rule here, so the rule is used; "
                     "plb-model retrain can mend that",
                     target_names[target]);
        else if (used_rule[target] && !forecaster->uses_rule[target])
            log_info("the model is used again for %s migrations", target_names[target]);
    }
    return risks;
}

static bool record(const Balancer *balancer, GError **error)
{
    return (!balancer->trace || trace_writer_add(balancer->trace, balancer->snapshot, balancer->forecaster->rows,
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

bool balancer_tick(Balancer *balancer, GError **error)
{
    Snapshot *snapshot = balancer->snapshot;
    if (balancer->blind) {
        sources_open_eyes(balancer->sources, balancer->setup.topology);
        snapshot->time_usec = clock_now_usec();
        balancer->blind = false;
        return true;
    }
    follow_hotplug(balancer, clock_now_usec());
    balancer_attend(balancer);
    if (!balancer->backlog)
        lease_maintain(balancer->leases);

    const Setup *setup = &balancer->setup;
    sources_sample(balancer->sources, snapshot);
    census_annotate(balancer->census, snapshot, setup->settings, balancer->leases);
    ARRAY_FOREACH (ThreadSample, thread, snapshot->threads) {
        thread->deferred = g_hash_table_contains(balancer->deferred, GINT_TO_POINTER(thread->id.tid));
        thread->may_be_counted = may_be_counted(thread, setup);
    }
    sources_count(balancer->sources, snapshot);
    balancer->decision = policy_decide(balancer->policy, snapshot, forecast(balancer), setup->settings);
    act(balancer);
    lease_renew(balancer->leases);
    ledger_add(balancer->ledger, snapshot, balancer->decision);
    set_pace(balancer);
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
    uint64_t interval_usec = balancer->setup.settings->interval_usec;
    bool just_woke = balancer->pacer.pace == PACE_BLIND && !balancer->blind;
    return just_woke ? interval_usec : pacer_rest_usec(&balancer->pacer, interval_usec, balancer->snapshot->traced);
}

bool balancer_stop(Balancer *balancer, GError **error)
{
    CpuSet online;
    if (proc_read_online_cpus(&online) && !cpuset_equal(&online, &balancer->online))
        lease_regrow(balancer->leases);
    release_all(balancer);
    settle_heirs(balancer);
    return lease_finish(balancer->leases, error);
}
