/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What a trial measures that the kernel does not count by itself. These programs are attached only while one runs. */
#pragma once

#include "kpatch/bpf/wakers.h"

static __always_inline void count_send(int length)
{
    struct probe_thread *thread = length > 0 ? find_thread(local_tid(bpf_get_current_task_btf())) : NULL;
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
