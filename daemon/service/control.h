/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The control sockets: one line of JSON in, one out. They never block, no user can delay the owner, and
 * users who hold connections open cannot keep another user out. */
#pragma once

#include <systemd/sd-event.h>

#include "daemon/service/request.h"

typedef struct Control Control;

/* The caller has locked the directory. */
Control *control_open(sd_event *loop, const char *directory, RequestHandler *handler, void *context, GError **error);
/* Removes the sockets. */
void control_close(Control *control);
