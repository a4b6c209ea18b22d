/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The programs on the scheduler's tracepoints. The two hot ones do a little per-CPU arithmetic, and look up a thread
 * only now and then. */
#include "kpatch/bpf/bursts.h"
#include "kpatch/bpf/mask_readers.h"
#include "kpatch/bpf/requests.h"
#include "kpatch/bpf/sweep.h"
#include "kpatch/bpf/verdicts.h"

/* The kernel lets only GPL programs read its structures. */
char LICENSE[] SEC("license") = "GPL";

#define SWITCH_SAMPLE_NS 500000
/* Of 1024: a thread that is runnable less than this is not worth a slot unless it wakes others often. */
#define MIN_RUNNABLE 8

/* With only_measure: the sums of the threads in scope that have exited, which /proc has forgotten. */
__u64 exited_run_ns;
__u64 exited_wait_ns;
__u64 exited_user_ns;
__u64 exited_writes;

/* Set by the daemon. */
__u32 report_births;
__u32 report_tracks;

static __always_inline __u64 idle_total(const struct probe_cpu *cpu, __u64 now_ns)
{
    __u64 idle_since_ns = cpu->idle_since_ns;
    return cpu->idle_ns + (idle_since_ns ? since(idle_since_ns, now_ns) : 0);
}

/* Adds the time that a thread waited here while the watched CPU was idle, and rings if that has lasted. */
static __always_inline void watch_peer(struct probe_cpu *cpu, __u64 now_ns, __u64 elapsed_ns)
{
    __s32 number = cpu->peer;
    const struct probe_cpu *peer = number == PROBE_NO_PEER ? NULL : cpu_state(number);
    bool same_peer = cpu->sampled_peer == number;
    cpu->sampled_peer = number;
    if (!peer)
        return;
    __u64 idle_since_ns = peer->idle_since_ns;
    __u64 idle_for_ns = idle_since_ns ? since(idle_since_ns, now_ns) : 0;
    __u64 total_ns = idle_total(peer, now_ns);
    __u64 idle_ns = lesser(same_peer ? since(cpu->peer_idle_ns, total_ns) : idle_for_ns, elapsed_ns);
    cpu->peer_idle_ns = total_ns;
    cpu->stranded_ns += (lesser(cpu->crowded_ns, elapsed_ns) >> 10) * (idle_ns >> 10) / (elapsed_ns >> 10) << 10;

    if (cpu->is_packed && cpu->crowded_ns > 0 && idle_for_ns >= SPILL_WAIT_NS)
        spill(bpf_get_smp_processor_id());
    __u64 max_wait_ns = cpu->max_wait_ns;
    if (cpu->queue_left > 1 && idle_for_ns >= max_wait_ns && since(cpu->calm_ns, now_ns) >= max_wait_ns) {
        cpu->calm_ns = now_ns;
        emit(PROBE_EVENT_ALARM, 0, 0, 0, true);
    }
}

static __noinline void sample_queue(struct probe_cpu *cpu, __u64 now_ns)
{
    __u64 elapsed_ns = now_ns - cpu->sampled_ns;
    cpu->sampled_ns = now_ns;
    __u64 queue_area = cpu->queue_area - cpu->sampled_queue_area;
    cpu->sampled_queue_area = cpu->queue_area;
    if (cpu->is_packed && queue_area <= SPILL_QUEUE * elapsed_ns)
        cpu->crowded_ns = cpu->burst_ns;
    if (cpu->crowded_ns < elapsed_ns / 2)
        cpu->calm_ns = now_ns;
    watch_peer(cpu, now_ns, elapsed_ns);
    cpu->crowded_ns = cpu->burst_ns = 0;
}

/* After a fixed gap, a thread that always runs just after another would never be the one sampled. After a random one,
 * each thread's chance grows with the time that it ran. */
