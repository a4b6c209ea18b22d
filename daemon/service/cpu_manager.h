/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The CPUs that the kubelet's CPU manager keeps out of its shared pool, as it has given them to single containers. */
#pragma once

#include "base/cpuset.h"

/* `path` is the manager's state file, or NULL for its usual place, where there need be none. On failure, any of the
 * online CPUs may be exclusive, and `exclusive` has them all. */
bool cpu_manager_read(const char *path, const CpuSet *online, CpuSet *exclusive, GError **error);
