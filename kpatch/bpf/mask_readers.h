/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Signs that a program may size itself from its affinity mask: it execs, it loads code, or it asks for the mask. */
#pragma once

#include "kpatch/bpf/registry.h"

/* Set before loading. */
const volatile long getaffinity_syscall;

/* Set by the daemon. */
__u64 starting_ns; /* how long a program, or a thread, counts as starting */

__u64 mask_reads;

struct program_times {
    __u64 exec_ns;
    __u64 load_ns;
    __u64 mask_read_ns;
    __u64 read_beyond_monitor_ns; /* the last by a thread that cannot be Go's monitor */
};

/* By the host's pid. What an earlier process with that pid has left is older than this one's start, and so void. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, PROBE_MAX_THREADS);
    __type(key, __u32);
    __type(value, struct program_times);
} program_times SEC(".maps");

static __always_inline struct program_times *find_times(const struct task_struct *task)
{
    __u32 pid = BPF_CORE_READ(task, tgid);
    return bpf_map_lookup_elem(&program_times, &pid);
}

static __noinline struct program_times *find_or_add_times(const struct task_struct *task)
{
    struct program_times *times = find_times(task);
    if (times)
        return times;
    __u32 pid = BPF_CORE_READ(task, tgid);
    bpf_map_update_elem(&program_times, &pid, &(struct program_times){0}, BPF_NOEXIST);
    return find_times(task);
}

/* The daemon marks a thread as held and then looks at `exposed`, and we do the reverse, so one of us sees the other. */
static __noinline bool expose(const struct task_struct *task)
{
    struct probe_thread *thread = find_thread(local_tid(task));
    if (!thread)
        return false;
    __sync_lock_test_and_set(&thread->exposed, 1);
    return thread->held;
}

/* A program asks for the mask of the calling thread, or of its main one. */
static __always_inline void warn_if_held(__u32 kind, const struct task_struct *task)
{
    bool held = expose(task);
    if (expose(BPF_CORE_READ(task, group_leader)) || held)
        emit(kind, local_tid(task), local_pid(task), 0, true);
}

/* Every change to a process's mappings is a write to its maple tree. Unlike the tracepoints on syscalls and on
 * mmap_lock, this one costs nothing on any hotter path. */
SEC("tp_btf/ma_write")
int BPF_PROG(on_mapping, const char *function, void *state, unsigned long pivot, void *entry)
{
    const struct task_struct *task = (const void *)bpf_get_current_task();
    const struct vm_area_struct *mapping = (const void *)address_of(entry);
    /* Other trees hold other things, and a fork writes to the child's. */
    if (!(BPF_CORE_READ(mapping, vm_flags) & VM_EXEC) || BPF_CORE_READ(mapping, vm_mm) != BPF_CORE_READ(task, mm) ||
        !BPF_CORE_READ(mapping, vm_file) || !is_in_scope(task))
        return 0;
    struct program_times *times = find_or_add_times(task);
    if (times)
        times->load_ns = bpf_ktime_get_boot_ns();
    warn_if_held(PROBE_EVENT_LOAD, task);
    return 0;
}

/* Nearly every program reads its mask as it starts, and glibc does for many a new thread. That says nothing of later.
 */
static __always_inline bool is_starting(const struct task_struct *task, const struct program_times *times, __u64 now_ns)
{
    __u64 began_ns = greater(BPF_CORE_READ(task, start_boottime), greater(times->exec_ns, times->load_ns));
    return since(began_ns, now_ns) < starting_ns;
}

static __noinline void note_mask_read(void)
{
    const struct task_struct *task = (const void *)bpf_get_current_task();
    struct program_times *times = local_pid(task) != daemon_pid && is_in_scope(task) ? find_or_add_times(task) : NULL;
    if (!times)
        return;
    __u64 now_ns = bpf_ktime_get_boot_ns();
    const struct probe_thread *thread = find_thread(local_tid(task));
    if (!(thread && thread->held) && is_starting(task, times, now_ns))
        return;
    /* After the first, it is held only where the operator has said that it may be. */
    bool is_first = times->mask_read_ns < greater(BPF_CORE_READ(task, group_leader, start_boottime), times->exec_ns);
    times->mask_read_ns = now_ns;
    if (!may_be_go_monitor(task))
        times->read_beyond_monitor_ns = now_ns;
    __sync_fetch_and_add(&mask_reads, 1);
    if (is_first)
        warn_if_held(PROBE_EVENT_MASK_READ, task);
}

SEC("fentry/sched_getaffinity")
int BPF_PROG(on_getaffinity)
{
    note_mask_read();
    return 0;
}

/* For where fentry is not to be had. It slows every syscall, so it counts them, and is attached only while they are
 * few. */
SEC("tp_btf/sys_enter")
int BPF_PROG(on_syscall, void *registers, long number)
{
    struct probe_cpu *cpu = cpu_state(bpf_get_smp_processor_id());
    if (cpu)
        cpu->syscalls++;
    if (number == getaffinity_syscall)
        note_mask_read();
    return 0;
}