static __noinline void sample_thread(struct probe_cpu *cpu, const struct task_struct *previous, __u64 now_ns)
{
    cpu->thread_sample_due_ns = now_ns + bpf_get_prandom_u32() % (2 * SWITCH_SAMPLE_NS);
    /* The kernel keeps no such average for a real-time thread. */
    if (BPF_CORE_READ(previous, se.avg.runnable_avg) < MIN_RUNNABLE && !is_realtime(BPF_CORE_READ(previous, policy)))
        return;
    const struct probe_thread *thread = admit(previous);
    /* Read again: 6.1's verifier can carry a range over a call into paths where it is false, and drop live code. */
    __u64 runnable = BPF_CORE_READ(previous, se.avg.runnable_avg);
    if (!thread && !cpu->idle_since_ns && runnable >= CPU_BOUND_RUNNABLE)
        admit_bystander(previous);
    if (thread && dormant && runnable >= BUSY_RUNNABLE && !thread->busy) {
        dormant = 0;
        emit(PROBE_EVENT_ALARM, 0, 0, 0, true);
    }
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempted, struct task_struct *previous, struct task_struct *next)
{
    struct probe_cpu *cpu = cpu_state(bpf_get_smp_processor_id());
    if (!cpu)
        return 0;
    const struct rq *rq = next->se.cfs_rq->rq;
    __u64 now_ns = rq->clock;
    if (now_ns >= cpu->thread_sample_due_ns && previous->pid != 0)
        sample_thread(cpu, previous, now_ns);

    __u64 span_ns = cpu->switched_ns ? since(cpu->switched_ns, now_ns) : 0;
    __u64 queued_ns = next->sched_info.last_queued;
    cpu->switched_ns = now_ns;
    cpu->switches++;
    cpu->queue_area += span_ns * cpu->queue_left;
    __u64 waited_ns = cpu->queue_left > 1 ? span_ns : 0;
    if (cpu->queue_left == 1 && queued_ns) {
        waited_ns = lesser(span_ns, since(queued_ns, now_ns));
        cpu->queue_area += waited_ns;
    }
    cpu->crowded_ns += waited_ns;
    cpu->burst_ns += since(SPILL_WAIT_NS, waited_ns);
    if (cpu->idle_since_ns)
        cpu->idle_ns += since(cpu->idle_since_ns, now_ns);
    cpu->queue_left = next->pid == 0 ? 0 : rq_runnable(rq);
    cpu->idle_since_ns = cpu->queue_left == 0 ? now_ns : 0;

    if (since(cpu->sampled_ns, now_ns) >= SWITCH_SAMPLE_NS && previous->pid != 0) {
        cpu->rq = address_of(rq);
        sample_queue(cpu, now_ns);
    }
    return 0;
}

/* The tracepoint fires before the task's CPU or exec_start changes. The first test that holds gives the cause. */
static __always_inline MigrationCause find_cause(struct task_struct *task, const struct rq *source, int destination,
                                                 bool siblings, const struct probe_cpu *here)
{
    __u32 from = source->cpu;
    if (!(task_mask_word(task, from / 64) >> (from % 64) & 1))
        return CAUSE_AFFINITY;
    if (BPF_CORE_READ_BITFIELD_PROBED(task, on_rq) != TASK_ON_RQ_MIGRATING)
        return CAUSE_WAKEUP;
    if (is_realtime(task->policy))
        return CAUSE_REALTIME;
    if (bpf_get_current_task() == address_of(source->stop)) {
        if (source->active_balance && source->push_cpu == destination)
            return CAUSE_ACTIVE;
        if (BPF_CORE_READ_BITFIELD_PROBED(task, in_execve))
            return CAUSE_EXEC;
        return has_preference(task) ? CAUSE_AFFINITY : CAUSE_STOPPER;
    }
    bool has_verdict = here->allowed_host_tid == task->pid;
    bool hot = has_verdict ? here->allowed_verdict == BALANCE_FORCED : !siblings && ran_lately(task, source);
    return hot ? CAUSE_FORCED : CAUSE_PULL;
}

static __always_inline MigrationDistance find_distance(const struct probe_cpu *from, const struct probe_cpu *to)
{
    if (from->core < 0 || to->core < 0)
        return DISTANCE_UNKNOWN;
    if (from->node != to->node)
        return DISTANCE_OTHER_NODE;
    if (from->llc != to->llc)
        return DISTANCE_OTHER_LLC;
    return from->core == to->core ? DISTANCE_SMT : DISTANCE_SAME_LLC;
}

static __always_inline void report_track(__u32 kind, const struct task_struct *task, __u32 from, __u32 to)
{
    if (!only_measure || !report_tracks)
        return;
    struct probe_track track = {
        kind, local_tid(task), from, to, bpf_ktime_get_boot_ns(), task->start_boottime, task->se.sum_exec_runtime};
    BPF_CORE_READ_INTO(&track.name, task, comm);
    if (bpf_ringbuf_output(&events, &track, sizeof track, BPF_RB_NO_WAKEUP) != 0)
        lost_reports++;
}

