/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Turns the groups' homes into the holds and releases that bring each thread's lease into line. */
#pragma once

#include "daemon/policy/decision.h"
#include "daemon/policy/groups.h"

/* Adds at most one Action, to `releases` or to `holds`. Gives the reason for which the thread is now held or free. */
Reason actions_follow_group(const Tick *tick, ThreadState *thread, GArray *releases, GArray *holds);
void actions_release(ThreadState *thread, Reason reason, GArray *releases);
