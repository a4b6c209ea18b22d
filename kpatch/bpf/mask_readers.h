/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Makes a read of a mask that we have narrowed wait until a releaser has given it back. A program that sets
 * its own mask waits too, and also for any write of ours that is under way, so that what it sets is neither taken for
 * ours nor written over.
 *
 * The waiter keeps its CPU, so it asks the releaser on another. If that one is late, or its own CPU has a
 * waiter too, the waiter asks the second, and gives way to it if they share a CPU: it sleeps where the kernel lets a
 * program do so, and else goes on to the next point at which the syscall can be preempted.
 *
 * The kernel does not run a program on a CPU where a task is descheduled inside it. So a releaser that displaces a
 * waiter gives back every mask, and where anything can preempt a program, a second one stands behind it. */
#pragma once

#include "kpatch/bpf/masks.h"

/* Several times what it takes to wake an idle virtual CPU. */
#define PATIENCE_NS 200000ULL
/* A hypervisor can keep both releasers from running for many milliseconds. */
#define MAX_WAIT_NS 50000000ULL
/* Where each releaser is behind a waiter that cannot give way, a longer wait would only stall both CPUs. */
#define DEADLOCK_WAIT_NS 2000000ULL
/* The most that bpf_loop allows, which lasts longer than that. */
#define MAX_LOOKS (1 << 23)

/* A thread's reads and births may cost a hundredth of its time. Each costs the wait, and this for the two writes. */
#define WRITES_COST_NS 25000ULL
#define TIME_PER_COST 100
#define CREDIT_NS 1000000000ULL
/* One that overdraws is left free for this long, which spans the longest rest between two ticks. */
#define OVERDRAWN_REST_NS 2000000000ULL

/* Set by the daemon: a waiter that goes on is preempted before it reads. */
__u32 may_go_on;

struct probe_mask_counts mask_counts;
/* A waiter has found a releaser queued behind it, so nothing preempts the programs. */
__u32 has_given_way;

struct wait {
    __u32 slot;
    __u32 remote; /* the releaser that is asked first */
    bool is_first_program;
    bool is_beside_second; /* it is counted among that releaser's waiters */
    bool displaces;        /* and among its displaced ones */
    bool cannot_give_way;
    __u64 patience_ns;
    __u64 began_ns;
    __u64 spun_ns;
};

/* 6.1 checks a loop's body once, and takes what it knows of the first round for true of all. So it is told nothing. */
static __always_inline void begin_wait(struct wait *wait, __u32 slot, bool is_first_program)
{
    struct wait known = {slot, remote_releaser(), is_first_program, .patience_ns = tester ? 0 : PATIENCE_NS,
                         .began_ns = bpf_ktime_get_ns()};
    READ_AT(*wait, &known);
}

static __noinline void charge(struct probe_thread *thread, __u64 cost_ns)
{
    __u64 now_ns = bpf_ktime_get_boot_ns();
    __u64 paid_ns = greater(thread->mask.paid_ns, now_ns) + cost_ns * TIME_PER_COST;
    thread->mask.paid_ns = paid_ns > now_ns + CREDIT_NS ? now_ns : paid_ns;
    if (paid_ns > now_ns + CREDIT_NS)
        thread->mask.free_until_ns = now_ns + OVERDRAWN_REST_NS;
}

/* All who read one narrowed mask share one wait, and one deadline. */
static __always_inline bool has_time_left(struct probe_mask *mask, __u64 now_ns, bool is_deadlocked)
{
    if (!mask->asked_ns && __sync_val_compare_and_swap(&mask->asked_ns, 0, now_ns) == 0)
        __sync_fetch_and_add(&mask_counts.waits, 1);
    if (!releasers_are_stalled && since(mask->asked_ns, now_ns) < (is_deadlocked ? DEADLOCK_WAIT_NS : MAX_WAIT_NS))
        return true;
    if (!__sync_lock_test_and_set(&mask->has_timed_out, 1)) {
        __sync_fetch_and_add(&mask_counts.timeouts, 1);
        releasers_are_stalled = !is_deadlocked;
    }
    return false;
}

/* A narrowing that has been written can be waiting for the thread to move, so that one is left to the releasers. */
static __always_inline bool is_write_under_way(const struct probe_thread *thread, bool is_narrowing, bool is_narrowed)
{
    return (is_narrowing && !is_narrowed) || thread->mask.is_ending || is_at_releaser(thread);
}

