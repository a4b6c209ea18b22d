/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Which programs see a thread read its affinity mask. */
#include <sys/syscall.h>

#include "kpatch/fexit.h"
#include "kpatch/probe_state.h"

/* Room for 4,096 requests, and a whole page on any machine. */
#define REQUEST_RING_BYTES 65536

G_STATIC_ASSERT(SYS_sched_setaffinity == SYS_sched_getaffinity - 1);

#ifdef __aarch64__
#define NATIVE "__arm64_sys_"
#define COMPAT "__arm64_compat_sys_"
#else
#define NATIVE "__x64_sys_"
#define COMPAT "__ia32_compat_sys_"
#endif

/* Programs in one place run in the order in which they were attached. */
static const struct {
    MaskWatch watch;
    const char *program;
    const char *function;
} hooks[] = {
    {MASK_WATCH_FENTRY, "on_read", NATIVE "sched_getaffinity"},
    {MASK_WATCH_FENTRY, "on_compat_read", COMPAT "sched_getaffinity"},
    {MASK_WATCH_FENTRY, "on_write", NATIVE "sched_setaffinity"},
    {MASK_WATCH_FENTRY, "behind_read", "sched_getaffinity"},
    {MASK_WATCH_KPROBE, "on_probed", NATIVE "sched_getaffinity"},
    {MASK_WATCH_KPROBE, "on_probed", COMPAT "sched_getaffinity"},
    {MASK_WATCH_KPROBE, "on_probed", NATIVE "sched_setaffinity"},
    {MASK_WATCH_KPROBE, "behind_probed", "sched_getaffinity"},
    {MASK_WATCH_SYSCALLS, "on_syscall"},
    {MASK_WATCH_SYSCALLS, "on_syscall_sleepable"},
    {MASK_WATCH_SYSCALLS, "behind_syscall"},
};

G_STATIC_ASSERT(G_N_ELEMENTS(hooks) == MASK_HOOKS);

void probe_choose_mask_watch(Probe *probe, const KernelInfo *kernel)
{
    struct sched *bpf = probe->bpf;
    bool holds = probe->options.hooks.on_release != NULL;
    const bool is_offered[] = {
        /* An fentry program is as slow to attach and detach as an fexit one, so the same switch spares both. */
        [MASK_WATCH_FENTRY] = holds && probe->options.with_verdicts && fexit_is_permitted(kernel->getaffinity_id),
        [MASK_WATCH_KPROBE] = holds && kernel->has_kprobes && !fexit_may_hang(),
        [MASK_WATCH_SYSCALLS] = holds && kernel->syscall_tracepoint_id > 0,
    };
    for (int i = 0; i < MASK_HOOKS; i++) {
        struct bpf_program *program = bpf_object__find_program_by_name(bpf->obj, hooks[i].program);
        bool wanted =
            is_offered[hooks[i].watch] &&
            (hooks[i].watch != MASK_WATCH_FENTRY || bpf_program__set_attach_target(program, 0, hooks[i].function) == 0);
        bpf_program__set_autoload(program, wanted);
        bpf_program__set_autoattach(program, false);
    }
    bool may_sleep = is_offered[MASK_WATCH_SYSCALLS] &&
                     tracepoint_may_sleep(kernel->syscall_tracepoint_id, kernel->switch_tracepoint_id);
    bpf_program__set_autoload(may_sleep ? bpf->progs.on_syscall : bpf->progs.on_syscall_sleepable, false);
    bpf_program__set_flags(bpf->progs.on_syscall_sleepable, BPF_F_SLEEPABLE);
    bpf_program__set_autoload(bpf->progs.take_mask_step, holds);
    bpf_program__set_autoload(bpf->progs.behind_birth, holds);
    bpf_program__set_autoattach(bpf->progs.behind_birth, false);
    bpf->rodata->getaffinity_syscall = SYS_sched_getaffinity;
    bpf_map__set_max_entries(bpf->maps.requests_0, REQUEST_RING_BYTES);
    bpf_map__set_max_entries(bpf->maps.requests_1, REQUEST_RING_BYTES);
}

bool probe_attach_mask_watch(Probe *probe, MaskWatch watch)
{
    for (int i = 0; i < MASK_HOOKS; i++) {
        const struct bpf_program *program = bpf_object__find_program_by_name(probe->bpf->obj, hooks[i].program);
        bool wanted = hooks[i].watch == watch && (program != probe->bpf->progs.behind_syscall || probe->is_preemptible);
        if (wanted && watch == MASK_WATCH_KPROBE && bpf_program__autoload(program))
            probe->mask_links[i] = bpf_program__attach_kprobe(program, false, hooks[i].function);
        else
            probe_keep_attached(&probe->mask_links[i], program, wanted);
    }
    return probe_watches_mask_reads(probe);
}

bool probe_try_mask_watch(Probe *probe, MaskWatch watch)
{
    probe_keep_attached(&probe->bpf->links.behind_birth, probe->bpf->progs.behind_birth, true);
    probe->mask_watch = probe_attach_mask_watch(probe, watch) ? watch : MASK_WATCH_NONE;
    return probe->mask_watch != MASK_WATCH_NONE;
}

bool probe_end_wait_test(Probe *probe, bool was_whole, bool is_realtime)
{
    struct sched__bss *shared = probe->bpf->bss;
    probe->is_preemptible = was_whole && !shared->has_given_way && shared->mask_counts.timeouts == 0;
    shared->tester = shared->releasers_are_stalled = 0;
    shared->mask_counts = (struct probe_mask_counts){0};
    shared->may_go_on = was_whole && is_realtime;
    return shared->may_go_on || (was_whole && probe->mask_watch == MASK_WATCH_SYSCALLS &&
                                 bpf_program__autoload(probe->bpf->progs.on_syscall_sleepable));
}

void probe_rest_mask_watch(Probe *probe)
{
    if (probe->mask_watch == MASK_WATCH_SYSCALLS)
        probe_attach_mask_watch(probe, MASK_WATCH_NONE);
}

MaskWatch probe_mask_watch(const Probe *probe)
{
    return probe->mask_watch;
}

bool probe_watches_mask_reads(const Probe *probe)
{
    for (int i = 0; i < MASK_HOOKS; i++)
        if (probe->mask_links[i])
            return true;
    return false;
}

struct probe_mask_counts probe_mask_counts(const Probe *probe)
{
    return probe->bpf->bss->mask_counts;
}
