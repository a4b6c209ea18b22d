/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The programs on the kernel's hot paths, which are attached only while they are needed. */
#include <linux/perf_event.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/stint.h"
#include "kpatch/probe_state.h"

/* Eight times the kernel's usual rate, and not in step with its ticks. */
#define MODE_SAMPLE_NS 499000
#define MAX_SAMPLED_CPUS 16
/* The timer keeps an idle CPU awake, so it runs only for this long after a burst. */
#define BURST_MEMORY_USEC (2 * USEC_PER_SEC)

void probe_choose_hot(Probe *probe, const KernelInfo *kernel)
{
    struct sched *bpf = probe->bpf;
    bool holds = !probe_only_measures(probe);
    bool follows_packets = holds && kernel->has_packet_tracepoints;
    bool times_tcp = kernel->has_packet_tracepoints && kernel->has_tcp_tracepoint;
    bpf_program__set_autoload(bpf->progs.on_switch, holds);
    bpf_program__set_autoload(bpf->progs.on_waking, holds);
    bpf_program__set_autoload(bpf->progs.on_packet_queued, follows_packets);
    bpf_program__set_autoload(bpf->progs.on_packet_delivered, follows_packets);
    bpf_program__set_autoload(bpf->progs.on_softirq_exit, follows_packets);
    bpf_program__set_autoload(bpf->progs.on_send, kernel->has_send_tracepoint);
    bpf_program__set_autoload(bpf->progs.on_transmit, kernel->has_packet_tracepoints && !kernel->has_send_tracepoint);
    bpf_program__set_autoload(bpf->progs.on_mode_sample, holds);
    bpf_program__set_autoload(bpf->progs.on_burst_timer, holds);
    bpf_program__set_autoload(bpf->progs.on_segment, times_tcp);
    bpf_program__set_autoload(bpf->progs.on_segment_sent, times_tcp);
    bpf_program__set_autoload(bpf->progs.on_unix_data, kernel->has_unix_tracepoint);
    bpf_program__set_autoattach(bpf->progs.on_segment, false);
    bpf_program__set_autoattach(bpf->progs.on_segment_sent, false);
    bpf_program__set_autoattach(bpf->progs.on_unix_data, false);
    bpf_program__set_autoattach(bpf->progs.on_send, false);
    bpf_program__set_autoattach(bpf->progs.on_transmit, false);
}

void probe_keep_attached(struct bpf_link **link, const struct bpf_program *program, bool wanted)
{
    stint_end_if_long();
    if (!wanted)
        g_clear_pointer(link, bpf_link__destroy);
    else if (!*link && bpf_program__autoload(program) && !(*link = bpf_program__attach(program)))
        log_debug("cannot attach %s: %s", bpf_program__name(program), g_strerror(errno));
}

static void count_sends(Probe *probe, bool wanted)
{
    struct sched *bpf = probe->bpf;
    probe_keep_attached(&bpf->links.on_send, bpf->progs.on_send, wanted);
    probe_keep_attached(&bpf->links.on_transmit, bpf->progs.on_transmit, wanted);
}

static void time_requests(Probe *probe, bool wanted)
{
    struct sched *bpf = probe->bpf;
    if (wanted && !bpf->links.on_segment && !bpf->links.on_unix_data)
        bpf->bss->timed_since_ns = clock_read_usec(CLOCK_MONOTONIC) * NSEC_PER_USEC;
    /* The end first, so that no request begins whose reply would be missed. */
    probe_keep_attached(&bpf->links.on_segment_sent, bpf->progs.on_segment_sent, wanted);
    probe_keep_attached(&bpf->links.on_segment, bpf->progs.on_segment, wanted && bpf->links.on_segment_sent);
    probe_keep_attached(&bpf->links.on_unix_data, bpf->progs.on_unix_data, wanted);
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
    count_sends(probe, wanted);
    time_requests(probe, wanted);
}

bool probe_trace_switches(Probe *probe, bool wanted)
{
    struct sched *bpf = probe->bpf;
    bool begins = wanted && !bpf->links.on_switch;
    /* What each CPU was doing when the program left no longer holds. */
    for (struct probe_cpu *cpu = probe->cpus; begins && cpu < probe->cpus + probe->cpu_limit; cpu++)
        cpu->rq = cpu->switched_ns = cpu->idle_since_ns = 0;
    probe_keep_attached(&bpf->links.on_switch, bpf->progs.on_switch, wanted);
    return begins;
}

void probe_measure_trial(Probe *probe, bool wanted)
{
    if (probe_only_measures(probe)) {
        count_sends(probe, wanted);
        time_requests(probe, wanted);
    }
    if (!wanted)
        g_hash_table_remove_all(probe->mode_samplers);
}

/* NULL where it is refused. */
static struct bpf_link *start_timer(const struct bpf_program *program, int cpu, __u64 period_ns)
{
    struct perf_event_attr clock = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof clock,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = period_ns,
    };
    int event = (int)syscall(SYS_perf_event_open, &clock, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    bool fits = event >= 0 && (rlim_t)event + SPARE_DESCRIPTORS < limit.rlim_cur;
    struct bpf_link *link = fits ? bpf_program__attach_perf_event(program, event) : NULL;
    if (event >= 0 && !link)
        close(event);
    return link;
}

/* For the CPU and not the thread, whose own timer would be set and cancelled at every switch. */
void probe_sample_modes(Probe *probe, int cpu)
{
    if (g_hash_table_size(probe->mode_samplers) < MAX_SAMPLED_CPUS &&
        !g_hash_table_contains(probe->mode_samplers, GINT_TO_POINTER(cpu)))
        g_hash_table_insert(probe->mode_samplers, GINT_TO_POINTER(cpu),
                            start_timer(probe->bpf->progs.on_mode_sample, cpu, MODE_SAMPLE_NS));
}

void probe_time_bursts(Probe *probe, int idle_cpu)
{
    struct sched *bpf = probe->bpf;
    uint64_t now_usec = clock_now_usec();
    probe->spilt_usec = probe_spills(probe) != probe->spills ? now_usec : probe->spilt_usec;
    probe->spills = probe_spills(probe);
    bool wanted = idle_cpu >= 0 && now_usec < probe->spilt_usec + BURST_MEMORY_USEC;
    if (!wanted || probe->cpus[probe->burst_timer_cpu].is_packed)
        g_clear_pointer(&bpf->links.on_burst_timer, bpf_link__destroy);
    if (wanted && !bpf->links.on_burst_timer)
        bpf->links.on_burst_timer =
            start_timer(bpf->progs.on_burst_timer, probe->burst_timer_cpu = idle_cpu, SPILL_WAIT_NS);
}

uint32_t probe_spills(const Probe *probe)
{
    return probe->bpf->bss->spills;
}
