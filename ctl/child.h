/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A command that is forked first and started later, so that a daemon can be watching it from its first instruction. */
#pragma once

#include <glib.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

typedef struct {
    pid_t pid;
    int gate;
} Child;

/* The command gets our streams and environment, and `signal_mask`. */
bool child_fork(Child *child, char **command, const sigset_t *signal_mask, GError **error);
void child_start(Child *child);
/* Ends a child that was never started. */
void child_abandon(Child *child);

/* As a shell gives it: 128 and the signal for a command that was killed. */
int exit_status_of(int wait_status);
