/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Which threads one instance watches: the whole system, or some process trees and cgroups. */
#pragma once

#include "base/json.h"

#define SCOPE_MAX_ROOTS 16

/* With no root, as when it is all zero, it is the whole system. It owns no memory. */
typedef struct {
    int pid_count;
    int cgroup_count;
    pid_t pids[SCOPE_MAX_ROOTS]; /* each with its descendants */
    const char
        *cgroups[SCOPE_MAX_ROOTS]; /* of the v2 tree, each with those below it; as /proc/PID/cgroup spells them */
    uint64_t cgroup_ids[SCOPE_MAX_ROOTS];
} Scope;

static inline bool scope_is_system(const Scope *scope)
{
    return scope->pid_count + scope->cgroup_count == 0;
}

static inline Scope scope_of_process(pid_t pid)
{
    return (Scope){.pid_count = 1, .pids = {pid}};
}

/* These fail for a process or a cgroup that does not exist, and when the scope is full. */
bool scope_add_pid(Scope *scope, pid_t pid, GError **error);
bool scope_add_cgroup(Scope *scope, const char *path, GError **error);

bool scope_has_root(const Scope *scope, pid_t pid);
/* Going by /proc, where a process whose parent has exited is no longer in its tree. */
bool scope_contains(const Scope *scope, pid_t tid);
/* A GArray of pid_t. */
GArray *scope_list_processes(const Scope *scope);

/* Adds --system, or each --pid and --cgroup. */
void scope_add_words(const Scope *scope, GStrvBuilder *words);
/* `pids` and `cgroups`; and `kind`, with `pid` or `cgroup` where there is one root. */
void scope_describe(const Scope *scope, json_object *object);
/* The reverse. */
bool scope_parse(const json_object *object, Scope *scope, GError **error);
