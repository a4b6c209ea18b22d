/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The load balancer's verdict on each thread that it considers pulling, and what led to it. The source is our patch's
 * tracepoint, or else the return of can_migrate_task(). */
#pragma once

#include "kpatch/bpf/refusal.h"
#include "kpatch/bpf/registry.h"
#include "kpatch/bpf/scoring.h"

#define LBF_ACTIVE_LB 0x10

/* Set before loading. */
const volatile __u64 migration_cost_ns = 500000;
const volatile bool score_in_kernel;

/* Set by the daemon. */
__u32 report_decisions;
__s64 near_logit;

static __always_inline bool ran_lately(const struct task_struct *task, const struct rq *source)
{
    return (__s64)(source->clock_task - task->se.exec_start) < (__s64)migration_cost_ns;
}

static __always_inline bool is_pull(__u32 verdict)
{
    return verdict == BALANCE_ALLOWED || verdict == BALANCE_FORCED || verdict == BALANCE_ACTIVE;
}

static __always_inline bool is_pinned(const struct task_struct *task, __u32 destination)
{
    return !(task_mask_word(task, destination / 64) >> (destination % 64) & 1);
}

static __always_inline __u32 puller_state(__u32 idle)
{
    if (idle == bpf_core_enum_value(enum cpu_idle_type, CPU_NEWLY_IDLE))
        return PULLER_NEWLY_IDLE;
    return idle == bpf_core_enum_value(enum cpu_idle_type, CPU_IDLE) ? PULLER_IDLE : PULLER_BUSY;
}

/* A pull has already happened, so only a refusal can give warning of one. */
static __always_inline void note_refusal(struct probe_thread *thread, const BalanceDecision *decision)
{
    thread->hot_refusals += decision->verdict == BALANCE_HOT;
    if (!thread->awaited)
        return;
    if (score_in_kernel)
        thread->refusal_logit = score_with_active_net(decision);
    else
        thread->refusal = *decision;
    thread->scored_refusals++;
    if (score_in_kernel && thread->refusal_logit >= near_logit) {
        thread->awaited = false;
        emit(PROBE_EVENT_NEAR, 0, 0, 0, true);
    }
}

static __always_inline void note_decision(struct task_struct *task, struct probe_cpu *here)
{
    BalanceDecision *decision = &here->event.decision;
    __u32 verdict = decision->verdict;
    if (verdict >= BALANCE_VERDICT_COUNT)
        return;
    here->verdicts[verdict]++;
    /* If it is moved, that is the next thing that this CPU does. */
    here->allowed_host_tid = is_pull(verdict) ? task->pid : 0;
    here->allowed_verdict = verdict;

    decision->tid = local_tid(task);
    decision->hot_ns = migration_cost_ns;
    decision->running = BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
    decision->pinned = is_pinned(task, decision->dst_cpu);
    struct probe_thread *thread = find_thread(decision->tid);
    if (thread) {
        thread->verdicts++;
        thread->puller = decision->dst_cpu;
        if (!is_pull(verdict))
            note_refusal(thread, decision);
    }
    if (!report_decisions)
        return;
    decision->time_ns = bpf_ktime_get_boot_ns();
    here->event.kind = PROBE_EVENT_DECISION;
    if (bpf_ringbuf_output(&events, &here->event, sizeof here->event, BPF_RB_NO_WAKEUP) != 0)
        lost_reports++;
}

static __always_inline BalanceVerdict translate_verdict(__u32 verdict)
{
    /* In the order of the patch's enum sched_verdict. */
    static const __u8 verdicts[] = {BALANCE_ALLOWED, BALANCE_FORCED,    BALANCE_ACTIVE,  BALANCE_THROTTLED,
                                    BALANCE_REFUSED, BALANCE_PINNED,    BALANCE_RUNNING, BALANCE_HOT,
                                    BALANCE_NO_GAIN, BALANCE_PREFERENCE};
    return verdict < sizeof verdicts ? verdicts[verdict] : BALANCE_REFUSED;
}

SEC("tp_btf/sched_balance_verdict")
int BPF_PROG(on_patch_verdict, struct task_struct *task, const struct sched_decision *given)
{
    struct probe_cpu *here = cpu_state(bpf_get_smp_processor_id());
    if (!here || !is_in_scope(task))
        return 0;
    here->event.decision = (BalanceDecision){
        .vruntime = given->vruntime,
        .migrations = given->nr_migrations,
        .since_ran_ns = decision_positive(given->since_ran),
        .verdict = translate_verdict(given->verdict),
        .task_load = given->task_load,
        .task_util = given->task_util,
        .src_cpu = given->src_cpu,
        .src_load = given->src_load,
        .src_util = given->src_util,
        .src_queue = given->src_nr_running,
        .dst_cpu = given->dst_cpu,
        .dst_load = given->dst_load,
        .dst_util = given->dst_util,
        .dst_queue = given->dst_nr_running,
        .imbalance = decision_positive(given->imbalance),
        .idle = puller_state(given->idle),
        .balance_failures = given->nr_balance_failed,
        .cache_nice_tries = given->cache_nice_tries,
    };
    note_decision(task, here);
    return 0;
}

