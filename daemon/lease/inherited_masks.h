/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Finds, from /proc alone, the threads that inherited a hold's mask when nobody saw them being born. */
#pragma once

#include "daemon/lease/hold.h"

/* The hold, of a GPtrArray of Hold, whose mask the thread has inherited and still carries; or NULL.
 * A thread that has a hold of its own has inherited nothing: it was seen with its original mask. */
const Hold *inherited_masks_find_origin(const GPtrArray *holds, pid_t tid);

/* A hold that says that `child` carries the mask of `origin`. False if it has gone. */
bool inherited_masks_describe(const Hold *origin, pid_t child, Hold *hold);

/* The tids of all processes. */
GArray *inherited_masks_list_candidates(void);
