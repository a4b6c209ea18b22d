/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/sources.h"

#include <math.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/proc_source.h"
#include "daemon/lease/preference.h"
#include "daemon/policy/constants.h"
#include "kpatch/mask_rewriter.h"
#include "kpatch/probe.h"
#include "pmu/counters.h"

struct Sources {
    Probe *probe;           /* or NULL */
    ProcSource *proc;       /* if there is no probe, unless we are detached */
    Counters *counters;     /* or NULL */
    MaskRewriter *rewriter; /* or NULL */
    char *probe_lack;
    char *rewriter_lack;
    char *ipc_lack;
    const char *soft_lack; /* why leases are affinity masks; NULL if they are preferences */
    uint64_t drained_usec; /* every birth before this has been reported */
    uint64_t early_warnings;
    uint64_t traced_switches;
    uint64_t traced_packets;
    MigrationTotals migrations; /* all but those of the present probe */
};

static void open_activity(Sources *sources, const Scope *scope, const Settings *settings, const SourceHooks *hooks)
{
    g_autoptr(GError) error = NULL;
    ProbeOptions options = {settings->use_verdicts, settings->use_patch, settings->scoring, *hooks};
    sources->probe = settings->use_bpf ? probe_open(scope, &options, &error) : NULL;
    if (sources->probe)
        return;
    sources->proc = proc_source_new(scope, hooks);
    sources->probe_lack = g_strconcat("no BPF: ", error ? error->message : "sources.bpf is off", NULL);
    if (error)
        log_warning("%s; working from /proc, so only lone CPU-bound threads are held", sources->probe_lack);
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

void sources_detach(Sources *sources)
{
    sources->migrations = sources_migrations(sources);
    g_clear_pointer(&sources->probe, probe_close);
    g_clear_pointer(&sources->proc, proc_source_free);
    g_clear_pointer(&sources->counters, counters_close);
    g_clear_pointer(&sources->rewriter, mask_rewriter_close);
    g_clear_pointer(&sources->probe_lack, g_free);
    g_clear_pointer(&sources->rewriter_lack, g_free);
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
    uint64_t began_usec = clock_now_usec();
    News news = probe_drain(sources->probe);
    if (!news.backlog)
        sources->drained_usec = began_usec;
    sources->early_warnings += news.imminent;
    return news;
}

void sources_sample(Sources *sources, Snapshot *snapshot)
{
    snapshot_begin(snapshot, clock_now_usec());
    snapshot->traced = sources->probe != NULL;
    snapshot->soft = !sources->soft_lack;
    if (sources->probe)
        probe_sample(sources->probe, snapshot);
    else
        proc_source_sample(sources->proc, snapshot);
    ARRAY_FOREACH (CpuSample, cpu, snapshot->cpus) {
        sources->traced_switches += cpu->switches;
        sources->traced_packets += cpu->packets;
    }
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
           thread->switches >= MIN_WAKE_SAMPLES;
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

void sources_detach_hot(Sources *sources)
{
    if (sources->probe)
        probe_detach_hot(sources->probe);
}

void sources_attach_hot(Sources *sources, const Topology *topology)
{
    g_autoptr(GError) error = NULL;
    if (sources->probe && !probe_attach_hot(sources->probe, &error))
        log_warning("no BPF: %s", error->message);
    sources_set_topology(sources, topology);
}

void sources_sample_wakes(Sources *sources, bool wanted)
{
    if (sources->probe)
        probe_sample_wakes(sources->probe, wanted);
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

void sources_set_starting_time(Sources *sources, uint64_t usec)
{
    if (sources->probe)
        probe_set_starting_time(sources->probe, usec);
}

bool sources_mark_held(Sources *sources, pid_t tid, bool held)
{
    if (sources->rewriter && !held)
        mask_rewriter_end(sources->rewriter, tid);
    return !sources->probe || probe_mark_held(sources->probe, tid, held);
}

void sources_open_rewriter(Sources *sources, const Settings *settings)
{
    if (sources->rewriter || sources->rewriter_lack || !sources->probe || !settings->rewrite_masks)
        return;
    g_autoptr(GError) error = NULL;
    sources->rewriter = mask_rewriter_open(settings->use_verdicts, &error);
    if (sources->rewriter) {
        log_info("a JVM is busy: while its threads are held, sched_getaffinity will give them their original masks");
        return;
    }
    sources->rewriter_lack = g_strconcat("masks cannot be rewritten: ", error->message, NULL);
    log_warning("%s. A JVM is left alone unless it is started with -XX:ActiveProcessorCount", sources->rewriter_lack);
}

bool sources_rewrite_masks(const Sources *sources)
{
    return sources->rewriter != NULL;
}

bool sources_rewrite_mask(Sources *sources, const ThreadSample *thread, const CpuSet *home)
{
    pid_t host_tid = sources->rewriter ? probe_host_tid(sources->probe, thread->id.tid) : 0;
    return host_tid != 0 && mask_rewriter_begin(sources->rewriter, thread->id.tid, host_tid, home, thread->allowed);
}

void sources_arm(Sources *sources, const Decision *decision, bool report_births, bool dormant)
{
    const GArray *watches = decision->watches;
    if (!sources->probe)
        return;
    for (guint cpu = 0; cpu < watches->len; cpu++) {
        const Watch *watch = &g_array_index(watches, Watch, cpu);
        probe_watch(sources->probe, (int)cpu, watch->peer, watch->max_wait_usec, watch->usual_queue);
    }
    probe_measure_trial(sources->probe, decision->trial_tick_usec > 0);
    probe_arm(sources->probe, report_births, dormant);
    if (sources->rewriter)
        mask_rewriter_maintain(sources->rewriter, sources->drained_usec);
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

static void describe_mask_watch(const Sources *sources, json_object *object)
{
    static const char *const names[] = {
        [MASK_READS_UNSEEN] = "none", [MASK_READS_SYSCALLS] = "syscalls", [MASK_READS_FENTRY] = "fentry"};
    const ProbeAbilities *abilities = sources->probe ? probe_abilities(sources->probe) : &(ProbeAbilities){0};
    json_set_text(object, "code_loads", abilities->sees_loads ? "bpf" : sources->proc ? "proc" : "none");
    json_set_text(object, "mask_reads", names[abilities->mask_reads]);
    json_set_bool(object, "watching_mask_reads", sources->probe && probe_watches_mask_reads(sources->probe));
    json_set_int(object, "mask_reads_seen", sources->probe ? (int64_t)probe_mask_reads(sources->probe) : 0);
    const MaskRewriter *rewriter = sources->rewriter;
    json_set_text(object, "mask_rewrites", rewriter ? mask_rewriter_source(rewriter) : "none");
    json_set_int(object, "masks_rewritten", rewriter ? (int64_t)mask_rewriter_rewritten(rewriter) : 0);
    json_set_int(object, "mask_rewrites_missed", rewriter ? (int64_t)mask_rewriter_missed(rewriter) : 0);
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
    describe_mask_watch(sources, object);
    json_object *lacks = json_set_object(object, "lacks");
    if (sources->soft_lack)
        json_set_text(lacks, "binding", sources->soft_lack);
    if (sources->probe_lack)
        json_set_text(lacks, "activity", sources->probe_lack);
    if (sources->probe && !sources_see_verdicts(sources))
        json_set_text(lacks, "verdicts", probe_verdicts_lack(sources->probe));
    if (sources->rewriter_lack)
        json_set_text(lacks, "mask_rewrites", sources->rewriter_lack);
    if (sources->ipc_lack)
        json_set_text(lacks, "ipc", sources->ipc_lack);
    if (sources->probe)
        json_set_int(object, "unseen_threads", (int64_t)probe_lost_threads(sources->probe));
    if (counts)
        describe_counters(state, object);
}
