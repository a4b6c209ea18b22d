/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Times a request from its arrival on an accepted socket to the first send that follows. No payload is read, so that
 * holds only where the two ends take strict turns. A connection is doubted each time that they do not: when data comes
 * before the last has been answered, is still unread at the reply, or crosses it; or when a reply goes on for long. */
#pragma once

#include "kpatch/bpf/wakers.h"

/* Connections beyond these are left out, which makes a fair sample. */
#define CONNECTION_SLOTS 4096
#define IDLE_CONNECTION_NS 1000000000ULL
/* More of the same request may follow a segment of this size. */
#define FULL_SEGMENT_BYTES 1200
/* A reply may go on for this long, or for an eighth of its request's time. */
#define REPLY_SPAN_NS 200000
/* One lapse is forgiven, as a handshake has one. Each takes this many turns to wear off. */
#define LAPSE_DOUBT 64
#define MAX_DOUBT (16 * LAPSE_DOUBT)

struct connection {
    __u64 key;
    __u64 arrived_ns;
    __u64 replied_ns; /* 0 while a request waits */
    __u64 sent_bytes;
    __u16 doubt;
    __u16 arrival_cpu;
    bool awaits_more;
    bool has_lapsed; /* in this turn */
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, CONNECTION_SLOTS);
    __type(key, __u32);
    __type(value, struct connection);
} connections SEC(".maps");

/* Set by the daemon, by the monotonic clock: what came before the programs were attached is not known. */
__u64 timed_since_ns;

static __always_inline struct connection *find_slot(__u64 key)
{
    __u32 slot = mix(0, key) % CONNECTION_SLOTS;
    return bpf_map_lookup_elem(&connections, &slot);
}

static __always_inline void note_lapse(struct connection *connection)
{
    if (!connection->has_lapsed && connection->doubt < MAX_DOUBT)
        connection->doubt += LAPSE_DOUBT;
    connection->has_lapsed = true;
}

/* NULL if another connection has its slot. */
static __always_inline struct connection *note_arrival(__u64 key)
{
    struct connection *connection = find_slot(key);
    __u64 now_ns = bpf_ktime_get_ns();
    if (!connection || (connection->key != key && now_ns < connection->arrived_ns + IDLE_CONNECTION_NS))
        return NULL;
    if (connection->key != key)
        *connection = (struct connection){key};
    bool is_waiting = connection->arrived_ns >= timed_since_ns && !connection->replied_ns;
    if (is_waiting && !connection->awaits_more) {
        note_lapse(connection);
        return connection;
    }
    connection->has_lapsed &= is_waiting;
    connection->arrived_ns = now_ns;
    connection->replied_ns = 0;
    connection->arrival_cpu = bpf_get_smp_processor_id();
    return connection;
}

/* Skipping by count has less noise, but can miscount one tier of several by 2%. A comparison is long enough to take
 * that for a loss, so there each request has a chance of its own. */
static __always_inline bool is_sampled(struct probe_sampler *sampler)
{
    if (!only_measure)
        return sampler->to_skip-- <= 0;
    __u32 period = sampler->period = sampler->mean + 1;
    return bpf_get_prandom_u32() % period == 0;
}

static __always_inline void report_request(const struct connection *connection, __u64 now_ns)
{
    struct probe_cpu *cpu = cpu_state(bpf_get_smp_processor_id());
    if (!cpu || !is_sampled(&cpu->request_sampler))
        return;
    struct probe_request request = {
        PROBE_EVENT_REQUEST,
        .count = restart_sample(&cpu->request_sampler, wake_sample_ns / PROBE_REQUESTS_PER_WAKE),
        .usec = lesser((now_ns - connection->arrived_ns + 500) / 1000, 0xffffffff),
        .arrival_cpu = connection->arrival_cpu,
        .is_timed = !connection->has_lapsed && connection->doubt < LAPSE_DOUBT,
    };
    /* Births must find room in the ring. And a reply that TCP held back is sent for nobody. */
    const struct task_struct *current = bpf_get_current_task_btf();
    if (dormant || bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) > PROBE_RING_BYTES / 2 ||
        find_context(current) != CONTEXT_THREAD)
        return;
    const struct task_struct *replier = (const void *)bpf_get_current_task();
    if (only_measure) {
        if (!is_in_scope(replier))
            return;
        request.tid = local_pid(replier);
    } else {
        const struct probe_thread *thread = admit(replier);
        if (!thread)
            return;
        request.tid = thread->tid;
    }
    bpf_ringbuf_output(&events, &request, sizeof request, BPF_RB_NO_WAKEUP);
}

