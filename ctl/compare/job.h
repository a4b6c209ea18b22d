/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Running a command or waiting, so that a stop signal ends the wait and the caller can still tidy up. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Called about once a second during a wait. A failure ends the wait, and the command. */
typedef bool Heartbeat(void *context, GError **error);

typedef struct {
    Heartbeat *heartbeat; /* or NULL */
    void *context;
    pid_t latest; /* the command that was run last */
} Jobs;

/* From here on, stop signals are noticed only in the two calls below, and orphans stay our descendants. */
void jobs_begin(void);
/* Runs it in a process group of its own, with no input, and its output on our standard error.
 * A stop signal ends the whole group, and is an error. */
bool jobs_run(Jobs *jobs, char **command, GError **error);
bool jobs_sleep(Jobs *jobs, uint64_t usec, GError **error);
