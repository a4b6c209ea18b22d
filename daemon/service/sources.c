/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/sources.h"

#include <math.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/proc_source.h"
#include "daemon/lease/preference.h"
#include "daemon/lease/releaser.h"
#include "pmu/counters.h"

/* In a tick. A thread with fewer is seldom in the kernel. */
#define LEAST_SAMPLED_SWITCHES 8

struct Sources {
    Probe *probe;       /* or NULL */
    ProcSource *proc;   /* if there is no probe, unless we are detached */
    Counters *counters; /* or NULL */
    Releaser *releaser; /* or NULL */
    char *probe_lack;
    char *watch_lack; /* why no read of a mask is seen */
    char *ipc_lack;
    const char *soft_lack; /* why leases are affinity masks; NULL if they are preferences */
    uint64_t early_warnings;
    uint64_t spills; /* all but those of the present probe */
    uint64_t traced_switches;
    uint64_t traced_packets;
    MigrationTotals migrations;           /* all but those of the present probe */
    struct probe_mask_counts mask_counts; /* likewise */
};

/* `warning` is NULL if the operator has asked for it. */
static void note_unwatched(Sources *sources, const char *where, const char *warning)
{
    sources->watch_lack = g_strdup_printf("%s a program could read our mask and take it for its CPUs, so nothing is "
                                          "held unless hold_runtimes is set",
                                          where);
    if (warning)
        log_warning("%s; %s", warning, sources->watch_lack);
}

static void open_activity(Sources *sources, const Scope *scope, const Settings *settings, const SourceHooks *hooks)
{
    g_autoptr(GError) error = NULL;
    ProbeOptions options = {settings->use_verdicts, settings->use_patch, settings->scoring, *hooks};
    sources->probe = settings->use_bpf ? probe_open(scope, &options, &error) : NULL;
    if (sources->probe)
        return;
    sources->proc = proc_source_new(scope, hooks);
    sources->probe_lack = g_strconcat("no BPF: ", error ? error->message : "sources.bpf is off", NULL);
    note_unwatched(sources, "without BPF", error ? sources->probe_lack : NULL);
}

static void open_counters(Sources *sources, unsigned max_threads)
{
    Events events;
    g_autoptr(GError) error = NULL;
    if (events_encode(PMU_DEVICES, &events, &error))
        sources->counters = counters_open(&events, max_threads);
    sources->ipc_lack = g_strdup(error ? error->message : counters_state(sources->counters)->ipc_lack);
    /* Most virtual machines are like this, so it is not worth a line in every `plbctl run`, whose summary has it. */
    if (sources->ipc_lack && max_threads > 0 && log_wants(LOG_INFO))
        log_warning("IPC is unknown: %s", sources->ipc_lack);
}

static const char *find_soft_lack(const Sources *sources, const Settings *settings)
{
    if (!settings->use_patch)
        return "sources.patch is off";
    if (!sources->probe || !probe_abilities(sources->probe)->has_preferences)
        return "preferred CPUs need plbd's kernel patch, and BPF";
    return preference_clear(0) ? NULL : "the kernel has our patch, but a syscall filter keeps us from it";
}

Sources *sources_new(void)
{
    Sources *sources = g_new0(Sources, 1);
    sources->soft_lack = "plbd has been paused since it started";
    return sources;
}

void sources_attach(Sources *sources, const Scope *scope, const Settings *settings, const SourceHooks *hooks)
{
    open_activity(sources, scope, settings, hooks);
    open_counters(sources, (unsigned)settings->counted_threads);
    sources->soft_lack = find_soft_lack(sources, settings);
}

Probe *sources_probe(const Sources *sources)
{
    return sources->probe;
}

int sources_place_releaser(Sources *sources, const CpuSet *cpus)
{
    g_autoptr(GError) error = NULL;
    if (sources->releaser)
        releaser_place(sources->releaser, cpus);
    else if (sources->probe && sources->soft_lack && !sources->watch_lack)
        sources->releaser = releaser_start(sources->probe, cpus, &error);
    if (error)
        note_unwatched(sources, "here", error->message);
    return sources->releaser ? releaser_spare_cpu(sources->releaser) : -1;
}

static struct probe_mask_counts count_mask_reads(const Sources *sources)
{
    const struct probe_mask_counts *before = &sources->mask_counts;
    struct probe_mask_counts now = sources->probe ? probe_mask_counts(sources->probe) : (struct probe_mask_counts){0};
    return (struct probe_mask_counts){before->reads + now.reads, before->waits + now.waits,
                                      before->timeouts + now.timeouts, before->wait_ns + now.wait_ns};
}

void sources_detach(Sources *sources)
{
    sources->migrations = sources_migrations(sources);
    sources->mask_counts = count_mask_reads(sources);
    sources->spills += sources->probe ? probe_spills(sources->probe) : 0;
    g_clear_pointer(&sources->releaser, releaser_stop);
    g_clear_pointer(&sources->probe, probe_close);
    g_clear_pointer(&sources->proc, proc_source_free);
    g_clear_pointer(&sources->counters, counters_close);
    g_clear_pointer(&sources->probe_lack, g_free);
    g_clear_pointer(&sources->watch_lack, g_free);
    g_clear_pointer(&sources->ipc_lack, g_free);
}

