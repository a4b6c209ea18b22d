/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The names of the program that a process runs, for rules. All of it is another user's to forge, so every read is
 * bounded in size; none is bounded in time, so this is not for the tick. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/thread.h"

typedef struct {
    char name[THREAD_NAME_SIZE]; /* as the kernel has it */
    char **aliases;              /* its executable, argv[0] and its script; or NULL */
    uint32_t traits;             /* TRAIT_SYSTEM, or TRAIT_UNEXAMINED if we may not look */
} Program;

/* `tid` is a living thread of process `pid`: the leader may have exited. */
Program program_examine(pid_t pid, pid_t tid);
void program_clear(Program *program);

/* The argument that is the program's script, or NULL. `command` is as in /proc/PID/cmdline, with a NUL after it. */
const char *program_find_script(const char *name, const char *command, size_t length);
