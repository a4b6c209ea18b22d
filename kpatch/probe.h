/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Loads the BPF programs, and turns what they gather into snapshots. */
#pragma once

#include "base/scope.h"
#include "base/snapshot.h"

typedef struct Probe Probe;

typedef struct {
    bool with_verdicts;
    bool with_patch;
    Scoring scoring;
    /* Without these it only measures: nothing runs at a switch or a wake-up, and it has totals but no samples. */
    SourceHooks hooks;
} ProbeOptions;

typedef enum {
    VERDICTS_NONE,
    VERDICTS_FEXIT,
    VERDICTS_TRACEPOINT,
} VerdictSource;

typedef struct {
    VerdictSource verdicts;
    Scoring scoring;      /* never SCORING_AUTO. For the daemon, probe_sample() scores. */
    double score_cost_ns; /* in the kernel, as measured; NAN while scoring is off */
    bool has_preferences; /* BTF shows our patch's syscall */
} ProbeAbilities;

typedef struct {
    pid_t tid;
    uint64_t time_usec;
    int from_cpu;
    int to_cpu;
} ThreadMove;

typedef struct {
    pid_t tid;
    uint64_t time_usec;
    int cpu;
    uint64_t start_usec;
    uint64_t run_ns; /* in all its life */
    char name[THREAD_NAME_SIZE];
} ThreadSighting;

typedef struct {
    uint64_t run_ns;
    uint64_t wait_ns;
    uint64_t user_ns;
    uint64_t messages;
} WorkTotals;

/* An error says what the machine lacks. Everything is detached when the probe is closed or the process dies. */
Probe *probe_open(const Scope *scope, const ProbeOptions *options, GError **error);
void probe_close(Probe *probe);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Probe, probe_close)

/* `places` is an array of CpuPlace. Until it is given, distances are unknown. */
void probe_set_places(Probe *probe, const GArray *places);

/* Signalled by an alarm, and when a held thread forks or is released. */
int probe_descriptor(const Probe *probe);
/* Calls the hooks, and keeps wake-ups for the next snapshot. */
News probe_drain(Probe *probe);
/* Fills in the threads, CPUs and wake-ups of a snapshot that has been begun. */
void probe_sample(Probe *probe, Snapshot *snapshot);

/* Attaches or detaches the program on every switch. Gives true if it has been attached anew: then call
 * probe_set_places(). Without it, no thread is found but by a migration, a birth or an exec. */
bool probe_trace_switches(Probe *probe, bool wanted);
/* The same for those on wake-ups, packets and sends. */
void probe_sample_wakes(Probe *probe, bool wanted);

/* Measures the time that a thread waits on `cpu` while `peer` (-1 for none) is idle. Rings once that has gone on for
 * `max_wait_usec`. On a CPU that `is_packed`, only a burst counts, and it spills: see kpatch/bpf/bursts.h. */
void probe_watch(Probe *probe, int cpu, int peer, uint64_t max_wait_usec, bool is_packed);
/* Call after the watches are set, with the peer of a packed CPU; or -1. */
void probe_time_bursts(Probe *probe, int idle_cpu);
uint32_t probe_spills(const Probe *probe);
/* While `dormant`, wake-ups go unsampled, and a thread that turns busy rings the alarm. */
void probe_arm(Probe *probe, bool report_births, bool dormant);
/* Whether modes may go on being sampled; or, by a probe that only measures, sends on sockets be counted and requests
 * timed. */
void probe_measure_trial(Probe *probe, bool wanted);
/* Until that ends, samples more often whether threads on the CPU are in user mode, if the kernel allows it. */
void probe_sample_modes(Probe *probe, int cpu);

/* Swaps the network that scores refusals. One that gives an awaited thread `alarming_risk` rings the alarm. */
void probe_set_net(Probe *probe, const DecisionNet *net, double alarming_risk);
/* Only the refusals of awaited threads are scored. `index` is the thread's in the last snapshot. */
void probe_await(Probe *probe, guint index, bool awaited);
/* From now on, snapshots have every decision. */
void probe_report_decisions(Probe *probe);
/* Of a probe that only measures: gathers each ThreadMove, and a ThreadSighting at each exit. The arrays are complete
 * after the next call, which may pass NULL for both. */
void probe_track(Probe *probe, GArray *moves, GArray *exits);
/* Of a probe that only measures: moves each RequestSample so far to the array. Its `tid` is that of the process. */
void probe_take_requests(Probe *probe, GArray *requests);
/* How many decisions, moves and exits there was no room for. */
uint64_t probe_lost_reports(const Probe *probe);

const ProbeAbilities *probe_abilities(const Probe *probe);
/* Why the balancer's verdicts are not seen; NULL if they are. */
const char *probe_verdicts_lack(const Probe *probe);
MigrationTotals probe_migrations(const Probe *probe);
/* How often an active thread found no free slot, and so went unseen. */
uint64_t probe_lost_threads(const Probe *probe);
/* Of a probe that only measures, what /proc does not have: the lifelong sums of the threads that have exited since it
 * was opened, and all the sends on sockets while probe_measure_trial() had them counted. */
WorkTotals probe_work_totals(const Probe *probe);
