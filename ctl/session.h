/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A private plbd, the one beside this plbctl, for the length of one command or one recording. */
#pragma once

#include "ctl/private_daemon.h"

typedef struct {
    DaemonPlan daemon;      /* with no directory, it gets a private one */
    char **command;         /* to run, and add to the daemon's scope; or NULL */
    uint64_t duration_usec; /* without a command; 0 for until a signal */
} SessionPlan;

typedef struct {
    int exit_status; /* the command's; or the daemon's, if that could not start or there is no command */
    bool started;
    bool daemon_failed;
    double seconds;
    json_object *status;  /* the daemon's last; NULL if it died */
    json_object *history; /* its `actions` and `trials`; likewise */
} SessionResult;

void session_result_clear(SessionResult *result);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SessionResult, session_result_clear)

/* Passes signals on to the command. However the daemon ends, the masks are given back before this returns.
 * A daemon that cannot start says why itself, and that is no error here. */
bool session_run(const SessionPlan *plan, SessionResult *result, GError **error);
