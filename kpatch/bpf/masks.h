/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Which threads carry a mask of ours, and the steps by which the daemon narrows one and a releaser gives it back. */
#pragma once

#include "kpatch/bpf/registry.h"

#define MAX_MASK_WORDS 128
#define MAX_GENERATIONS 256

/* Set before loading. */
const volatile long getaffinity_syscall;

struct probe_releaser releasers[PROBE_RELEASERS];
/* A wait has run out, and no releaser has run since. Nobody waits then. */
__u32 releasers_are_stalled;
/* The daemon's thread that is trying the mechanism on itself; or 0. */
__u64 tester;

/* A ring of slots for each releaser, so that neither waits for the other. The loader sizes them. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1);
} requests_0 SEC(".maps"), requests_1 SEC(".maps");

/* The verifier wants a choice here, and not an index. */
static __always_inline struct probe_releaser *releaser_at(__u32 number)
{
    return number ? &releasers[1] : &releasers[0];
}

static __always_inline bool send_request(__u32 releaser, __u32 slot)
{
    if (releaser == 0)
        return bpf_ringbuf_output(&requests_0, &slot, sizeof slot, BPF_RB_FORCE_WAKEUP) == 0;
    return bpf_ringbuf_output(&requests_1, &slot, sizeof slot, BPF_RB_FORCE_WAKEUP) == 0;
}

/* Has no effect until that releaser has answered the last request for this thread. */
static __noinline void ask_releaser(struct probe_thread *thread, __u32 releaser)
{
    __u32 *is_asked = releaser == 0 ? &thread->mask.is_asked[0] : &thread->mask.is_asked[1];
    if (!*is_asked && !__sync_lock_test_and_set(is_asked, 1) && !send_request(releaser, thread->slot))
        *is_asked = 0;
}

/* The one that is not on this CPU, where it would queue behind whoever waits for it. */
static __always_inline __u32 remote_releaser(void)
{
    return releasers[0].cpu == bpf_get_smp_processor_id();
}

/* Of the mask that was last asked for. 0 if the kernel has overruled that, and put the task on other CPUs. */
__noinline int request_stamp(__u64 address)
{
    const struct task_struct *task = (const void *)address;
    const unsigned long *request = task_requested_mask(task);
    __u32 stamp = 1;
    unsigned long strays = 0;
    for (__u32 index = 0; index < MAX_MASK_WORDS && index * 64 < cpu_limit; index++) {
        unsigned long word = 0;
        READ_AT(word, request + index);
        strays |= task_mask_word(task, index) & ~word;
        stamp = mix(stamp, word);
    }
    return strays ? 0 : (int)(stamp | 1);
}

static __always_inline bool is_our_stamp(const struct probe_mask *mask, __u32 stamp)
{
    return mask->is_ours && stamp && (stamp == mask->stamp || (mask->narrower && stamp == mask->previous_stamp));
}

static __noinline bool carries_our_mask(const struct probe_thread *thread)
{
    return thread->mask.is_ours && !is_gone((const void *)thread->task, thread) &&
           is_our_stamp(&thread->mask, request_stamp(thread->task));
}

static __always_inline long getaffinity_of(const struct task_struct *task)
{
    return is_32_bit(task) ? COMPAT_GETAFFINITY_SYSCALL : getaffinity_syscall;
}

/* Or setting it: see mask_readers.h. */
static __noinline bool is_reading_mask(__u64 address)
{
    const struct task_struct *task = (const void *)address;
    return task && is_affinity_syscall(unfinished_syscall(task), getaffinity_of(task));
}

static __always_inline bool is_at_releaser(const struct probe_thread *thread)
{
    return releasers[0].slot == thread->slot || releasers[1].slot == thread->slot;
}

/* `heir` has the mask with that stamp, and got it from `origin`. */
static __always_inline void inherit_mask(struct probe_thread *heir, const struct probe_thread *origin, __u32 stamp)
{
    heir->mask = (struct probe_mask){.release = origin->mask.release, .stamp = stamp, .only_cpu = -1, .is_ours = 1};
    ask_releaser(heir, remote_releaser());
}

/* A fork copies the mask early, so the parent may have been moved or released since. A mask that the parent still has,
 * though, is ours only if the parent's is. */
static __always_inline void pass_mask_on(const struct task_struct *parent, const struct task_struct *child)
{
    const struct probe_thread *origin = find_thread(local_tid(parent));
    if (!origin || !origin->mask.stamp)
        return;
    __u32 stamp = request_stamp(address_of(child));
    if (!stamp || (stamp != origin->mask.stamp && stamp != origin->mask.previous_stamp) ||
        (stamp == (__u32)request_stamp(address_of(parent)) && !is_our_stamp(&origin->mask, stamp)))
        return;
    struct probe_thread *heir = enrol(child, local_tid(child));
    if (heir)
        inherit_mask(heir, origin, stamp);
}

static long pass_mask_over_exec(__u32 slot, void *unused)
{
    const struct task_struct *task = (const void *)bpf_get_current_task();
    const struct probe_thread *origin = bpf_map_lookup_elem(&threads, &slot);
    if (!origin || origin->task != (__u64)task || !is_our_stamp(&origin->mask, request_stamp((__u64)task)))
        return 0;
    struct probe_thread *heir = admit(task);
    if (heir) {
        /* The slot may be that of the leader whose place it has taken. */
        heir->task = (__u64)task;
        read_counters(task, &heir->now);
        inherit_mask(heir, origin, origin->mask.stamp);
    }
    return 1;
}