SEC("tp_btf/sched_migrate_task")
int BPF_PROG(on_migrate, struct task_struct *task, int destination)
{
    const struct rq *source = task->se.cfs_rq->rq;
    struct probe_cpu *here = cpu_state(bpf_get_smp_processor_id());
    const struct probe_cpu *from = cpu_state(source->cpu);
    const struct probe_cpu *to = cpu_state(destination);
    /* The tester has a slot, but is not in scope. */
    if (!here || !from || !to || source->cpu == destination || address_of(task) == tester)
        return 0;
    struct probe_thread *thread = task->se.avg.runnable_avg >= MIN_RUNNABLE ? admit(task) : NULL;
    if (!thread && !is_in_scope(task))
        return 0;
    MigrationDistance distance = find_distance(from, to);
    MigrationCause cause = find_cause(task, source, destination, distance == DISTANCE_SMT, here);
    here->by_cause[cause]++;
    here->by_distance[distance]++;
    if (thread)
        thread->migrations[cause]++;
    report_track(PROBE_EVENT_MOVE, task, source->cpu, destination);
    return 0;
}

static __always_inline void report_birth(__u32 parent, const struct task_struct *child, __u32 cpu_count, bool urgent)
{
    if (!report_births)
        return;
    const struct probe_thread *heir = find_thread(local_tid(child));
    __u32 kind = heir && heir->mask.stamp ? PROBE_EVENT_HEIR : PROBE_EVENT_BIRTH;
    if (!emit(kind, parent, local_tid(child), cpu_count, urgent))
        lost_births++;
}

/* sched_process_fork would miss the workers that the kernel makes for a process, such as those of io_uring. */
SEC("tp_btf/task_newtask")
int BPF_PROG(on_birth, struct task_struct *child)
{
    const struct task_struct *parent = (const void *)bpf_get_current_task();
    __u32 pid = local_pid(child);
    __u8 present = 1;
    if (is_in_tree(parent)) {
        if (bpf_map_update_elem(&tree, &pid, &present, BPF_ANY) != 0)
            lost_births++;
    } else if (scope_has_trees && child->pid == child->tgid) {
        /* A process that was a zombie when it was entered has had no exit for us to see, and this has its pid. */
        bpf_map_delete_elem(&tree, &pid);
    }
    __u32 cpu_count = child->nr_cpus_allowed;
    if (report_births)
        pass_mask_on(parent, child);
    if (!is_in_scope(parent)) {
        /* It may have left the cgroup a moment ago, with our mask. */
        if (scope_cgroup_count > 0 && local_tid(parent) != 0)
            report_birth(local_tid(parent), child, cpu_count, false);
        return 0;
    }
    struct probe_thread *thread = admit(parent);
    if (thread)
        thread->last_fork_ns = child->start_boottime;
    report_birth(local_tid(parent), child, cpu_count, thread && thread->is_held);
    return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task, int old_host_tid)
{
    if (only_measure || !is_in_scope(task))
        return 0;
    /* A thread that execs takes its leader's tid, and so is born again. Its old tid is known only as the host's. */
    if (task->pid != old_host_tid && report_births) {
        __u32 cpu_count = task->nr_cpus_allowed;
        bpf_loop(slots_used, pass_mask_over_exec, NULL, 0);
        report_birth(namespace_level == 0 ? old_host_tid : 0, task, cpu_count, true);
    }
    /* The new program is young, however old its process, and so are the threads that it will make. */
    __u32 pid = task->tgid;
    __u64 now_ns = bpf_ktime_get_boot_ns();
    bpf_map_update_elem(&exec_times, &pid, &now_ns, BPF_ANY);
    admit(task);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
    __u32 pid = local_pid(task);
    if (only_measure && is_in_scope(task)) {
        struct probe_counters last;
        read_counters(task, &last);
        __sync_fetch_and_add(&exited_run_ns, last.run_ns);
        __sync_fetch_and_add(&exited_wait_ns, last.wait_ns);
        __sync_fetch_and_add(&exited_user_ns, last.user_ns);
        __sync_fetch_and_add(&exited_writes, last.messages);
        report_track(PROBE_EVENT_EXIT, task, bpf_get_smp_processor_id(), 0);
    }
    if (task->signal->live.counter == 0)
        bpf_map_delete_elem(&tree, &pid);
    return 0;
}
