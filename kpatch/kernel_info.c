/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "kpatch/kernel_info.h"

#include <bpf/btf.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

#define DEFAULT_MIGRATION_COST_NS 500000

typedef struct btf Btf;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Btf, btf__free)

static const struct btf_type *find_type(const Btf *btf, const char *name, __u32 kind)
{
    int id = btf__find_by_name_kind(btf, name, kind);
    return id > 0 ? btf__type_by_id(btf, (__u32)id) : NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): only as deep as the kernel nests anonymous structs and unions. */
static int64_t offset_within(const Btf *btf, const struct btf_type *type, const char *member_name)
{
    for (__u32 i = 0; type && btf_is_composite(type) && i < btf_vlen(type); i++) {
        const struct btf_member *member = &btf_members(type)[i];
        int64_t inner = -1;
        if (member->name_off == 0)
            inner = offset_within(btf, btf__type_by_id(btf, member->type), member_name);
        else if (g_str_equal(btf__name_by_offset(btf, member->name_off), member_name))
            inner = 0;
        if (inner >= 0)
            return btf_member_bit_offset(type, i) / 8 + inner;
    }
    return -1;
}

/* In bytes; -1 if the struct has no such member. */
static int64_t member_offset(const Btf *btf, const char *struct_name, const char *member_name)
{
    return offset_within(btf, find_type(btf, struct_name, BTF_KIND_STRUCT), member_name);
}

static bool has_helper(const Btf *btf, const char *name)
{
    const struct btf_type *helpers = find_type(btf, "bpf_func_id", BTF_KIND_ENUM);
    for (__u32 i = 0; helpers && i < btf_vlen(helpers); i++)
        if (g_str_equal(btf__name_by_offset(btf, btf_enum(helpers)[i].name_off), name))
            return true;
    return false;
}

/* Per-CPU variables are seldom in kallsyms, but BTF has their offsets, and those are the same on every CPU. */
static int64_t find_preempt_count(const Btf *btf)
{
    const struct btf_type *section = find_type(btf, ".data..percpu", BTF_KIND_DATASEC);
    int64_t run_queue = -1;
    int64_t count = -1;
    for (__u32 i = 0; section && i < btf_vlen(section); i++) {
        const struct btf_var_secinfo *variable = &btf_var_secinfos(section)[i];
        const char *name = btf__name_by_offset(btf, btf__type_by_id(btf, variable->type)->name_off);
        if (g_str_equal(name, "runqueues"))
            run_queue = variable->offset;
        else if (g_str_equal(name, "__preempt_count"))
            count = variable->offset;
        /* From 6.2 to 6.14 it follows the current task's pointer, in an anonymous part of this struct. */
        else if (g_str_equal(name, "pcpu_hot"))
            count = variable->offset + (int64_t)sizeof(void *);
    }
    return run_queue >= 0 && count >= 0 ? count - run_queue : 0;
}

static int find_can_migrate_task(const Btf *btf)
{
    int id = btf__find_by_name_kind(btf, "can_migrate_task", BTF_KIND_FUNC);
    const struct btf_type *function = id > 0 ? btf__type_by_id(btf, (__u32)id) : NULL;
    return function && btf_vlen(btf__type_by_id(btf, function->type)) == 2 ? id : 0;
}

/* debugfs is often not mounted, and lockdown refuses to read it. */
static uint64_t read_migration_cost(void)
{
    char text[32];
    uint64_t cost_ns = DEFAULT_MIGRATION_COST_NS;
    if (file_read_start(text, sizeof text, "/sys/kernel/debug/sched/migration_cost_ns") > 0)
        text_to_u64(g_strchomp(text), INT64_MAX, &cost_ns);
    return cost_ns;
}

static int find_tracepoint(const Btf *btf, const char *name)
{
    g_autofree char *type = g_strconcat("btf_trace_", name, NULL);
    return btf__find_by_name_kind(btf, type, BTF_KIND_TYPEDEF);
}

bool kernel_runs_sched_ext(const char *root)
{
    char state[32];
    return file_read_start(state, sizeof state, "%s/sys/kernel/sched_ext/state", root) > 0 &&
           !g_str_has_prefix(state, "disabled");
}

bool kernel_info_read(KernelInfo *info, GError **error)
{
    g_autoptr(Btf) btf = btf__parse_raw("/sys/kernel/btf/vmlinux");
    if (!btf)
        return fail(error, "it needs a kernel with CONFIG_DEBUG_INFO_BTF");
    if (member_offset(btf, "cfs_rq", "rq") < 0)
        return fail(error, "it needs a kernel with CONFIG_FAIR_GROUP_SCHED");
    if (member_offset(btf, "sched_info", "run_delay") < 0)
        return fail(error, "it needs a kernel with CONFIG_SCHED_INFO");
    if (!has_helper(btf, "BPF_FUNC_loop"))
        return fail(error, "it needs a kernel with bpf_loop: Linux 5.17 or later, or one with that backported");
    *info = (KernelInfo){
        .migration_cost_ns = read_migration_cost(),
        .preempt_count_offset = find_preempt_count(btf),
        .counts_interrupt_disabling = btf__find_by_name_kind(btf, "local_interrupt_disable_state", BTF_KIND_VAR) > 0,
        .syscall_tracepoint_id = find_tracepoint(btf, "sys_enter"),
        .switch_tracepoint_id = find_tracepoint(btf, "sched_switch"),
        .has_kprobes = btf__find_by_name_kind(btf, "register_kprobe", BTF_KIND_FUNC) > 0,
        .has_send_tracepoint = find_tracepoint(btf, "sock_send_length") > 0,
        .has_tcp_tracepoint = find_tracepoint(btf, "tcp_probe") > 0,
        .has_unix_tracepoint =
            find_tracepoint(btf, "sk_data_ready") > 0 && member_offset(btf, "unix_sock", "peer") >= 0,
        .has_packet_tracepoints = find_tracepoint(btf, "netif_rx") > 0,
        .getaffinity_id = btf__find_by_name_kind(btf, "sched_getaffinity", BTF_KIND_FUNC),
        .can_migrate_task_id = find_can_migrate_task(btf),
        .has_verdict_tracepoint = find_tracepoint(btf, "sched_balance_verdict") > 0,
        .has_preferences = member_offset(btf, "task_struct", "sched_preference") >= 0,
        .preference_expiry_offset = member_offset(btf, "sched_preference", "expires"),
        .balances_by_cache = member_offset(btf, "task_struct", "preferred_llc") >= 0,
    };
    return true;
}
