/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The CPUs that the kubelet's static CPU manager has given to single containers. */
#pragma once

#include "base/cpuset.h"

/* `path` is the manager's state file, or NULL for its usual place. A missing or empty file gives no CPUs.
 * On failure `exclusive` is unchanged. */
bool cpu_manager_read(const char *path, CpuSet *exclusive, GError **error);
