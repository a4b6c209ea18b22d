/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Which threads one instance watches. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

typedef enum {
    SCOPE_SYSTEM,
    SCOPE_PID,    /* a process and its descendants */
    SCOPE_CGROUP, /* a cgroup of the v2 tree and those below it */
} ScopeKind;

typedef struct {
    ScopeKind kind;
    pid_t pid;
    const char *cgroup; /* as /proc/PID/cgroup spells it */
    uint64_t cgroup_id;
} Scope;
