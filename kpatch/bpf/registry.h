/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The maps, the scope, and the registry of active threads. Only sampled and rare paths come here. */
#pragma once

#include "kpatch/bpf/kernel.h"
#include "kpatch/bpf/shared.h"

#define MAX_CGROUP_DEPTH 32
/* Of 1024: a thread that is runnable this much counts as CPU-bound. */
#define CPU_BOUND_RUNNABLE 900

/* Set before loading. */
const volatile bool scope_has_trees;
const volatile __u32 scope_cgroup_count;
const volatile __u64 scope_cgroup_ids[PROBE_MAX_CGROUPS];
const volatile __u32 cpu_limit = 1;
const volatile bool only_measure;

/* Set by the program `locate`. */
__u32 namespace_level;
__u64 namespace_address;

__u32 slots_used; /* how many the daemon has put into free_slots */
__u32 block_threads[PROBE_BLOCKS];
__u32 lost_births;
__u32 lost_threads;
__u32 lost_reports; /* decisions and tracks for which the ring had no room */

/* The loader sizes those that have one entry here. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct probe_cpu);
} cpus SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, PROBE_MAX_THREADS);
    __type(key, __u32);
    __type(value, struct probe_thread);
} threads SEC(".maps");

/* Preallocated, unlike task storage: we run under the run queue's lock, where an allocation must not wake kswapd. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, PROBE_MAX_THREADS);
    __type(key, __u32);
    __type(value, __u32);
} slot_of_tid SEC(".maps");

/* The same, by the tid that the thread's own process knows it by: see own_key(). */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, PROBE_MAX_THREADS);
    __type(key, __u64);
    __type(value, __u32);
} slot_of_own_tid SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_STACK);
    __uint(max_entries, PROBE_MAX_THREADS);
    __type(value, __u32);
} free_slots SEC(".maps");

/* The pids in the scope's trees. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u8);
} tree SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1);
} events SEC(".maps");

static __always_inline struct probe_cpu *cpu_state(__u32 cpu)
{
    return bpf_map_lookup_elem(&cpus, &cpu);
}

static __always_inline bool emit(__u32 kind, __u32 from, __u32 to, __u32 count, bool urgent)
{
    struct probe_event event = {kind, from, to, count};
    return bpf_ringbuf_output(&events, &event, sizeof event, urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) == 0;
}

static __always_inline const struct upid *pid_at_level(const struct pid *pid, __u32 level)
{
    return (const void *)pid + bpf_core_field_offset(pid->numbers) + (__u64)level * bpf_core_type_size(struct upid);
}

/* 0 for a thread that the daemon's namespace cannot see. */
static __always_inline __u32 local_tid(const struct task_struct *task)
{
    if (namespace_level == 0)
        return BPF_CORE_READ(task, pid);
    const struct pid *pid = BPF_CORE_READ(task, thread_pid);
    if (BPF_CORE_READ(pid, level) < namespace_level)
        return 0;
    const struct upid *number = pid_at_level(pid, namespace_level);
    return (__u64)BPF_CORE_READ(number, ns) == namespace_address ? BPF_CORE_READ(number, nr) : 0;
}

static __always_inline __u32 local_pid(const struct task_struct *task)
{
    return local_tid(BPF_CORE_READ(task, group_leader));
}

/* In its own pid namespace. */
static __always_inline __u32 own_tid(const struct task_struct *task)
{
    const struct pid *pid = BPF_CORE_READ(task, thread_pid);
    const struct upid *number = pid_at_level(pid, BPF_CORE_READ(pid, level));
    return BPF_CORE_READ(number, nr);
}

/* For the thread that `task` knows as `tid`, if both are of one process. */
static __always_inline __u64 own_key(const struct task_struct *task, __u32 tid)
{
    return (__u64)BPF_CORE_READ(task, tgid) << 32 | tid;
}

static __always_inline bool is_in_tree(const struct task_struct *task)
{
    __u32 pid = local_pid(task);
    return scope_has_trees && bpf_map_lookup_elem(&tree, &pid) != NULL;
}

/* Global, so that the verifier goes through it once, and not at every depth of every call. */
__noinline int is_scope_cgroup(__u64 id)
{
    for (__u32 i = 0; i < PROBE_MAX_CGROUPS && i < scope_cgroup_count; i++)
        if (id == scope_cgroup_ids[i])
            return true;
    return false;
}

