/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Has sched_getaffinity() give a held thread the mask that it would have had without us. The syscall has just filled
 * the caller's buffer, and before it returns, the same bytes are filled again. No other memory is ever written. */
#include "kpatch/bpf/rewrite.h"
#include "kpatch/bpf/kernel.h"

char LICENSE[] SEC("license") = "GPL";

/* Set before loading. */
const volatile long getaffinity_syscall;
const volatile __u32 mask_bytes = sizeof(__u64);

__u64 rewritten;
__u64 missed; /* the buffer's page was taken away in that moment */

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, REWRITE_MAX_ENTRIES);
    __type(key, struct rewrite_key);
    __type(value, struct rewrite_value);
} entries SEC(".maps");

static __always_inline void rewrite(const struct pt_regs *registers, long filled_bytes)
{
    struct rewrite_key key = {(__u32)bpf_get_current_pid_tgid()};
    void *buffer = syscall_third_argument(registers);
    if (filled_bytes < (long)mask_bytes || bpf_probe_read_user(key.home, mask_bytes, buffer) != 0)
        return;
    const struct rewrite_value *entry = bpf_map_lookup_elem(&entries, &key);
    if (entry)
        __sync_fetch_and_add(bpf_probe_write_user(buffer, entry->original, mask_bytes) == 0 ? &rewritten : &missed, 1);
}

/* The loader names the function, which differs by architecture. */
SEC("fexit")
int BPF_PROG(on_getaffinity_exit, const struct pt_regs *registers, long result)
{
    rewrite(registers, result);
    return 0;
}

/* For where fexit is not to be had. It slows every syscall, so it is attached only while there are entries. */
SEC("tp_btf/sys_exit")
int BPF_PROG(on_syscall_exit, const struct pt_regs *registers, long result)
{
    if (syscall_number(registers) == getaffinity_syscall)
        rewrite(registers, result);
    return 0;
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct *parent, struct task_struct *child)
{
    struct rewrite_key key = {(__u32)parent->pid};
    bpf_probe_read_kernel(key.home, mask_bytes, &child->cpus_mask);
    const struct rewrite_value *entry = bpf_map_lookup_elem(&entries, &key);
    if (!entry)
        return 0;
    struct rewrite_value inherited = *entry;
    inherited.ended_ns = bpf_ktime_get_boot_ns();
    key.host_tid = (__u32)child->pid;
    bpf_map_update_elem(&entries, &key, &inherited, BPF_ANY);
    return 0;
}
