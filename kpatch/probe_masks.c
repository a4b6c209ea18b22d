/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The daemon's side of the steps in kpatch/bpf/masks.h. */
#include "kpatch/probe_state.h"

static __u32 take_step(const Probe *probe, enum probe_mask_step step, __u32 slot, __u32 argument)
{
    const __u64 arguments[] = {step, slot, argument};
    LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = arguments, .ctx_size_in = sizeof arguments);
    bool ran = bpf_prog_test_run_opts(bpf_program__fd(probe->bpf->progs.take_mask_step), &options) == 0;
    return ran ? options.retval : 0;
}

/* NULL if it has none. */
static struct probe_thread *find_slot(const Probe *probe, pid_t tid)
{
    __u32 slot = 0;
    bool found = bpf_map_lookup_elem(bpf_map__fd(probe->bpf->maps.slot_of_tid), &tid, &slot) == 0;
    return found && slot < PROBE_MAX_THREADS ? &probe->threads[slot] : NULL;
}

void probe_begin_wait_test(Probe *probe)
{
    probe->bpf->bss->may_go_on = true;
    take_step(probe, PROBE_ENLIST_TESTER, PROBE_NO_SLOT, 0);
}

void probe_mark_held(Probe *probe, pid_t tid, bool held)
{
    probe->bpf->bss->report_births |= held;
    struct probe_thread *thread = find_slot(probe, tid);
    if (thread)
        thread->is_held = held;
    if (thread && !held)
        thread->mask.is_ours = thread->mask.was_released = thread->mask.is_ending = false;
}

void probe_mark_ending(Probe *probe, pid_t tid)
{
    struct probe_thread *thread = find_slot(probe, tid);
    if (thread)
        __atomic_store_n(&thread->mask.is_ending, true, __ATOMIC_SEQ_CST);
}

Narrowing probe_begin_narrowing(Probe *probe, pid_t tid, const CpuSet *home, const CpuSet *release)
{
    struct probe_thread *thread = find_slot(probe, tid);
    if (!thread || probe_is_overdrawn(thread, clock_now_usec()) ||
        !(probe_watches_mask_reads(probe) || probe_attach_mask_watch(probe, probe->mask_watch)))
        return NARROWING_REFUSED;
    __u32 stamp = 1;
    for (int word = 0; word * CPUSET_WORD_BITS < probe->cpu_limit; word++)
        stamp = mix(stamp, home->words[word]);
    thread->mask.release = (uintptr_t)release;
    thread->mask.only_cpu = cpuset_count(home) == 1 ? cpuset_next(home, 0) : -1;
    return take_step(probe, PROBE_BEGIN_NARROWING, thread->slot, stamp | 1) ? NARROWING_BEGUN : NARROWING_BUSY;
}

void probe_end_narrowing(Probe *probe, pid_t tid, bool was_written)
{
    const struct probe_thread *thread = find_slot(probe, tid);
    if (thread)
        take_step(probe, PROBE_END_NARROWING, thread->slot, was_written);
}

MaskRelease probe_mask_release(const Probe *probe, pid_t tid)
{
    const struct probe_thread *thread = find_slot(probe, tid);
    if (!thread || !thread->mask.was_released)
        return MASK_NOT_RELEASED;
    return thread->mask.is_ours ? MASK_BEING_RELEASED : MASK_RELEASED;
}

pid_t probe_find_reaper(const Probe *probe, pid_t tid)
{
    const struct probe_thread *thread = find_slot(probe, tid);
    return thread ? (pid_t)take_step(probe, PROBE_FIND_REAPER, thread->slot, 0) : 0;
}

static void release(const ReleaserEnd *releaser, __u32 slot)
{
    struct probe_thread *thread = &releaser->probe->threads[slot];
    if (take_step(releaser->probe, PROBE_BEGIN_RELEASE, slot, (__u32)releaser->number) &&
        !releaser->write_mask((pid_t)thread->tid, (const CpuSet *)(uintptr_t)thread->mask.release))
        thread->mask.was_released = false;
    take_step(releaser->probe, PROBE_END_RELEASE, slot, (__u32)releaser->number);
}

/* Of the threads that are held on that CPU alone; or of all, for -1. */
static void release_many(const ReleaserEnd *releaser, int cpu)
{
    const Probe *probe = releaser->probe;
    for (__u32 slot = 0; slot < probe->bpf->bss->slots_used; slot++)
        if (probe->threads[slot].mask.is_ours && (cpu < 0 || probe->threads[slot].mask.only_cpu == cpu))
            release(releaser, slot);
}

static int take_request(void *context, void *data, size_t size)
{
    ReleaserEnd *releaser = context;
    __u32 slot = *(const __u32 *)data;
    if (slot < PROBE_MAX_THREADS)
        release(releaser, slot);
    else if (slot != PROBE_NO_SLOT)
        release_many(releaser, (int)(slot & ~PROBE_SPILL));
    else
        releaser->is_dismissed = true;
    return 0;
}

bool probe_open_releaser(Probe *probe, int number, MaskWriter *write_mask)
{
    ReleaserEnd *releaser = &probe->releasers[number];
    const struct bpf_map *requests = number == 0 ? probe->bpf->maps.requests_0 : probe->bpf->maps.requests_1;
    probe->bpf->bss->releasers[number].slot = PROBE_NO_SLOT;
    *releaser =
        (ReleaserEnd){probe, number, ring_buffer__new(bpf_map__fd(requests), take_request, releaser, NULL), write_mask};
    return releaser->ring != NULL;
}

void probe_place_releaser(Probe *probe, int number, int cpu)
{
    probe->bpf->bss->releasers[number].cpu = (__u32)cpu;
}

void probe_serve_releases(Probe *probe, int number)
{
    const ReleaserEnd *releaser = &probe->releasers[number];
    const struct sched__bss *shared = probe->bpf->bss;
    take_step(probe, PROBE_ENLIST_RELEASER, PROBE_NO_SLOT, (__u32)number);
    while (!releaser->is_dismissed) {
        ring_buffer__poll(releaser->ring, -1);
        /* Until the waiter that we have displaced runs again, no read on this CPU is seen. */
        if (shared->releasers[number].displaced > 0)
            release_many(releaser, -1);
    }
}

void probe_dismiss_releaser(Probe *probe, int number)
{
    /* This fails only while the ring is full, and the releaser is emptying it. */
    while (!take_step(probe, PROBE_WAKE_RELEASER, PROBE_NO_SLOT, (__u32)number))
        g_usleep(USEC_PER_MSEC);
}
