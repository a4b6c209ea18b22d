/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Who woke whom. A pipe, a unix socket or a futex wakes in the sender's own context. Loopback and veth wake from a
 * softirq that follows on the sender's CPU, so there the packet is followed from its sender to its delivery. */
#pragma once

#include "kpatch/bpf/context.h"
#include "kpatch/bpf/registry.h"

#define MAX_SAMPLE_PERIOD 512
#define ADAPTING_SAMPLES 16

/* Set before loading. */
const volatile __u64 wake_sample_ns = 500000;
/* From a CPU's run queue to its preempt_count, where that is per-CPU data; else 0. */
const volatile __s64 preempt_count_offset;
const volatile bool counts_interrupt_disabling;

/* Set by the daemon. */
__u32 dormant;

static __always_inline Context find_context(const struct task_struct *current)
{
    int count = 0;
    if (bpf_core_field_exists(current->thread_info.preempt_count))
        count = BPF_CORE_READ(current, thread_info.preempt_count);
    else if (preempt_count_offset != 0)
        READ_AT(count, (const char *)address_of(current->se.cfs_rq->rq) + preempt_count_offset);
    int softirqs = bpf_core_field_exists(current->softirq_disable_cnt) ? current->softirq_disable_cnt : 0;
    return context_of(count, softirqs, counts_interrupt_disabling);
}

/* The thread on whose behalf this code runs; 0 if the current one only happened to be running. */
static __always_inline __u64 find_actor(const struct probe_cpu *cpu)
{
    Context context = find_context(bpf_get_current_task_btf());
    if (context == CONTEXT_THREAD)
        return bpf_get_current_task();
    return context == CONTEXT_SOFTIRQ ? cpu->delivering_for : 0;
}

/* A packet that a bridge or a router passes on is queued again during its delivery, and keeps its sender. Only packets
 * just before a sampled wake-up are followed, so the others cost next to nothing. */
SEC("tp_btf/netif_rx")
int BPF_PROG(on_packet_queued, struct sk_buff *packet)
{
    struct probe_cpu *cpu = cpu_state(bpf_get_smp_processor_id());
    if (!cpu || cpu->wake_sampler.to_skip >= PROBE_WAKES_PER_PACKET)
        return 0;
    cpu->packet = address_of(packet);
    cpu->packet_sender = find_actor(cpu);
    return 0;
}

/* One packet comes here twice if a bridge takes it for itself, as when a container talks to its host. */
SEC("tp_btf/netif_receive_skb")
int BPF_PROG(on_packet_delivered, struct sk_buff *packet)
{
    struct probe_cpu *cpu = cpu_state(bpf_get_smp_processor_id());
    if (!cpu)
        return 0;
    cpu->packets++;
    cpu->delivering_for = cpu->packet_sender && cpu->packet == address_of(packet) ? cpu->packet_sender : 0;
    return 0;
}

/* By now the packet has been delivered, dropped or steered to another CPU, and its address may be reused. */
SEC("tp_btf/softirq_exit")
int BPF_PROG(on_softirq_exit, unsigned int kind)
{
    struct probe_cpu *cpu = kind == NET_RX_SOFTIRQ ? cpu_state(bpf_get_smp_processor_id()) : NULL;
    if (cpu)
        cpu->delivering_for = cpu->packet_sender = 0;
    return 0;
}

/* Skipping by count keeps the sample fair; the count follows the rate, so that the cost does not. It follows that of
 * many samples, as one that followed the last gap would favour the events that come after a pause. */
static __always_inline __u32 restart_sample(struct probe_sampler *sampler, __u64 gap_ns)
{
    __u32 stood_for = sampler->period ?: 1;
    __u64 now_ns = bpf_ktime_get_ns();
    __u64 elapsed_ns = since(sampler->adapted_ns, now_ns);
    sampler->events += stood_for;
    if (++sampler->samples >= ADAPTING_SAMPLES || elapsed_ns > 2 * ADAPTING_SAMPLES * gap_ns) {
        sampler->mean =
            lesser(sampler->events * gap_ns / (elapsed_ns + 1), lesser(4 * (sampler->mean + 1), MAX_SAMPLE_PERIOD));
        sampler->samples = sampler->events = 0;
        sampler->adapted_ns = now_ns;
    }
    /* Jitter, or a period that is a multiple of a workload's cycle would see one part of it only. */
    __u32 mean = sampler->mean;
    sampler->period = 1 + mean / 2 + (mean ? bpf_get_prandom_u32() % mean : 0);
    sampler->to_skip = sampler->period - 1;
    return stood_for;
}

SEC("tp_btf/sched_waking")
int BPF_PROG(on_waking, struct task_struct *task)
{
    struct probe_cpu *cpu = cpu_state(bpf_get_smp_processor_id());
    if (!cpu || cpu->wake_sampler.to_skip-- > 0)
        return 0;
    __u32 count = restart_sample(&cpu->wake_sampler, wake_sample_ns);
    __u64 actor = find_actor(cpu);
    if (dormant || actor == address_of(task))
        return 0;
    const struct probe_thread *waker = actor ? admit((const void *)actor) : NULL;
    struct probe_thread *wakee = waker ? admit(task) : find_thread(local_tid(task));
    if (waker && wakee)
        emit(PROBE_EVENT_WAKE, waker->tid, wakee->tid, count, false);
    else if (wakee)
        wakee->outside_wakes += count;
    return 0;
}