static __noinline bool is_in_scope(const struct task_struct *task)
{
    __u32 pid = local_pid(task);
    if (pid == 0 || (BPF_CORE_READ(task, flags) & PF_KTHREAD))
        return false;
    if (scope_has_trees && bpf_map_lookup_elem(&tree, &pid))
        return true;
    if (scope_cgroup_count == 0)
        return !scope_has_trees;
    const struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
    for (int depth = 0; depth < MAX_CGROUP_DEPTH && cgroup; depth++) {
        if (is_scope_cgroup(BPF_CORE_READ(cgroup, kn, id)))
            return true;
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    }
    return false;
}

static __always_inline void read_counters(const struct task_struct *task, struct probe_counters *counters)
{
    counters->run_ns = BPF_CORE_READ(task, se.sum_exec_runtime);
    counters->wait_ns = BPF_CORE_READ(task, sched_info.run_delay);
    counters->sleeps = BPF_CORE_READ(task, nvcsw);
    counters->preemptions = BPF_CORE_READ(task, nivcsw);
    counters->user_ns = BPF_CORE_READ(task, utime);
    counters->system_ns = BPF_CORE_READ(task, stime);
    bool counts_writes = bpf_core_field_exists(task->ioac.syscw);
    counters->messages = counts_writes ? BPF_CORE_READ(task, ioac.syscw) : 0;
    counters->bytes = counts_writes ? BPF_CORE_READ(task, ioac.wchar) : 0;
}

/* A kernel pointer as a plain number, which only probed reads may follow. */
static __always_inline __u64 address_of(const void *pointer)
{
    __u64 address = 0;
    READ_AT(address, &pointer);
    return address;
}

static __always_inline struct probe_thread *find_thread(__u32 tid)
{
    const __u32 *slot = bpf_map_lookup_elem(&slot_of_tid, &tid);
    return slot ? bpf_map_lookup_elem(&threads, slot) : NULL;
}

/* The task may have been freed. Probed reads of it are harmless, and these tell that it is no longer the thread. */
static __always_inline bool is_gone(const struct task_struct *task, const struct probe_thread *thread)
{
    return BPF_CORE_READ(task, pid) != thread->host_tid || BPF_CORE_READ(task, start_boottime) != thread->start_ns ||
           (BPF_CORE_READ(task, flags) & PF_EXITING);
}

static __noinline struct probe_thread *enrol(const struct task_struct *task, __u32 tid)
{
    __u32 slot = 0;
    struct probe_thread *thread =
        bpf_map_pop_elem(&free_slots, &slot) == 0 ? bpf_map_lookup_elem(&threads, &slot) : NULL;
    if (!thread) {
        lost_threads++;
        return NULL;
    }
    __builtin_memset(thread, 0, sizeof *thread);
    thread->slot = slot;
    thread->tid = tid;
    thread->pid = local_pid(task);
    thread->host_tid = BPF_CORE_READ(task, pid);
    thread->start_ns = BPF_CORE_READ(task, start_boottime);
    thread->process_start_ns = BPF_CORE_READ(task, group_leader, start_boottime);
    read_counters(task, &thread->now);
    /* Another CPU may have enrolled it meanwhile. */
    if (bpf_map_update_elem(&slot_of_tid, &tid, &slot, BPF_NOEXIST) != 0) {
        bpf_map_push_elem(&free_slots, &slot, 0);
        return NULL;
    }
    if (!(tid & PROBE_BYSTANDER)) {
        thread->own_key = own_key(task, own_tid(task));
        bpf_map_update_elem(&slot_of_own_tid, &thread->own_key, &slot, BPF_ANY);
    }
    thread->enrolled_run_ns = thread->now.run_ns;
    __sync_fetch_and_add(&block_threads[slot / PROBE_BLOCK_SLOTS % PROBE_BLOCKS], 1);
    thread->task = address_of(task);
    return thread;
}

/* A CPU-bound thread outside the scope gets a slot too, but the daemon sees only sums of such threads. */
static __always_inline void admit_bystander(const struct task_struct *task)
{
    __u32 key = BPF_CORE_READ(task, pid) | PROBE_BYSTANDER;
    if (!find_thread(key) && !is_in_scope(task))
        enrol(task, key);
}

/* The thread's slot, made if it is in scope and has none; else NULL. */
static __noinline struct probe_thread *admit(const struct task_struct *task)
{
    __u32 tid = local_tid(task);
    if (tid == 0)
        return NULL;
    struct probe_thread *thread = find_thread(tid);
    /* Until the next sweep, the slot may still be that of an earlier thread with this tid. */
    if (thread)
        return thread->start_ns == BPF_CORE_READ(task, start_boottime) ? thread : NULL;
    return is_in_scope(task) ? enrol(task, tid) : NULL;
}