static __noinline bool is_setting_mask(void)
{
    const struct task_struct *task = (const void *)bpf_get_current_task();
    return unfinished_syscall(task) != getaffinity_of(task);
}

typedef enum {
    LOOK_AGAIN,
    LOOK_DONE,
    LOOK_GIVE_WAY,
    LOOK_YIELD, /* and look again: the writer may be queued behind the waiter, which must not go on before it */
} Look;

static __noinline Look look(struct wait *wait)
{
    __u32 slot = wait->slot;
    struct probe_thread *thread = bpf_map_lookup_elem(&threads, &slot);
    if (!thread)
        return LOOK_DONE;
    /* In this order, a narrowing cannot end unseen between the two, nor a time off the CPU pass for a time-out. */
    __u64 now_ns = bpf_ktime_get_ns();
    const struct task_struct *narrower = (const void *)thread->mask.narrower;
    bool may_be_narrowed = narrower && BPF_CORE_READ_BITFIELD_PROBED(narrower, on_cpu);
    bool is_narrowed = carries_our_mask(thread);
    bool is_early = now_ns - wait->began_ns < MAX_WAIT_NS;
    if (is_early && is_write_under_way(thread, narrower != NULL, is_narrowed) && is_setting_mask())
        return now_ns - wait->began_ns < PATIENCE_NS ? LOOK_AGAIN : LOOK_YIELD;
    if (!is_narrowed)
        return may_be_narrowed && is_early ? LOOK_AGAIN : LOOK_DONE;
    wait->spun_ns = now_ns - wait->began_ns;
    struct probe_releaser *second = releaser_at(!wait->remote);
    if (!wait->is_beside_second && second->cpu == bpf_get_smp_processor_id()) {
        wait->is_beside_second = true;
        __sync_fetch_and_add(&second->waiters, 1);
        /* Of two that are in each other's way, the later gives way at once, and its releaser serves both. */
        if (releaser_at(wait->remote)->waiters > 0)
            wait->patience_ns = 0;
    }
    if (tester != bpf_get_current_task())
        ask_releaser(thread, wait->remote);
    if (!has_time_left(&thread->mask, now_ns, wait->cannot_give_way && releaser_at(wait->remote)->waiters > 0))
        return LOOK_DONE;
    if (wait->spun_ns < wait->patience_ns)
        return LOOK_AGAIN;

    if (wait->is_beside_second && !wait->displaces) {
        wait->displaces = true;
        __sync_fetch_and_add(&second->displaced, 1);
    }
    ask_releaser(thread, !wait->remote);
    const struct task_struct *queued = (const void *)second->task;
    if (!wait->displaces || !BPF_CORE_READ_BITFIELD_PROBED(queued, on_rq))
        return LOOK_AGAIN;
    has_given_way = 1;
    return LOOK_GIVE_WAY;
}

static long look_or_go_on(__u32 index, struct wait *wait)
{
    Look result = look(wait);
    if (result != LOOK_GIVE_WAY)
        return result == LOOK_DONE;
    wait->cannot_give_way = !may_go_on || !wait->is_first_program;
    return !wait->cannot_give_way;
}

/* No helper only yields, but the one that reads a task's memory does so on its way. */
static long look_or_sleep(__u32 index, struct wait *wait)
{
    Look result = look(wait);
    struct task_struct *self = bpf_get_current_task_btf();
    char unused = 0;
    if (result == LOOK_GIVE_WAY || result == LOOK_YIELD)
        bpf_copy_from_user_task(&unused, 1, user_stack_pointer((const void *)bpf_get_current_task()), self, 0);
    return result == LOOK_DONE;
}

/* The thread whose mask the current one is about to read, if that is in its own process; else NULL. */
static __noinline struct probe_thread *note_read(void)
{
    const struct task_struct *reader = (const void *)bpf_get_current_task();
    if (!is_reading_mask((__u64)reader))
        return NULL;
    __u64 key = own_key(reader, (__u32)first_syscall_argument(reader) ?: own_tid(reader));
    const __u32 *slot = bpf_map_lookup_elem(&slot_of_own_tid, &key);
    struct probe_thread *thread = slot ? bpf_map_lookup_elem(&threads, slot) : NULL;
    /* Our own writes to the tester's mask. */
    if (!thread || thread->mask.narrower == (__u64)reader || releasers[0].task == (__u64)reader)
        return NULL;
    /* There is room for one reader. While another is still at it, the mask must not be narrowed either. */
    __u64 earlier = __sync_lock_test_and_set(&thread->mask.reader, (__u64)reader);
    if (earlier != (__u64)reader && is_reading_mask(earlier))
        charge(thread, CREDIT_NS);
    return thread;
}

