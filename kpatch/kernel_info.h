/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Facts about the running kernel that the BPF programs need as constants. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t migration_cost_ns;
    int64_t preempt_count_offset;    /* from a CPU's run queue, where both are per-CPU data; else 0 */
    bool counts_interrupt_disabling; /* in preempt_count, which moves its other bits */
    bool has_kprobes;
    bool has_packet_tracepoints;
    bool has_send_tracepoint;
    bool has_tcp_tracepoint;
    bool has_unix_tracepoint;
    int syscall_tracepoint_id; /* these three are in BTF, or negative */
    int switch_tracepoint_id;
    int getaffinity_id;
    int can_migrate_task_id;     /* in BTF; 0 if it is inlined, or has other parameters than we expect */
    bool has_verdict_tracepoint; /* these two are our patch's */
    bool has_preferences;
    int64_t preference_expiry_offset;
    bool balances_by_cache; /* CONFIG_SCHED_CACHE */
} KernelInfo;

/* Whether a sched_ext scheduler is loaded now, or is being loaded or removed. */
bool kernel_runs_sched_ext(const char *root);

/* Fails if the kernel has no BTF, or lacks a feature that the programs rest on. */
bool kernel_info_read(KernelInfo *info, GError **error);
