/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A service is the groups whose work is done in one cgroup, such as a database's connections. They share data without
 * waking each other, so a service that fits one last-level cache is drawn to one. */
#pragma once

#include "daemon/policy/pool.h"

/* Sets each group's `service_domain` and `seeks_cache`. Call once the groups have their loads. */
void services_locate(const Tick *tick, Pool *pool);
