/* SPDX-License-Identifier: GPL-2.0-or-later */
/* From a name to the threads that it stands for. */
#pragma once

#include "base/json.h"

/* A GArray of pid_t, never empty: of the daemon's `active` threads, those of a process, a thread or a unit of that
 * name, the busiest first. Where none of them is active, it has the processes' main threads. */
GArray *lookup_threads(const char *name, const json_object *active, GError **error);