static __always_inline void note_send(struct connection *connection, bool has_unread)
{
    __u64 now_ns = bpf_ktime_get_ns();
    __u64 replied_ns = connection->replied_ns;
    if (replied_ns) {
        if (now_ns - replied_ns > greater((replied_ns - connection->arrived_ns) / 8, REPLY_SPAN_NS))
            note_lapse(connection);
        return;
    }
    connection->replied_ns = now_ns;
    if (has_unread)
        note_lapse(connection);
    connection->doubt -= connection->doubt > 0;
    report_request(connection, now_ns);
}

static __always_inline struct connection *find_connection(__u64 key)
{
    struct connection *connection = find_slot(key);
    return connection && connection->key == key && connection->arrived_ns >= timed_since_ns ? connection : NULL;
}

/* An accepted socket inherits the listener's backlog, and one that connected has none. */
static __always_inline __u64 accepted_tcp_key(const struct sock *socket)
{
    return socket->sk_max_ack_backlog ? (__u64)socket->__sk_common.skc_hash << 32 | socket->__sk_common.skc_portpair
                                      : 0;
}

static __always_inline __u64 count_new_bytes(const struct tcp_sock *tcp)
{
    return BPF_CORE_READ(tcp, bytes_sent) - BPF_CORE_READ(tcp, bytes_retrans);
}

SEC("tp_btf/tcp_probe")
int BPF_PROG(on_segment, struct sock *socket, struct sk_buff *packet)
{
    __u64 key = accepted_tcp_key(socket);
    const struct tcp_skb_cb *segment = (const void *)packet->cb;
    const struct tcp_sock *tcp = (const void *)socket;
    __u32 bytes = key ? BPF_CORE_READ(segment, end_seq) - BPF_CORE_READ(segment, seq) : 0;
    struct connection *connection = bytes ? note_arrival(key) : NULL;
    if (!connection)
        return 0;
    connection->awaits_more = bytes >= FULL_SEGMENT_BYTES;
    connection->sent_bytes = count_new_bytes(tcp);
    if (BPF_CORE_READ(segment, ack_seq) != BPF_CORE_READ(tcp, snd_nxt))
        note_lapse(connection);
    return 0;
}

/* This comes before the delivery. When the send returns, a client on the same CPU may have had its whole turn. */
SEC("tp_btf/net_dev_queue")
int BPF_PROG(on_segment_sent, struct sk_buff *packet)
{
    const struct sock *socket = packet->sk;
    __u64 key = socket ? accepted_tcp_key(socket) : 0;
    struct connection *connection = key ? find_connection(key) : NULL;
    __u64 sent_bytes = connection ? count_new_bytes((const void *)socket) : 0;
    if (!connection || sent_bytes <= connection->sent_bytes)
        return 0;
    connection->sent_bytes = sent_bytes;
    note_send(connection, socket->sk_receive_queue.qlen > 0);
    return 0;
}

/* An accepted socket shares the listener's address. It goes by its inode, as its memory is soon used again. */
static __always_inline __u64 accepted_unix_key(const struct sock *socket)
{
    const struct unix_address *address = BPF_CORE_READ((const struct unix_sock *)socket, addr);
    if (!address || BPF_CORE_READ(address, refcnt.refs.counter) < 2)
        return 0;
    const struct socket_alloc *file = (const void *)BPF_CORE_READ(socket, sk_socket);
    return file ? BPF_CORE_READ(file, vfs_inode.i_ino) : 0;
}

/* A unix socket is handed its data by the sender, so this one tracepoint sees both ways. */
SEC("tp_btf/sk_data_ready")
int BPF_PROG(on_unix_data, struct sock *socket)
{
    if (socket->__sk_common.skc_family != AF_UNIX || socket->__sk_common.skc_state != TCP_ESTABLISHED)
        return 0;
    __u64 key = accepted_unix_key(socket);
    if (key) {
        note_arrival(key);
        return 0;
    }
    const struct sock *sender = BPF_CORE_READ((const struct unix_sock *)socket, peer);
    key = accepted_unix_key(sender);
    struct connection *connection = key ? find_connection(key) : NULL;
    if (connection)
        note_send(connection, BPF_CORE_READ(sender, sk_receive_queue.qlen) > 0);
    return 0;
}