/* See bursts.h. A thread that has not slept since it spilt is still at its long turn. */
static __noinline bool is_home_open(const struct probe_thread *thread)
{
    const struct probe_cpu *cpu = cpu_state(thread->mask.only_cpu);
    const struct task_struct *task = (const void *)thread->task;
    bool is_at_work = thread->mask.was_released && BPF_CORE_READ(task, __state) == TASK_RUNNING &&
                      (__u32)BPF_CORE_READ(task, nvcsw) == thread->mask.released_sleeps;
    return cpu && bpf_ktime_get_ns() < cpu->open_until_ns + (is_at_work ? SPILL_MOST_OPEN_NS : 0);
}

/* We mark the mask and then look for a reader, and a reader does the reverse, so one of us sees the other. */
static __always_inline bool begin_narrowing(struct probe_thread *thread, __u32 stamp)
{
    struct probe_mask *mask = &thread->mask;
    if (is_home_open(thread))
        return false;
    __sync_lock_test_and_set(&mask->narrower, bpf_get_current_task());
    bool is_busy = is_reading_mask(mask->reader) || is_reading_mask(thread->task) || is_at_releaser(thread);
    for (int i = 0; i < PROBE_RELEASERS; i++)
        is_busy |= releasers[i].displaced > 0;
    if (is_busy) {
        mask->narrower = 0;
        return false;
    }
    mask->previous_stamp = mask->stamp;
    mask->stamp = stamp;
    mask->was_released_before = mask->was_released && !mask->is_ours;
    mask->asked_ns = mask->has_timed_out = mask->was_released = 0;
    __sync_lock_test_and_set(&mask->is_ours, 1);
    return true;
}

static __always_inline void end_narrowing(struct probe_thread *thread, bool was_written)
{
    struct probe_mask *mask = &thread->mask;
    if (!was_written)
        mask->stamp = mask->previous_stamp;
    if (!was_written && mask->was_released_before) {
        mask->was_released = 1;
        mask->is_ours = 0;
    }
    __sync_lock_test_and_set(&mask->narrower, 0);
    if (!carries_our_mask(thread))
        mask->is_ours = 0;
    /* A reader that came while we were off our CPU has not waited for us. */
    else if (is_reading_mask(mask->reader))
        ask_releaser(thread, remote_releaser());
}

static __always_inline bool begin_release(struct probe_thread *thread, struct probe_releaser *releaser)
{
    releasers_are_stalled = 0;
    __sync_lock_test_and_set(&releaser->slot, thread->slot);
    releaser->overlaps_narrowing = thread->mask.narrower != 0;
    releaser->is_writing = carries_our_mask(thread);
    /* Before the write, so that whoever finds the mask whole also finds why. */
    if (releaser->is_writing) {
        const struct task_struct *task = (const void *)thread->task;
        thread->mask.released_sleeps = BPF_CORE_READ(task, nvcsw);
        thread->mask.was_released = 1;
    }
    return releaser->is_writing;
}

static __always_inline void end_release(struct probe_thread *thread, struct probe_releaser *releaser)
{
    /* After an overlap, either write may have been the later. */
    if (releaser->overlaps_narrowing)
        thread->mask.asked_ns = 0;
    else
        thread->mask.is_ours = 0;
    *(releaser == releasers ? &thread->mask.is_asked[0] : &thread->mask.is_asked[1]) = 0;
    __sync_lock_test_and_set(&releaser->slot, PROBE_NO_SLOT);
    if (releaser->is_writing)
        emit(PROBE_EVENT_RELEASE, thread->tid, 0, 0, true);
}

struct ancestry {
    __u64 task;
    __u32 reaper;
};

static long climb_to_reaper(__u32 generation, struct ancestry *ancestry)
{
    const struct task_struct *child = (const void *)ancestry->task;
    const struct task_struct *parent = BPF_CORE_READ(child, real_parent, group_leader);
    const struct signal_struct *process = BPF_CORE_READ(parent, signal);
    ancestry->task = (__u64)parent;
    if (own_tid(parent) > 1 && !BPF_CORE_READ_BITFIELD_PROBED(process, is_child_subreaper))
        return 0;
    ancestry->reaper = local_tid(parent);
    return 1;
}

/* Run by the daemon's threads, with a probe_mask_step, a slot, and a number that depends on the step. */
SEC("raw_tp")
int take_mask_step(struct bpf_raw_tracepoint_args *context)
{
    __u64 step = context->args[0];
    __u32 slot = context->args[1];
    __u32 argument = context->args[2];
    struct probe_releaser *releaser = releaser_at(argument);
    const struct task_struct *self = (const void *)bpf_get_current_task();
    if (step == PROBE_ENLIST_RELEASER)
        releaser->task = (__u64)self;
    if (step == PROBE_WAKE_RELEASER)
        return send_request(argument, PROBE_NO_SLOT);
    if (step == PROBE_ENLIST_TESTER && (admit(self) || enrol(self, local_tid(self))))
        tester = (__u64)self;
    struct probe_thread *thread = bpf_map_lookup_elem(&threads, &slot);
    if (!thread)
        return 0;
    struct ancestry ancestry = {thread->task};
    switch (step) {
    case PROBE_BEGIN_NARROWING:
        return begin_narrowing(thread, argument);
    case PROBE_END_NARROWING:
        end_narrowing(thread, argument);
        return 0;
    case PROBE_BEGIN_RELEASE:
        return begin_release(thread, releaser);
    case PROBE_END_RELEASE:
        end_release(thread, releaser);
        return 0;
    default:
        bpf_loop(MAX_GENERATIONS, climb_to_reaper, &ancestry, 0);
        return (int)ancestry.reaper;
    }
}
