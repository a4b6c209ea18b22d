/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Starting and ending a plbd of our own: the one beside this plbctl. */
#pragma once

#include "daemon/settings/options.h"

#define DAEMON_STOP_PATIENCE_USEC (10 * USEC_PER_SEC)

typedef struct {
    Scope scope;
    const SettingsOrigin *origin;
    const char *directory;
    const char *trace_path;     /* record, in observe mode; or NULL */
    const char *decisions_path; /* only with a trace; or NULL */
    bool verbose;
} DaemonPlan;

typedef struct {
    pid_t pid;
    /* Gives an empty line when the daemon is ready, and its last status at the end. Closing it stops the daemon, so
     * our death does too. */
    int report;
} PrivateDaemon;

bool private_daemon_spawn(PrivateDaemon *daemon, const DaemonPlan *plan, GError **error);
/* The same, and waits until it is ready. A daemon that cannot start says why itself. */
bool private_daemon_start(PrivateDaemon *daemon, const DaemonPlan *plan, GError **error);
/* Returns with the masks given back, even if the daemon has died or hangs. */
void private_daemon_stop(PrivateDaemon *daemon, const char *directory);
/* Gives back the masks that one which has ended left narrowed. */
void private_daemon_restore(const char *directory);
