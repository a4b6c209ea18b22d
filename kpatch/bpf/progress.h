/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What a trial measures that the kernel does not count by itself. Sends are counted along with wake-ups, and modes
 * sampled only while a pair of windows runs. */
#pragma once

#include "kpatch/bpf/wakers.h"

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
