/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The static arm of plbctl compare. A suspended daemon pins its scope as taskset would, but by leases, so that the
 * masks come back however the comparison ends. */
#pragma once

#include "daemon/service/balancer.h"

/* Does nothing if it is pinned already. A thread that may use none of the CPUs is left as it is. */
bool pinning_begin(Balancer *balancer, const CpuSet *cpus, GError **error);
void pinning_end(Balancer *balancer);
