/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What kind of program a process runs. All of it is another user's to forge, so every read is bounded in size; none is
 * bounded in time, so this is not for the tick. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

#include "base/thread.h"

typedef struct {
    char name[THREAD_NAME_SIZE]; /* as the kernel has it */
    char **aliases;              /* its executable, argv[0] and its script; or NULL */
    uint32_t identity;           /* the same whenever one user runs one executable on one script */
    uint32_t traits;             /* TRAIT_SYSTEM, one of a runtime, or TRAIT_UNEXAMINED if we may not look */
} Program;

/* `tid` is a living thread of process `pid`: the leader may have exited. */
Program program_examine(pid_t pid, pid_t tid, uid_t user);
void program_clear(Program *program);

/* Its parts. */
bool program_is_go(int executable);
/* TRAIT_JVM; TRAIT_READS_MASK for one of 32 bits, whose syscalls are others; TRAIT_UNEXAMINED if there is too much to
 * read; or 0. */
uint32_t program_scan_maps(FILE *maps);
/* The argument that is the program's script, or NULL. `command` is as in /proc/PID/cmdline, with a NUL after it. */
const char *program_find_script(const char *name, const char *command, size_t length);
/* Whether a JVM with that command line has been told how many CPUs it has, and so never asks. */
bool program_fixes_cpu_count(const char *name, const char *command, size_t length);
