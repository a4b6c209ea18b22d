/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The event loop around the balancer: timer, signals, control socket and the service manager. */
#pragma once

#include "base/scope.h"
#include "daemon/settings/settings.h"

typedef struct {
    Scope scope;
    SettingsOrigin *origin; /* is made to only observe after `crash_limit` crashes, unless that is 0 */
    int crash_limit;
    gboolean watches_settings;
    gboolean has_public_totals; /* of each unit and container */
    const char *runtime_directory;
    const char *state_directory;
    /* Only if that was given. Otherwise the daemon leaves behind nothing that a command did not ask it to keep. */
    bool keeps_learned;
    const char *trace_path;     /* or NULL */
    const char *decisions_path; /* only with a trace; or NULL */
    /* Gets an empty line when the daemon is ready, and at the end its last status, with `history`. The daemon stops
     * if the other end is closed. -1 for none. */
    int report_descriptor;
} ServiceOptions;

/* Returns after a stop signal, or when the scope's last process has exited, with every mask given back. */
bool service_run(const ServiceOptions *options, GError **error);
