/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Finds, from /proc alone, the threads that inherited a hold's mask when nobody saw them being born. */
#pragma once

#include "daemon/lease/hold.h"

/* The hold, of a GPtrArray of Hold, whose mask the thread has inherited and still carries; or NULL.
 * A thread that has a hold of its own is nobody's heir: it was seen with its original mask. */
const Hold *heirs_find_origin(const GPtrArray *holds, pid_t tid);

/* A hold that says that `heir` carries the mask of `origin`. False if it has gone. */
bool heirs_describe(const Hold *origin, pid_t heir, Hold *hold);

/* The tids of all processes. */
GArray *heirs_list_candidates(void);