void sources_close(Sources *sources)
{
    sources_detach(sources);
    g_free(sources);
}

void sources_set_topology(Sources *sources, const Topology *topology)
{
    if (sources->probe)
        probe_set_places(sources->probe, topology->places);
}

int sources_descriptor(const Sources *sources)
{
    return sources->probe ? probe_descriptor(sources->probe) : -1;
}

News sources_drain(Sources *sources)
{
    if (!sources->probe)
        return (News){.births_lost = sources->proc && !proc_source_drain(sources->proc)};
    News news = probe_drain(sources->probe);
    sources->early_warnings += news.imminent;
    return news;
}

void sources_sample(Sources *sources, Snapshot *snapshot)
{
    snapshot_begin(snapshot, clock_now_usec());
    snapshot->traced = sources->probe != NULL;
    snapshot->soft = !sources->soft_lack;
    snapshot->has_pmu = sources->counters && !sources->ipc_lack;
    snapshot->seed = g_random_int();
    snapshot->wakes_unsampled = snapshot->switches_unseen = false;
    if (sources->probe)
        probe_sample(sources->probe, snapshot);
    else
        proc_source_sample(sources->proc, snapshot);
    ARRAY_FOREACH (ThreadSample, thread, snapshot->threads)
        thread->traits |= sources->watch_lack ? TRAIT_UNWATCHED : 0;
    ARRAY_FOREACH (CpuSample, cpu, snapshot->cpus) {
        sources->traced_switches += cpu->switches;
        sources->traced_packets += cpu->packets;
    }
}

const char *sources_watch_lack(const Sources *sources)
{
    return sources->watch_lack;
}

const char *sources_ipc_lack(const Sources *sources)
{
    return sources->ipc_lack;
}

/* A trial has nothing else to go by for such a thread, and the kernel's own samples are too few to see a gain by half.
 */
static bool needs_mode_samples(const ThreadSample *thread)
{
    return thread->on_trial && thread->may_be_counted && thread->messages == 0 && thread->user_instructions == 0 &&
           thread->switches >= LEAST_SAMPLED_SWITCHES;
}

void sources_count(Sources *sources, Snapshot *snapshot)
{
    if (sources->counters)
        counters_sample(sources->counters, snapshot);
    ARRAY_FOREACH (ThreadSample, thread, snapshot->threads) {
        if (sources->probe && needs_mode_samples(thread))
            probe_sample_modes(sources->probe, thread->cpu);
        sources->migrations.by_cause[CAUSE_UNKNOWN] += thread->migrations[CAUSE_UNKNOWN];
        sources->migrations.by_distance[DISTANCE_UNKNOWN] += thread->migrations[CAUSE_UNKNOWN];
    }
}

void sources_keep_probes(Sources *sources, Probes probes, const Topology *topology)
{
    if (!sources->probe)
        return;
    probe_sample_wakes(sources->probe, probes == PROBES_ALL);
    if (probe_trace_switches(sources->probe, probes != PROBES_NONE))
        sources_set_topology(sources, topology);
}

void sources_set_net(Sources *sources, const DecisionNet *net, double alarming_risk)
{
    if (sources->probe)
        probe_set_net(sources->probe, net, alarming_risk);
}

void sources_await(Sources *sources, const Decision *decision)
{
    bool scores = sources_see_verdicts(sources) && probe_abilities(sources->probe)->scoring != SCORING_OFF;
    for (guint i = 0; scores && i < decision->outcomes->len; i++)
        probe_await(sources->probe, i, g_array_index(decision->outcomes, Outcome, i).reason == REASON_LOW_RISK);
}

bool sources_report_decisions(Sources *sources, GError **error)
{
    if (!sources_see_verdicts(sources))
        return fail(error, "the load balancer's decisions cannot be recorded: %s",
                    sources->probe ? probe_verdicts_lack(sources->probe) : sources->probe_lack);
    probe_report_decisions(sources->probe);
    return true;
}

void sources_arm(Sources *sources, const Decision *decision, bool report_births, bool dormant)
{
    const GArray *watches = decision->watches;
    if (!sources->probe)
        return;
    int idle_cpu = -1;
    for (guint cpu = 0; cpu < watches->len; cpu++) {
        const Watch *watch = &g_array_index(watches, Watch, cpu);
        probe_watch(sources->probe, (int)cpu, watch->peer, watch->max_wait_usec, watch->is_packed);
        if (watch->is_packed && !g_array_index(watches, Watch, watch->peer).is_packed)
            idle_cpu = watch->peer;
    }
    probe_time_bursts(sources->probe, idle_cpu);
    probe_measure_trial(sources->probe, decision->trial_tick_usec > 0);
    probe_arm(sources->probe, report_births, dormant);
}

