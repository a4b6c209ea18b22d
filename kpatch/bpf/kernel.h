/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The few kernel fields that we read, and every difference between kernels. libbpf finds each field by name in the
 * running kernel's BTF, so building needs no kernel headers and no BTF. */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#define PF_EXITING 0x00000004
#define PF_FORKNOEXEC 0x00000040
#define PF_KTHREAD 0x00200000
#define POLICY_FIFO 1
#define POLICY_RR 2
#define POLICY_IDLE 5
#define POLICY_DEADLINE 6
#define TASK_ON_RQ_MIGRATING 2
#define TASK_RUNNING 0
#define NET_RX_SOFTIRQ 3
#define ENOSYS 38
#define AF_UNIX 1
#define TCP_ESTABLISHED 1
#define X86_COMPAT_SYSCALL 0x2
#define ARM64_COMPAT_MODE 0x10
/* For 32-bit programs, on both. */
#define COMPAT_GETAFFINITY_SYSCALL 242
/* Weights are kept with this many bits more on 64-bit kernels. */
#define WEIGHT_SHIFT 10

/* The values were reordered in 6.10. */
enum cpu_idle_type {
    CPU_IDLE = 1,
    CPU_NEWLY_IDLE,
};

enum migration_type {
    migrate_load,
};

enum sched_verdict {
    SCHED_VERDICT_ALLOWED,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
    int counter;
} atomic_t;

struct load_weight {
    unsigned long weight;
};

struct sched_avg {
    unsigned long load_avg;
    unsigned long runnable_avg;
    unsigned long util_avg;
};

struct sched_domain {
    struct sched_domain *parent;
    unsigned long min_interval;
    unsigned int busy_factor;
    unsigned int cache_nice_tries;
    unsigned long last_balance;
    unsigned int balance_interval;
    unsigned int nr_balance_failed;
};

struct cfs_rq {
    struct load_weight load;
    unsigned int nr_queued;         /* so named from 6.14 */
    unsigned int idle_h_nr_running; /* h_nr_idle from 6.14 */
    struct sched_avg avg;
    struct rq *rq;
};

struct rq {
    unsigned int nr_running;
    struct cfs_rq cfs;
    struct task_struct *stop;
    __u64 clock;
    __u64 clock_task;
    struct sched_domain *sd;
    int active_balance;
    int push_cpu;
    int cpu;
};

struct lb_env {
    struct sched_domain *sd;
    struct rq *src_rq;
    int src_cpu;
    int dst_cpu;
    struct rq *dst_rq;
    enum cpu_idle_type idle;
    long imbalance;
    unsigned int flags;
    enum migration_type migration_type;
};

/* Our patch's. Only a program that is never loaded without the patch may use it: for a type that the kernel lacks,
 * libbpf searches the modules, which is slow and needs CAP_SYS_ADMIN. */
struct sched_decision {
    __u64 vruntime;
    __u64 nr_migrations;
    __s64 since_ran;
    unsigned long task_load;
    unsigned long task_util;
    unsigned long src_load;
    unsigned long src_util;
    unsigned long dst_load;
    unsigned long dst_util;
    long imbalance;
    unsigned int src_nr_running;
    unsigned int dst_nr_running;
    int src_cpu;
    int dst_cpu;
    unsigned int idle;
    unsigned int nr_balance_failed;
    unsigned int cache_nice_tries;
    enum sched_verdict verdict;
};

/* From 6.12 a sleeping task can stay queued; from 6.14 the queue counts the others apart. */
struct cfs_rq___delayed {
    unsigned int h_nr_queued;
    unsigned int h_nr_runnable;
    unsigned int h_nr_idle;
};

struct sched_entity {
    struct load_weight load;
    unsigned char on_rq; /* an int on earlier kernels */
    unsigned char sched_delayed;
    __u64 exec_start;
    __u64 sum_exec_runtime;
    __u64 vruntime;
    __u64 nr_migrations;
    struct sched_entity *parent;
    struct cfs_rq *cfs_rq;
    struct sched_avg avg;
};

struct sched_info {
    unsigned long long run_delay;
    unsigned long long last_queued;
};

struct pt_regs;

struct pt_regs___x86 {
    unsigned long bx;
    unsigned long ax;
    unsigned long di;
    unsigned long orig_ax;
    unsigned long ip;
    unsigned long sp;
};

struct pt_regs___arm64 {
    __u64 regs[1];
    __u64 pc;
    __u64 pstate;
    __u64 orig_x0;
    __s32 syscallno;
};

struct sock_common {
    unsigned int skc_hash;
    __u32 skc_portpair;
    unsigned short skc_family;
    unsigned char skc_state;
};