static __always_inline int await_whole_mask(void *step, bool is_first_program)
{
    struct probe_thread *thread = note_read();
    if (!thread || (!is_first_program && tester))
        return 0;
    struct wait wait;
    begin_wait(&wait, thread->slot, is_first_program);
    bpf_loop(MAX_LOOKS, step, &wait, 0);
    if (wait.is_beside_second)
        __sync_fetch_and_add(&releaser_at(!wait.remote)->waiters, -1);
    if (wait.displaces)
        __sync_fetch_and_add(&releaser_at(!wait.remote)->displaced, -1);
    if (is_first_program)
        mask_counts.reads++;
    if (wait.spun_ns)
        __sync_fetch_and_add(&mask_counts.wait_ns, wait.spun_ns);
    charge(thread, wait.spun_ns + (is_first_program ? WRITES_COST_NS : 0));
    return 0;
}

/* Out of line, so that a syscall of another kind does not pay for their frames. */
static __noinline int await_or_go_on(bool is_first_program)
{
    return await_whole_mask(look_or_go_on, is_first_program);
}

static __noinline int await_or_sleep(void)
{
    return await_whole_mask(look_or_sleep, true);
}

/* The loader names their functions. A syscall allocates a mask, where it can be preempted, and a read then calls the
 * function that has the program behind it. An fentry program can have only one. */
#define MASK_HOOK(section, name, is_first_program) \
    SEC(section) int name(void *context) \
    { \
        return await_or_go_on(is_first_program); \
    }

MASK_HOOK("fentry", on_read, true)
MASK_HOOK("fentry", on_compat_read, true)
MASK_HOOK("fentry", on_write, true)
MASK_HOOK("fentry", behind_read, false)
MASK_HOOK("kprobe", on_probed, true)
MASK_HOOK("kprobe", behind_probed, false)

/* These slow every syscall of the machine, and so are attached only while a mask is narrowed. */
static __always_inline bool may_be_read(long number)
{
    return is_affinity_syscall(number, getaffinity_syscall) || is_affinity_syscall(number, COMPAT_GETAFFINITY_SYSCALL);
}

SEC("tp_btf/sys_enter")
int BPF_PROG(on_syscall, void *registers, long number)
{
    return may_be_read(number) ? await_or_go_on(true) : 0;
}

SEC("tp_btf/sys_enter")
int BPF_PROG(on_syscall_sleepable, void *registers, long number)
{
    return may_be_read(number) ? await_or_sleep() : 0;
}

SEC("tp_btf/sys_enter")
int BPF_PROG(behind_syscall, void *registers, long number)
{
    return may_be_read(number) ? await_or_go_on(false) : 0;
}

static long look_at_child(__u32 index, struct wait *wait)
{
    __u32 slot = wait->slot;
    const struct probe_thread *child = bpf_map_lookup_elem(&threads, &slot);
    wait->spun_ns = lesser(bpf_ktime_get_ns() - wait->began_ns, PATIENCE_NS);
    return !child || !carries_our_mask(child) || wait->spun_ns == PATIENCE_NS || releasers_are_stalled;
}

/* A child that is repaired before it first runs is placed as it would be without us, and no mask that its parent then
 * gives it can be taken for ours. That is worth a short wait. It is apart from on_birth, which must never be skipped.
 */
SEC("tp_btf/task_newtask")
int BPF_PROG(behind_birth, struct task_struct *task)
{
    struct probe_thread *child = find_thread(local_tid(task));
    struct probe_thread *parent = child ? find_thread(local_tid((const void *)bpf_get_current_task())) : NULL;
    if (!parent || !child->mask.stamp)
        return 0;
    struct wait wait;
    begin_wait(&wait, child->slot, false);
    bpf_loop(MAX_LOOKS, look_at_child, &wait, 0);
    if (carries_our_mask(child))
        ask_releaser(child, !wait.remote);
    charge(parent, wait.spun_ns + WRITES_COST_NS);
    if (parent->mask.free_until_ns > bpf_ktime_get_boot_ns())
        ask_releaser(parent, wait.remote);
    return 0;
}
