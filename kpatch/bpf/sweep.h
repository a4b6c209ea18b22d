/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The sweep, which the daemon runs once a tick. The kernel already counts each thread's run time, wait and switches,
 * so we read them here, for the active threads alone, rather than count them again at every switch. That also covers
 * a thread that never switches out. */
#pragma once

#include "kpatch/bpf/masks.h"
#include "kpatch/bpf/progress.h"

#define RETIRE_AFTER_NS 2000000000ULL
/* Of 1024: a thread that was not busy at the last sweep, and is now runnable this much, ends the daemon's sleep. */
#define BUSY_RUNNABLE 200
#define MIN_REPORTED_RUN_NS 200000
/* Each of our samples of a thread's mode weighs as much as one of the kernel's, at its usual 250 a second. */
#define TICK_SAMPLE_NS 4000000ULL
#define MAX_GROUP_DEPTH 8
#define MAX_DOMAIN_DEPTH 6

__u32 sweep_number;

/* By the host's pid. What an earlier process with that pid has left is older than this one's start, and so void. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, PROBE_MAX_THREADS);
    __type(key, __u32);
    __type(value, __u64);
} exec_times SEC(".maps");

struct sweep {
    __u64 now_ns;
    __u32 first_slot;
};

/* A thread's weight against all others on its CPU: at each level of cgroups, its part of what its group weighs there.
 * That holds whichever rule the kernel has for a group's weight. */
static __always_inline __u32 effective_weight(const struct task_struct *task)
{
    const struct sched_entity *entity = __builtin_preserve_access_index(&task->se);
    __u64 own = BPF_CORE_READ(entity, load.weight);
    __u64 weight = own;
    for (int depth = 0; depth < MAX_GROUP_DEPTH; depth++) {
        const struct sched_entity *group = BPF_CORE_READ(entity, parent);
        if (!group)
            break;
        /* A sleeper is weighed as if it had just woken. */
        __u64 queued = BPF_CORE_READ(entity, cfs_rq, load.weight);
        __u64 total = BPF_CORE_READ_BITFIELD_PROBED(entity, on_rq) ? greater(queued, own) : queued + own;
        own = BPF_CORE_READ(group, load.weight);
        weight = weight * own / (total ?: 1);
        entity = group;
    }
    return greater(weight >> WEIGHT_SHIFT, 1);
}

/* Queues change from one moment to the next, so one reading counts for a quarter. */
static __always_inline __u32 smoothed_weight(const struct task_struct *task, __u32 before)
{
    __u32 now = effective_weight(task);
    return before ? (3 * before + now + (now > before ? 3 : 0)) / 4 : now;
}

static __always_inline __u32 mask_stamp(const struct task_struct *task)
{
    __u32 stamp = 1;
    for (__u32 word = 0; word < MAX_MASK_WORDS && word * 64 < cpu_limit; word++)
        stamp = mix(stamp, task_mask_word(task, word));
    return stamp ?: 1;
}

/* What belongs to the process, and so is the same for all its threads. */
static __always_inline void read_program(const struct task_struct *task, struct probe_thread *thread)
{
    const struct task_struct *leader = BPF_CORE_READ(task, group_leader);
    __u32 pid = BPF_CORE_READ(task, tgid);
    const __u64 *exec_ns = bpf_map_lookup_elem(&exec_times, &pid);
    if (exec_ns)
        thread->process_start_ns = greater(thread->process_start_ns, *exec_ns);
    __u64 name[PROBE_NAME_SIZE / sizeof(__u64)] = {0};
    BPF_CORE_READ_INTO(&name, leader, comm);
    __u32 stamp = mix(BPF_CORE_READ(leader, start_boottime), BPF_CORE_READ(task, self_exec_id));
    thread->program_stamp = mix(mix(stamp, name[0]), name[1]);
}

static __always_inline void retire(struct probe_thread *thread, __u32 slot)
{
    thread->task = 0;
    __sync_fetch_and_add(&block_threads[slot / PROBE_BLOCK_SLOTS % PROBE_BLOCKS], -1);
    bpf_map_delete_elem(&slot_of_tid, &thread->tid);
    bpf_map_delete_elem(&slot_of_own_tid, &thread->own_key);
    bpf_map_push_elem(&free_slots, &slot, 0);
}

