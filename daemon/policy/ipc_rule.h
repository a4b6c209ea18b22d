/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Policy `ipc`, the published PLB rule, kept as a baseline. Each thread is alone, with no fairness and no guard. */
#pragma once

#include "daemon/policy/pool.h"

void ipc_rule_apply(Tick *tick, Pool *pool);