MigrationTotals sources_migrations(const Sources *sources)
{
    MigrationTotals totals = sources->probe ? probe_migrations(sources->probe) : (MigrationTotals){0};
    migration_totals_add(&totals, &sources->migrations);
    return totals;
}

static void describe_counters(const CountersState *state, json_object *object)
{
    json_object *counted = json_set_object(object, "counted");
    json_set_int(counted, "threads", state->threads);
    json_set_int(counted, "migrations", (int64_t)state->migrations);
    json_set_number(counted, "instructions", state->cycles > 0 ? (double)state->instructions : NAN);
    json_set_number(counted, "cycles", state->cycles > 0 ? (double)state->cycles : NAN);
    json_set_number(counted, "ipc", state->cycles > 0 ? (double)state->instructions / (double)state->cycles : NAN);
}

bool sources_see_verdicts(const Sources *sources)
{
    return sources->probe && !probe_verdicts_lack(sources->probe);
}

const char *sources_verdict_source(const Sources *sources)
{
    static const char *const names[] = {
        [VERDICTS_NONE] = "none", [VERDICTS_FEXIT] = "fexit", [VERDICTS_TRACEPOINT] = "tracepoint"};
    return names[sources->probe ? probe_abilities(sources->probe)->verdicts : VERDICTS_NONE];
}

static void describe_scoring(const Sources *sources, json_object *object)
{
    const ProbeAbilities *abilities = probe_abilities(sources->probe);
    json_set_text(object, "scoring", scoring_names[abilities->scoring]);
    json_set_number(object, "kernel_score_ns", abilities->score_cost_ns);
    json_set_int(object, "early_warnings", (int64_t)sources->early_warnings);
    json_set_int(object, "unrecorded_decisions", (int64_t)probe_lost_reports(sources->probe));
}

static void describe_mask_watch(const Sources *sources, json_object *object, json_object *lacks)
{
    static const char *const names[] = {[MASK_WATCH_NONE] = "none",
                                        [MASK_WATCH_SYSCALLS] = "syscalls",
                                        [MASK_WATCH_KPROBE] = "kprobe",
                                        [MASK_WATCH_FENTRY] = "fentry"};
    struct probe_mask_counts counts = count_mask_reads(sources);
    json_set_text(object, "mask_reads", names[sources->probe ? probe_mask_watch(sources->probe) : MASK_WATCH_NONE]);
    json_set_bool(object, "watching_mask_reads", sources->probe && probe_watches_mask_reads(sources->probe));
    json_set_int(object, "mask_reads_seen", (int64_t)counts.reads);
    json_set_int(object, "spills", (int64_t)sources->spills + (sources->probe ? probe_spills(sources->probe) : 0));
    json_set_int(object, "mask_waits", (int64_t)counts.waits);
    json_set_int(object, "mask_wait_timeouts", (int64_t)counts.timeouts);
    json_set_int(object, "mask_wait_ns", (int64_t)counts.wait_ns);
    g_autofree char *lack =
        sources->releaser ? releaser_describe_lack(sources->releaser) : g_strdup(sources->watch_lack);
    if (lack)
        json_set_text(lacks, "mask_reads", lack);
}

void sources_describe(const Sources *sources, json_object *object)
{
    const CountersState *state = sources->counters ? counters_state(sources->counters) : NULL;
    bool counts = state && !state->migrations_lack;
    const char *without_probe = sources->proc ? "proc" : "none";
    json_set_text(object, "verdicts", sources_verdict_source(sources));
    if (sources_see_verdicts(sources))
        describe_scoring(sources, object);
    json_set_text(object, "activity", sources->probe ? "bpf" : without_probe);
    json_set_text(object, "ipc", sources->ipc_lack || !state ? "unknown" : "perf");
    json_set_text(object, "migrations", sources->probe ? "bpf" : counts ? "perf" : without_probe);
    json_set_text(object, "binding", sources->soft_lack ? "sched_setaffinity" : "sched_setmigration");
    json_set_int(object, "traced_switches", (int64_t)sources->traced_switches);
    json_set_int(object, "traced_packets", (int64_t)sources->traced_packets);
    json_object *lacks = json_set_object(object, "lacks");
    describe_mask_watch(sources, object, lacks);
    if (sources->soft_lack)
        json_set_text(lacks, "binding", sources->soft_lack);
    if (sources->probe_lack)
        json_set_text(lacks, "activity", sources->probe_lack);
    if (sources->probe && !sources_see_verdicts(sources))
        json_set_text(lacks, "verdicts", probe_verdicts_lack(sources->probe));
    if (sources->ipc_lack)
        json_set_text(lacks, "ipc", sources->ipc_lack);
    if (sources->probe)
        json_set_int(object, "unseen_threads", (int64_t)probe_lost_threads(sources->probe));
    if (counts)
        describe_counters(state, object);
}