/* False if it is no longer one. */
static __always_inline bool count_bystander(const struct task_struct *task, const struct probe_thread *thread)
{
    struct probe_cpu *cpu = cpu_state(BPF_CORE_READ(task, se.cfs_rq, rq, cpu));
    if (!cpu || !thread->runnable || is_gone(task, thread) || is_in_scope(task) ||
        BPF_CORE_READ(task, se.avg.runnable_avg) < CPU_BOUND_RUNNABLE)
        return false;
    /* One that the kernel may not move, that takes what it wants, or that asks only for idle time, is owed nothing. */
    __u32 policy = BPF_CORE_READ(task, policy);
    if (BPF_CORE_READ(task, nr_cpus_allowed) > 1 && !is_realtime(policy) && policy != POLICY_IDLE) {
        cpu->bystanders++;
        cpu->bystander_weight += effective_weight(task);
        cpu->bystander_run_ns += since(thread->before.run_ns, thread->now.run_ns);
    }
    return true;
}

static long sweep_thread(__u32 index, struct sweep *sweep)
{
    __u32 key = sweep->first_slot + index;
    struct probe_thread *thread = bpf_map_lookup_elem(&threads, &key);
    if (!thread || !thread->task)
        return 0;
    const struct task_struct *task = (const void *)thread->task;
    thread->before = thread->now;
    read_counters(task, &thread->now);
    __builtin_memcpy(thread->now.migrations, thread->migrations, sizeof thread->migrations);
    thread->now.messages += thread->sends;
    thread->now.bytes += thread->sent_bytes;
    thread->now.system_ns += thread->mode_samples[0] * TICK_SAMPLE_NS;
    thread->now.user_ns += thread->mode_samples[1] * TICK_SAMPLE_NS;
    thread->now.outside_wakes = thread->outside_wakes;
    thread->now.verdicts = thread->verdicts;
    thread->now.hot_refusals = thread->hot_refusals;
    thread->now.scored_refusals = thread->scored_refusals;
    thread->runnable = BPF_CORE_READ(task, __state) == TASK_RUNNING;
    if (thread->tid & PROBE_BYSTANDER) {
        if (!count_bystander(task, thread))
            retire(thread, key);
        return 0;
    }
    if (thread->runnable || thread->now.run_ns != thread->before.run_ns || thread->last_ran_ns == 0)
        thread->last_ran_ns = sweep->now_ns;

    __u32 setting_stamp = mix((__u64)BPF_CORE_READ(task, cgroups), (__u64)BPF_CORE_READ(task, real_cred));
    bool left_scope = scope_cgroup_count > 0 && setting_stamp != thread->setting_stamp && !is_in_scope(task);
    if (is_gone(task, thread) || left_scope || since(thread->last_ran_ns, sweep->now_ns) > RETIRE_AFTER_NS) {
        /* Its reads must be watched until the daemon has missed it, and let it go. */
        if (!carries_our_mask(thread))
            retire(thread, key);
        return 0;
    }
    /* Every new thread looks busy to the kernel at first. One that only starts and sleeps is not worth reporting. */
    if (!thread->sweep && !thread->runnable && thread->now.run_ns - thread->enrolled_run_ns < MIN_REPORTED_RUN_NS)
        return 0;
    thread->setting_stamp = setting_stamp;
    thread->mask_stamp = mask_stamp(task);
    thread->cpu = BPF_CORE_READ(task, se.cfs_rq, rq, cpu);
    thread->weight = smoothed_weight(task, thread->weight);
    thread->load = BPF_CORE_READ(task, se.avg.load_avg);
    thread->queue_load = BPF_CORE_READ(task, se.cfs_rq, avg.load_avg);
    read_program(task, thread);
    thread->realtime = is_realtime(BPF_CORE_READ(task, policy));
    thread->never_execed = (BPF_CORE_READ(task, flags) & PF_FORKNOEXEC) != 0;
    thread->runs_guest = BPF_CORE_READ(task, gtime) != 0;
    thread->busy = BPF_CORE_READ(task, se.avg.runnable_avg) >= BUSY_RUNNABLE / 2;
    thread->has_preference = has_preference(task);
    BPF_CORE_READ_INTO(&thread->name, task, comm);
    thread->sweep = sweep_number;
    return 0;
}

static long sweep_block(__u32 block, struct sweep *sweep)
{
    struct sweep state = {.now_ns = sweep->now_ns, .first_slot = block * PROBE_BLOCK_SLOTS};
    if (block_threads[block % PROBE_BLOCKS] > 0)
        bpf_loop(PROBE_BLOCK_SLOTS, sweep_thread, &state, 0);
    return 0;
}