/* The kernel's own test knows of next buddies and NUMA locality too, but only some kernels keep its answer. */
static __always_inline bool looks_hot(const struct task_struct *task, const struct lb_env *env)
{
    const struct probe_cpu *from = cpu_state(env->src_cpu);
    const struct probe_cpu *to = cpu_state(env->dst_cpu);
    bool siblings = from && to && from->core >= 0 && from->core == to->core;
    return !siblings && ran_lately(task, env->src_rq);
}

static __always_inline bool crosses_llc(const struct lb_env *env)
{
    const struct probe_cpu *from = cpu_state(env->src_cpu);
    const struct probe_cpu *to = cpu_state(env->dst_cpu);
    return from && to && from->llc != to->llc;
}

static __always_inline BalanceVerdict infer_refusal(struct task_struct *task, const struct lb_env *env, bool insisting)
{
    const struct rq *destination = env->dst_rq;
    RefusalFacts facts = {
        .tests_eligibility = bpf_core_field_exists(destination->cfs.nr_queued),
        .delayed = bpf_core_field_exists(task->se.sched_delayed) && task->se.sched_delayed,
        .moves_load = env->migration_type == migrate_load,
        .has_failed = env->sd->nr_balance_failed > 0,
        .destination_has_queue = destination->nr_running > 0,
        .blocked_on_mutex = bpf_core_field_exists(task->blocked_on) && BPF_CORE_READ(task, blocked_on),
        .would_leave_preferred_llc =
            bpf_core_field_exists(task->preferred_llc) && task->preferred_llc >= 0 && crosses_llc(env),
        .pinned = is_pinned(task, env->dst_cpu),
        .running = BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu),
        .insisting = insisting,
        .ran_lately = looks_hot(task, env),
    };
    return refusal_explain(&facts);
}

/* Allowed is not moved: the caller may still find that there is no gain. */
static __always_inline BalanceVerdict infer_verdict(struct task_struct *task, const struct lb_env *env, bool allowed)
{
    bool insisting = env->sd->nr_balance_failed > env->sd->cache_nice_tries;
    if (allowed && (env->flags & LBF_ACTIVE_LB))
        return BALANCE_ACTIVE;
    if (allowed && bpf_core_field_exists(task->sched_task_hot))
        return BPF_CORE_READ_BITFIELD_PROBED(task, sched_task_hot) ? BALANCE_FORCED : BALANCE_ALLOWED;
    if (allowed)
        return insisting && looks_hot(task, env) ? BALANCE_FORCED : BALANCE_ALLOWED;
    return infer_refusal(task, env, insisting);
}

SEC("fexit/can_migrate_task")
int BPF_PROG(on_verdict, struct task_struct *task, struct lb_env *env, int allowed)
{
    struct probe_cpu *here = cpu_state(bpf_get_smp_processor_id());
    if (!here || !is_in_scope(task))
        return 0;
    const struct rq *source = env->src_rq;
    const struct rq *destination = env->dst_rq;
    here->event.decision = (BalanceDecision){
        .vruntime = task->se.vruntime,
        .migrations = task->se.nr_migrations,
        .since_ran_ns = decision_positive((__s64)(source->clock_task - task->se.exec_start)),
        .verdict = infer_verdict(task, env, allowed),
        .task_load = task->se.avg.load_avg,
        .task_util = task->se.avg.util_avg,
        .src_cpu = env->src_cpu,
        .src_load = source->cfs.avg.load_avg,
        .src_util = source->cfs.avg.util_avg,
        .src_queue = source->nr_running,
        .dst_cpu = env->dst_cpu,
        .dst_load = destination->cfs.avg.load_avg,
        .dst_util = destination->cfs.avg.util_avg,
        .dst_queue = destination->nr_running,
        .imbalance = decision_positive(env->imbalance),
        .idle = puller_state(env->idle),
        .balance_failures = env->sd->nr_balance_failed,
        .cache_nice_tries = env->sd->cache_nice_tries,
    };
    note_decision(task, here);
    return 0;
}
