/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A lasting fall in a thread's IPC means that it contends with its neighbours, which the cost then counts. */
#pragma once

#include "daemon/policy/pool.h"

/* Sets each group's `ipc_loss`, and marks the domains in which those groups are. */
void contention_measure(const Tick *tick, Pool *pool);
/* Call before the group leaves for that cause. */
void contention_note_move(Pool *pool, Group *group, Home *to);
