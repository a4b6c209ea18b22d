/* SPDX-License-Identifier: GPL-2.0-or-later */
/* How the kernel lets us see a program load code, or read its affinity mask. */
#include <sys/syscall.h>

#include "base/clock.h"
#include "kpatch/fexit.h"
#include "kpatch/probe_state.h"

/* The tracepoint slows every syscall. At this rate, each 100 ns that it adds costs a CPU half a percent. */
#define MAX_SYSCALLS_PER_SECOND 50000
#define SYSCALL_RETRY_USEC (10 * USEC_PER_SEC)

void probe_choose_mask_watch(Probe *probe, const KernelInfo *kernel)
{
    struct sched *bpf = probe->bpf;
    bool holds = !probe_only_measures(probe);
    /* An fentry program is as slow to attach and detach as an fexit one, so the same switch spares both. */
    bool with_fentry = holds && probe->options.with_verdicts && fexit_is_permitted(kernel->getaffinity_id);
    bpf->rodata->getaffinity_syscall = SYS_sched_getaffinity;
    probe->abilities.sees_loads = holds && kernel->has_mapping_tracepoint;
    bpf_program__set_autoload(bpf->progs.on_mapping, probe->abilities.sees_loads);
    bpf_program__set_autoload(bpf->progs.on_getaffinity, with_fentry);
    bpf_program__set_autoload(bpf->progs.on_syscall, holds && kernel->has_syscall_tracepoint);
    bpf_program__set_autoattach(bpf->progs.on_getaffinity, false);
    bpf_program__set_autoattach(bpf->progs.on_syscall, false);
}

void probe_attach_mask_watch(Probe *probe)
{
    struct sched *bpf = probe->bpf;
    if (bpf_program__autoload(bpf->progs.on_getaffinity))
        bpf->links.on_getaffinity = bpf_program__attach(bpf->progs.on_getaffinity);
    if (bpf->links.on_getaffinity)
        probe->abilities.mask_reads = MASK_READS_FENTRY;
    else if (bpf_program__autoload(bpf->progs.on_syscall))
        probe->abilities.mask_reads = MASK_READS_SYSCALLS;
}

void probe_watch_syscalls(Probe *probe, bool wanted)
{
    struct sched *bpf = probe->bpf;
    if (probe->abilities.mask_reads == MASK_READS_SYSCALLS)
        probe_keep_attached(&bpf->links.on_syscall, bpf->progs.on_syscall,
                            wanted && clock_now_usec() >= probe->syscalls_dear_until_usec);
}

void probe_note_syscalls(Probe *probe, uint64_t count, const Snapshot *snapshot)
{
    if ((double)count > MAX_SYSCALLS_PER_SECOND * usec_to_seconds(snapshot->span_usec))
        probe->syscalls_dear_until_usec = snapshot->time_usec + SYSCALL_RETRY_USEC;
}

void probe_set_starting_time(Probe *probe, uint64_t usec)
{
    probe->bpf->bss->starting_ns = usec * NSEC_PER_USEC;
}

bool probe_watches_mask_reads(const Probe *probe)
{
    return probe->bpf->links.on_getaffinity || probe->bpf->links.on_syscall;
}

uint64_t probe_mask_reads(const Probe *probe)
{
    return probe->bpf->bss->mask_reads;
}
