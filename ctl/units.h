/* SPDX-License-Identifier: GPL-2.0-or-later */
/* From what a user types to a systemd unit. */
#pragma once

#include "base/scope.h"

/* The name, the name as a service, or else the only unit that begins with it as a word: redis finds
 * redis-server.service. Failing that, NULL with an error that suggests the likeliest. `units` ends with NULL. */
const char *units_match(const char *name, const char *const *units, GError **error);
/* The units that have processes, with the path of each one's cgroup. */
GHashTable *units_list_running(void);
bool units_add_to_scope(Scope *scope, const char *name, GError **error);