/* The domain with the most failed balances. Of equals it is the lowest that minds a hot cache, which SMT's does not. */
static __always_inline void read_domain(const struct sched_domain *lowest, struct probe_domain *state)
{
    const struct sched_domain *domain = lowest;
    const struct sched_domain *chosen = lowest;
    __u32 best_rank = 0;
    for (int depth = 0; depth < MAX_DOMAIN_DEPTH && domain; depth++) {
        __u32 rank = 2 * BPF_CORE_READ(domain, nr_balance_failed) + (BPF_CORE_READ(domain, cache_nice_tries) > 0);
        chosen = rank > best_rank ? domain : chosen;
        best_rank = greater(rank, best_rank);
        domain = BPF_CORE_READ(domain, parent);
    }
    state->jiffies_since_balance = bpf_jiffies64() - BPF_CORE_READ(chosen, last_balance);
    state->interval_msec = BPF_CORE_READ(chosen, balance_interval);
    state->retry_interval_msec = BPF_CORE_READ(chosen, min_interval);
    state->busy_factor = BPF_CORE_READ(chosen, busy_factor);
    state->failures = BPF_CORE_READ(chosen, nr_balance_failed);
    state->cache_nice_tries = BPF_CORE_READ(chosen, cache_nice_tries);
}

static long sweep_cpu(__u32 number, struct sweep *sweep)
{
    struct probe_cpu *cpu = cpu_state(number);
    if (!cpu || !cpu->rq)
        return 0;
    const struct rq *rq = (const void *)cpu->rq;
    __u64 idle_since_ns = cpu->idle_since_ns;
    cpu->swept_idle_for_ns = idle_since_ns ? since(idle_since_ns, sweep->now_ns) : 0;
    cpu->swept_idle_ns = cpu->idle_ns + cpu->swept_idle_for_ns;
    cpu->swept_queue_area = cpu->queue_area + cpu->queue_left * since(cpu->switched_ns, sweep->now_ns);
    __u64 task_clock_ns = BPF_CORE_READ(rq, clock_task);
    cpu->stolen_ns = since(task_clock_ns, BPF_CORE_READ(rq, clock));
    cpu->queue = rq_runnable_probed(rq);

    read_domain(BPF_CORE_READ(rq, sd), &cpu->domain);
    cpu->balance_interval_msec = BPF_CORE_READ(rq, sd, balance_interval);
    cpu->load = BPF_CORE_READ(rq, cfs.avg.load_avg);
    cpu->bystanders = cpu->bystander_weight = 0;
    cpu->bystander_run_ns = 0;
    return 0;
}

SEC("raw_tp")
int sweep(void *context)
{
    const struct task_struct *self = (const void *)bpf_get_current_task();
    const struct rq *rq = BPF_CORE_READ(self, se.cfs_rq, rq);
    struct sweep state = {.now_ns = BPF_CORE_READ(rq, clock)};
    sweep_number++;
    bpf_loop(cpu_limit, sweep_cpu, &state, 0);
    bpf_loop(slots_used / PROBE_BLOCK_SLOTS, sweep_block, &state, 0);
    /* The daemon is running now, but it is no load to plan for. */
    struct probe_cpu *here = cpu_state(bpf_get_smp_processor_id());
    if (here && here->queue > 0)
        here->queue--;
    return 0;
}

/* Run once by the daemon, to learn its pid namespace, and where a task's registers are. */
SEC("raw_tp")
int locate(void *context)
{
    const struct task_struct *self = (const void *)bpf_get_current_task();
    const struct pid *pid = BPF_CORE_READ(self, thread_pid);
    namespace_level = BPF_CORE_READ(pid, level);
    const struct upid *number = pid_at_level(pid, namespace_level);
    namespace_address = (__u64)BPF_CORE_READ(number, ns);
    registers_offset =
        address_of((const void *)bpf_task_pt_regs(bpf_get_current_task_btf())) - (__u64)BPF_CORE_READ(self, stack);
    return 0;
}

/* Run once on each CPU, as one that is idle, or has one thread, may not switch for a long time. */
SEC("raw_tp")
int greet_cpu(void *context)
{
    const struct task_struct *current = (const void *)bpf_get_current_task();
    const struct rq *rq = BPF_CORE_READ(current, se.cfs_rq, rq);
    struct probe_cpu *cpu = cpu_state(bpf_get_smp_processor_id());
    if (!cpu || cpu->rq)
        return 0;
    bool idle = BPF_CORE_READ(current, pid) == 0;
    cpu->switched_ns = cpu->sampled_ns = BPF_CORE_READ(rq, clock);
    cpu->idle_since_ns = idle ? cpu->switched_ns : 0;
    cpu->queue_left = !idle;
    cpu->rq = (__u64)rq;
    if (!idle)
        admit(current);
    return 0;
}
