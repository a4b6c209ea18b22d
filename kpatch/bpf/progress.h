/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What a trial measures that the kernel does not count by itself. Sends are counted along with wake-ups, and the
 * rest only while a pair of windows runs. */
#pragma once

#include "kpatch/bpf/wakers.h"

/* Set by the daemon, by the monotonic clock; 0 while responses are not timed. */
__u64 responses_since_ns;

static __always_inline void count_send(int length)
{
    if (length <= 0)
        return;
    if (only_measure) {
        struct probe_cpu *cpu = cpu_state(bpf_get_smp_processor_id());
        if (cpu && is_in_scope((const void *)bpf_get_current_task()))
            cpu->sends++;
        return;
    }
    struct probe_thread *thread = find_thread(local_tid(bpf_get_current_task_btf()));
    if (thread) {
        thread->sends++;
        thread->sent_bytes += length;
    }
}

/* A write to a socket is then counted twice, which is the same in both arms. */
SEC("tp_btf/sock_send_length")
int BPF_PROG(on_send, void *socket, int length)
{
    count_send(length);
    return 0;
}

/* For kernels before 6.3, which lack that tracepoint. It misses unix sockets, and what TCP sends only later. */
SEC("tp_btf/net_dev_queue")
int BPF_PROG(on_transmit, struct sk_buff *packet)
{
    if (find_context(bpf_get_current_task_btf()) == CONTEXT_THREAD)
        count_send((int)packet->len);
    return 0;
}

/* A response lasts from a thread's wake-up to its next sleep: a request that finds it awake is answered by then. This
 * is the square of the one under way, in microseconds. */
static __always_inline __u64 squared_response(const struct probe_thread *thread)
{
    __u64 woken_ns = thread->woken_ns;
    bool is_timed = responses_since_ns != 0 && woken_ns >= responses_since_ns;
    __u64 usec = is_timed ? since(woken_ns, bpf_ktime_get_ns()) / 1000 : 0;
    return usec * usec;
}

SEC("tp_btf/sched_waking")
int BPF_PROG(on_response_begin, struct task_struct *task)
{
    struct probe_thread *thread = find_thread(local_tid(task));
    /* A thread can be woken on its way to sleep, and its response then goes on. */
    if (thread && thread->woken_ns < responses_since_ns)
        thread->woken_ns = bpf_ktime_get_ns();
    return 0;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_response_end, bool preempted, struct task_struct *previous)
{
    struct probe_thread *thread =
        preempted || previous->__state == TASK_RUNNING ? NULL : find_thread(local_tid(previous));
    if (thread) {
        __u64 square = squared_response(thread);
        thread->woken_ns = 0;
        thread->squared_responses += square;
    }
    return 0;
}

/* More samples of the kind that the kernel takes at its timer ticks. A virtual machine's code would pass for the
 * kernel's. */
SEC("perf_event")
int on_mode_sample(const struct pt_regs *registers)
{
    struct probe_thread *thread = find_thread(local_tid(bpf_get_current_task_btf()));
    if (thread && !thread->runs_guest)
        thread->mode_samples[is_in_user_mode(registers)]++;
    return 0;
}
