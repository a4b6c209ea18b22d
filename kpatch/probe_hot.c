/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The programs on the kernel's hot paths, which are attached only while they are needed. */
#include <linux/perf_event.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "kpatch/probe_state.h"

/* Eight times the kernel's usual rate, and not in step with its ticks. */
#define MODE_SAMPLE_NS 499000
#define MAX_SAMPLED_CPUS 16

void probe_choose_hot(Probe *probe, const KernelInfo *kernel)
{
    struct sched *bpf = probe->bpf;
    bool holds = !probe_only_measures(probe);
    bool follows_packets = holds && kernel->has_packet_tracepoints;
    bpf_program__set_autoload(bpf->progs.on_switch, holds);
    bpf_program__set_autoload(bpf->progs.on_waking, holds);
    bpf_program__set_autoload(bpf->progs.on_packet_queued, follows_packets);
    bpf_program__set_autoload(bpf->progs.on_packet_delivered, follows_packets);
    bpf_program__set_autoload(bpf->progs.on_softirq_exit, follows_packets);
    bpf_program__set_autoload(bpf->progs.on_send, kernel->has_send_tracepoint);
    bpf_program__set_autoload(bpf->progs.on_transmit, kernel->has_packet_tracepoints && !kernel->has_send_tracepoint);
    bpf_program__set_autoload(bpf->progs.on_mode_sample, holds);
    bpf_program__set_autoload(bpf->progs.on_response_begin, holds);
    bpf_program__set_autoload(bpf->progs.on_response_end, holds);
    bpf_program__set_autoattach(bpf->progs.on_response_begin, false);
    bpf_program__set_autoattach(bpf->progs.on_response_end, false);
    bpf_program__set_autoattach(bpf->progs.on_send, false);
    bpf_program__set_autoattach(bpf->progs.on_transmit, false);
}

void probe_keep_attached(struct bpf_link **link, const struct bpf_program *program, bool wanted)
{
    if (!wanted)
        g_clear_pointer(link, bpf_link__destroy);
    else if (!*link && bpf_program__autoload(program))
        *link = bpf_program__attach(program);
}

void probe_sample_wakes(Probe *probe, bool wanted)
{
    struct sched *bpf = probe->bpf;
    if (wanted && !bpf->links.on_waking)
        for (struct probe_cpu *cpu = probe->cpus; cpu < probe->cpus + probe->cpu_limit; cpu++)
            cpu->packet_sender = cpu->delivering_for = 0;
    /* The end first, so that no delivery begins whose end would be missed. */
    probe_keep_attached(&bpf->links.on_softirq_exit, bpf->progs.on_softirq_exit, wanted);
    probe_keep_attached(&bpf->links.on_packet_delivered, bpf->progs.on_packet_delivered, wanted);
    probe_keep_attached(&bpf->links.on_packet_queued, bpf->progs.on_packet_queued, wanted);
    probe_keep_attached(&bpf->links.on_waking, bpf->progs.on_waking, wanted);
}

void probe_detach_hot(Probe *probe)
{
    g_clear_pointer(&probe->bpf->links.on_switch, bpf_link__destroy);
    probe_sample_wakes(probe, false);
}

bool probe_attach_hot(Probe *probe, GError **error)
{
    /* What each CPU was doing when they left no longer holds. */
    for (struct probe_cpu *cpu = probe->cpus; cpu < probe->cpus + probe->cpu_limit; cpu++)
        cpu->rq = cpu->switched_ns = cpu->idle_since_ns = 0;
    probe_sample_wakes(probe, true);
    return sched__attach(probe->bpf) == 0 || probe_fail(error, "attach the programs again");
}

void probe_measure_trial(Probe *probe, bool wanted)
{
    struct sched *bpf = probe->bpf;
    probe_keep_attached(&bpf->links.on_send, bpf->progs.on_send, wanted);
    probe_keep_attached(&bpf->links.on_transmit, bpf->progs.on_transmit, wanted);
    /* The end first, so that none begins whose end would be missed. */
    probe_keep_attached(&bpf->links.on_response_end, bpf->progs.on_response_end, wanted);
    probe_keep_attached(&bpf->links.on_response_begin, bpf->progs.on_response_begin, wanted);
    if (!wanted)
        g_hash_table_remove_all(probe->mode_samplers);
    if (!wanted || bpf->bss->responses_since_ns == 0)
        bpf->bss->responses_since_ns = wanted ? clock_read_usec(CLOCK_MONOTONIC) * NSEC_PER_USEC : 0;
}

/* For the CPU and not the thread, whose own timer would be set and cancelled at every switch. */
void probe_sample_modes(Probe *probe, int cpu)
{
    if (g_hash_table_size(probe->mode_samplers) >= MAX_SAMPLED_CPUS ||
        g_hash_table_contains(probe->mode_samplers, GINT_TO_POINTER(cpu)))
        return;
    struct perf_event_attr clock = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof clock,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = MODE_SAMPLE_NS,
    };
    int event = (int)syscall(SYS_perf_event_open, &clock, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    bool fits = event >= 0 && (rlim_t)event + SPARE_DESCRIPTORS < limit.rlim_cur;
    struct bpf_link *link = fits ? bpf_program__attach_perf_event(probe->bpf->progs.on_mode_sample, event) : NULL;
    if (event >= 0 && !link)
        close(event);
    g_hash_table_insert(probe->mode_samplers, GINT_TO_POINTER(cpu), link);
}
