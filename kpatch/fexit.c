/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "kpatch/fexit.h"

#include <bpf/bpf.h>
#include <sys/stat.h>

#include "base/cleanup.h"

/* It is not meant to leave the kernel, so libc has no text for it. */
#define KERNEL_ENOTSUPP 524
#define INITIAL_PID_NAMESPACE_INODE 0xEFFFFFFCU

/* Detaching an fexit program waits for a grace period of RCU Tasks, and on 6.1 that waits for the first process of a
 * dying pid namespace, which waits for us. Nothing short of a reboot ends that. */
bool fexit_may_hang(void)
{
    struct stat namespace;
    return stat("/proc/self/ns/pid", &namespace) == 0 && namespace.st_ino != INITIAL_PID_NAMESPACE_INODE;
}

char *fexit_explain(int cause)
{
    if (cause == EPERM)
        return g_strdup("this kernel does not permit fexit programs");
    return g_strdup_printf("fexit on can_migrate_task: %s; it needs CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS",
                           g_strerror(cause == KERNEL_ENOTSUPP ? EOPNOTSUPP : cause));
}

static bool loads_trivial_program(enum bpf_attach_type type, int target_id, __u32 flags)
{
    const struct bpf_insn return_zero[] = {
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0},
        {.code = BPF_JMP | BPF_EXIT},
    };
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = type, .attach_btf_id = (__u32)target_id,
                .prog_flags = flags);
    auto_close int program =
        bpf_prog_load(BPF_PROG_TYPE_TRACING, NULL, "GPL", return_zero, G_N_ELEMENTS(return_zero), &options);
    return program >= 0;
}

bool fexit_is_permitted(int function_id)
{
    return function_id > 0 && !fexit_may_hang() && loads_trivial_program(BPF_TRACE_FEXIT, function_id, 0);
}

/* 6.1 loads such a program on any tracepoint, and then runs it where it must not sleep. A kernel that supports them
 * refuses one on sched_switch. */
bool tracepoint_may_sleep(int tracepoint_id, int switch_tracepoint_id)
{
    return loads_trivial_program(BPF_TRACE_RAW_TP, tracepoint_id, BPF_F_SLEEPABLE) &&
           !loads_trivial_program(BPF_TRACE_RAW_TP, switch_tracepoint_id, BPF_F_SLEEPABLE);
}

char *fexit_find_lack(int function_id)
{
    if (function_id <= 0)
        return g_strdup("this kernel has can_migrate_task inlined, or in a form that we do not know");
    if (fexit_may_hang())
        return g_strdup("fexit is not used inside a pid namespace, where it can hang the kernel when that ends");
    return loads_trivial_program(BPF_TRACE_FEXIT, function_id, 0) ? NULL : fexit_explain(errno);
}