struct sk_buff_head {
    __u32 qlen;
};

struct sock {
    struct sock_common __sk_common; /* NOLINT(bugprone-reserved-identifier) */
    struct sk_buff_head sk_receive_queue;
    __u32 sk_max_ack_backlog;
    struct socket *sk_socket;
};

struct tcp_sock {
    __u32 snd_nxt;
    __u64 bytes_sent;
    __u64 bytes_retrans;
};

struct refcount_struct {
    atomic_t refs;
};

struct unix_address {
    struct refcount_struct refcnt;
};

struct unix_sock {
    struct unix_address *addr;
    struct sock *peer;
};

struct inode {
    unsigned long i_ino;
};

/* It begins with the socket. */
struct socket_alloc {
    struct inode vfs_inode;
};

struct sk_buff {
    struct sock *sk;
    char cb[48];
    unsigned int len;
};

struct tcp_skb_cb {
    __u32 seq;
    __u32 end_seq;
    __u32 ack_seq;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct kernfs_node {
    __u64 id;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

struct signal_struct {
    atomic_t live;
    unsigned int is_child_subreaper : 1;
};

struct cpumask {
    unsigned long bits[1];
};

struct thread_info {
    int preempt_count; /* not on x86, which keeps it in per-CPU data */
    __u32 status;      /* only on x86 */
};

/* It has these with CONFIG_TASK_XACCT. */
struct task_io_accounting {
    __u64 wchar;
    __u64 syscw;
};

struct task_struct {
    struct thread_info thread_info;
    unsigned int __state;
    void *stack;
    unsigned int flags;
    int on_cpu; /* these two are bytes on later kernels */
    int on_rq;
    struct sched_entity se;
    unsigned int policy;
    int nr_cpus_allowed;
    struct cpumask *user_cpus_ptr;
    struct cpumask cpus_mask;
    const char *sched_preference; /* our patch's; see above for why it has no type of its own */
    struct sched_info sched_info;
    struct mm_struct *mm;
    int preferred_llc;       /* with CONFIG_SCHED_CACHE */
    int softirq_disable_cnt; /* with PREEMPT_RT */
    struct mutex *blocked_on;
    unsigned int sched_task_hot : 1; /* from 6.14, and in stable kernels since */
    unsigned int in_execve : 1;
    int pid;
    int tgid;
    struct task_struct *real_parent;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    __u64 utime;
    __u64 stime;
    __u64 gtime;
    struct task_io_accounting ioac;
    unsigned long nvcsw;
    unsigned long nivcsw;
    __u64 start_boottime;
    const struct cred *real_cred;
    char comm[16];
    struct signal_struct *signal;
    __u64 self_exec_id;
    struct css_set *cgroups;
};

#pragma clang attribute pop

/* Gives a field's address when the struct is known only by a number. */
#define READ_AT(destination, source) bpf_probe_read_kernel(&(destination), sizeof(destination), (source))

/* Without the threads of the idle class, by policy or by cgroup: they give way at once, so nobody waits for them. */
static __always_inline __u32 rq_runnable(const struct rq *rq)
{
    const struct cfs_rq___delayed *cfs = (const void *)&rq->cfs;
    __u32 others = 0;
    if (bpf_core_field_exists(cfs->h_nr_runnable))
        others = cfs->h_nr_queued - cfs->h_nr_runnable;
    if (bpf_core_field_exists(cfs->h_nr_idle))
        others += cfs->h_nr_idle;
    else if (bpf_core_field_exists(rq->cfs.idle_h_nr_running))
        others += rq->cfs.idle_h_nr_running;
    __u32 running = rq->nr_running;
    return others < running ? running - others : 0;
}

static __always_inline __u32 rq_runnable_probed(const struct rq *rq)
{
    const struct cfs_rq___delayed *cfs = (const void *)&rq->cfs;
    __u32 others = 0;
    if (bpf_core_field_exists(cfs->h_nr_runnable))
        others = BPF_CORE_READ(cfs, h_nr_queued) - BPF_CORE_READ(cfs, h_nr_runnable);
    if (bpf_core_field_exists(cfs->h_nr_idle))
        others += BPF_CORE_READ(cfs, h_nr_idle);
    else if (bpf_core_field_exists(rq->cfs.idle_h_nr_running))
        others += BPF_CORE_READ(rq, cfs.idle_h_nr_running);
    /* The queue is not locked, so the figures may not agree. */
    __u32 running = BPF_CORE_READ(rq, nr_running);
    return others <= running ? running - others : running;
}

/* The kernel's code is in the upper half of the addresses. */
static __always_inline bool is_in_user_mode(const struct pt_regs *registers)
{
    const struct pt_regs___x86 *x86 = (const void *)registers;
    const struct pt_regs___arm64 *arm64 = (const void *)registers;
    long address = 0;
    if (bpf_core_field_exists(x86->ip))
        address = (long)x86->ip;
    /* Or the compiler makes one load of the two, at an offset that the verifier cannot follow. */
    __asm__ volatile("" : "+r"(address));
    if (bpf_core_field_exists(arm64->pc))
        address = (long)arm64->pc;
    return address > 0;
}

/* Set by the program `locate`: where in its stack a task has the registers of its user mode. */
__u64 registers_offset;

static __always_inline const void *user_registers(const struct task_struct *task)
{
    return BPF_CORE_READ(task, stack) + registers_offset;
}

static __always_inline bool is_32_bit(const struct task_struct *task)
{
    const struct pt_regs___arm64 *arm64 = user_registers(task);
    if (bpf_core_field_exists(arm64->pstate))
        return BPF_CORE_READ(arm64, pstate) & ARM64_COMPAT_MODE;
    return bpf_core_field_exists(task->thread_info.status) &&
           (BPF_CORE_READ(task, thread_info.status) & X86_COMPAT_SYSCALL);
}

/* The number of the syscall that the task is in, or -1. Until it has a result, the register for that is as on entry. */
static __always_inline long unfinished_syscall(const struct task_struct *task)
{
    const struct pt_regs___x86 *x86 = user_registers(task);
    const struct pt_regs___arm64 *arm64 = (const void *)x86;
    if (bpf_core_field_exists(x86->orig_ax))
        return (long)BPF_CORE_READ(x86, ax) == -ENOSYS ? (long)BPF_CORE_READ(x86, orig_ax) : -1;
    if (bpf_core_field_exists(arm64->orig_x0) && BPF_CORE_READ(arm64, regs[0]) == BPF_CORE_READ(arm64, orig_x0))
        return BPF_CORE_READ(arm64, syscallno);
    return -1;
}

/* sched_setaffinity has the number before sched_getaffinity's, on each of these. */
static __always_inline bool is_affinity_syscall(long number, long getaffinity)
{
    return (unsigned long)(getaffinity - number) <= 1;
}

static __always_inline __u64 first_syscall_argument(const struct task_struct *task)
{
    const struct pt_regs___x86 *x86 = user_registers(task);
    const struct pt_regs___arm64 *arm64 = (const void *)x86;
    if (bpf_core_field_exists(x86->orig_ax))
        return is_32_bit(task) ? BPF_CORE_READ(x86, bx) : BPF_CORE_READ(x86, di);
    return bpf_core_field_exists(arm64->orig_x0) ? BPF_CORE_READ(arm64, orig_x0) : 0;
}

static __always_inline const void *user_stack_pointer(const struct task_struct *task)
{
    const struct pt_regs___x86 *registers = user_registers(task);
    /* arm64 has the same name for it. */
    return (const void *)BPF_CORE_READ(registers, sp);
}

static __always_inline bool is_realtime(__u32 policy)
{
    return policy == POLICY_FIFO || policy == POLICY_RR || policy == POLICY_DEADLINE;
}

static __always_inline unsigned long task_mask_word(const struct task_struct *task, __u32 index)
{
    unsigned long word = 0;
    READ_AT(word, (const char *)task + bpf_core_field_offset(task->cpus_mask) + index * sizeof word);
    return word;
}

/* From 6.2 the kernel keeps the mask that was asked for, apart from what the cpuset leaves of it. */
static __always_inline const unsigned long *task_requested_mask(const struct task_struct *task)
{
    const void *request = bpf_core_field_exists(task->user_cpus_ptr) ? BPF_CORE_READ(task, user_cpus_ptr) : NULL;
    return request ?: (const void *)task + bpf_core_field_offset(task->cpus_mask);
}

/* Set before loading: where `expires` is in our patch's struct sched_preference. */
const volatile __u64 preference_expiry_offset;

static __always_inline bool has_preference(const struct task_struct *task)
{
    const char *preference =
        bpf_core_field_exists(task->sched_preference) ? BPF_CORE_READ(task, sched_preference) : NULL;
    __u64 expires = 0;
    return preference && READ_AT(expires, preference + preference_expiry_offset) == 0 && expires > bpf_jiffies64();
}

static __always_inline __u64 since(__u64 from, __u64 to)
{
    return to > from ? to - from : 0;
}

static __always_inline __u64 greater(__u64 left, __u64 right)
{
    return left > right ? left : right;
}

static __always_inline __u64 lesser(__u64 left, __u64 right)
{
    return left < right ? left : right;
}
