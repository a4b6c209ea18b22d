/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the files of the probe share. */
#pragma once

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "kpatch/bpf/shared.h"
#include "kpatch/kernel_info.h"
#include "kpatch/masks.h"
#include "kpatch/sched.skel.h"

#define MASK_HOOKS 11

/* All that one releaser touches. */
typedef struct {
    Probe *probe;
    int number;
    struct ring_buffer *ring;
    MaskWriter *write_mask;
    bool is_dismissed;
} ReleaserEnd;

struct Probe {
    ProbeOptions options;
    struct sched *bpf;
    struct ring_buffer *ring;
    struct probe_cpu *cpus;
    struct probe_thread *threads;
    struct probe_cpu *cpus_before; /* at the last sweep */
    GArray *slots;                 /* struct probe_thread *, for each thread of the last snapshot */
    GHashTable *mode_samplers;     /* CPU -> struct bpf_link; NULL where it was refused */
    int burst_timer_cpu;
    uint32_t spills; /* as of `spilt_usec` */
    uint64_t spilt_usec;
    int cpu_limit;
    ProbeAbilities abilities;
    char *verdicts_lack;

    GArray *wakes;
    GArray *requests;
    GArray *decisions;
    GArray *moves;
    GArray *exits;
    News news;
    uint64_t drain_deadline_usec;
    uint32_t lost_births;
    uint32_t lost_threads;
    uint64_t unseen_threads;

    MaskWatch mask_watch;
    struct bpf_link *mask_links[MASK_HOOKS];
    bool is_preemptible; /* the programs on the syscall tracepoint are */
    ReleaserEnd releasers[PROBE_RELEASERS];
};

static inline bool probe_only_measures(const Probe *probe)
{
    return probe->options.hooks.on_birth == NULL;
}

static inline bool probe_is_overdrawn(const struct probe_thread *thread, uint64_t now_usec)
{
    return thread->mask.free_until_ns > now_usec * NSEC_PER_USEC;
}

/* `cpu` is -1 for any. */
static inline bool probe_run_program(const struct bpf_program *program, int cpu)
{
    LIBBPF_OPTS(bpf_test_run_opts, options, .flags = cpu >= 0 ? BPF_F_TEST_RUN_ON_CPU : 0, .cpu = (__u32)MAX(cpu, 0));
    return bpf_prog_test_run_opts(bpf_program__fd(program), &options) == 0;
}

/* Sets the error from errno, and gives false. */
static inline bool probe_fail(GError **error, const char *step)
{
    if (errno == EPERM)
        return fail(error, geteuid() == 0 ? "it needs CAP_BPF and CAP_PERFMON, which a container may withhold"
                                          : "it needs root, or CAP_BPF and CAP_PERFMON");
    return fail(error, "cannot %s: %s; plbd --verbose shows more", step, g_strerror(errno));
}

/* probe_hot.c */
/* Before loading. */
void probe_choose_hot(Probe *probe, const KernelInfo *kernel);
/* Attaches or detaches the program, if it was loaded and is not so already. */
void probe_keep_attached(struct bpf_link **link, const struct bpf_program *program, bool wanted);

/* probe_samples.c */
int probe_take_event(void *context, void *data, size_t size);
/* Hands the kernel another batch of free slots for threads. */
void probe_add_slots(Probe *probe);

/* probe_mask_watch.c */
/* Before loading. */
void probe_choose_mask_watch(Probe *probe, const KernelInfo *kernel);
/* Detaches every other watch, and attaches this one, which must not be attached yet. Says whether reads are now seen.
 */
bool probe_attach_mask_watch(Probe *probe, MaskWatch watch);

/* probe_verdicts.c */
/* Before loading: picks the source of verdicts, and where they are scored. */
void probe_choose_verdicts(Probe *probe, const KernelInfo *kernel);
void probe_attach_verdicts(Probe *probe);
/* The chance that the thread's latest scored refusal gives of a forced migration. */
float probe_refusal_risk(const Probe *probe, const struct probe_thread *thread);
