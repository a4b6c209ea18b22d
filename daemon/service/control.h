/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The control socket: one line of JSON in, one out. It never blocks, and no one user can fill it. */
#pragma once

#include <systemd/sd-event.h>

#include "base/json.h"

/* `privileged` is true for root and for the user that the daemon runs as. Returns the reply, or NULL with an error. */
typedef json_object *ControlHandler(const char *command, bool privileged, void *context, GError **error);

typedef struct Control Control;

/* The caller has locked the directory. */
Control *control_open(sd_event *loop, const char *directory, ControlHandler *handler, void *context, GError **error);
/* Removes the socket. */
void control_close(Control *control);
