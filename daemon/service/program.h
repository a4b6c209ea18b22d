/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What kind of program a process runs. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

typedef struct {
    char *name;      /* in full, where the kernel has cut it short; the caller frees it */
    uint32_t traits; /* TRAIT_SYSTEM, TRAIT_READS_MASK, or TRAIT_UNEXAMINED if we may not look */
} Program;

/* `tid` is a living thread of process `pid`: the leader may have exited. */
Program program_examine(pid_t pid, pid_t tid);
