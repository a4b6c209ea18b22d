/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What is known of the active processes' programs and users. It is read by workers, so an answer can come ticks after
 * the question, or never. */
#pragma once

#include "base/snapshot.h"
#include "daemon/service/program.h"

typedef struct Programs Programs;

Programs *programs_new(const char *runtime_directory);
void programs_free(Programs *programs);

/* Call for each thread that matters in a tick: has whatever is unknown or old read. */
void programs_ask(Programs *programs, const Snapshot *snapshot, const ThreadSample *thread, uid_t user);
void programs_ask_user_name(Programs *programs, const Snapshot *snapshot, uid_t user);
/* Takes in the answers, waiting a moment for the new ones, and forgets what was not asked for since the last call. */
void programs_collect(Programs *programs);
/* Whether an answer that was asked for lately is still to come. */
bool programs_are_pending(const Programs *programs, uint64_t now_usec);

/* NULL until what the thread's process runs now is known. `*revision` changes with each answer. */
const Program *programs_find(Programs *programs, const ThreadSample *thread, uint64_t *revision);
/* False until it is known. `*name` is NULL for a user who has none. */
bool programs_find_user_name(Programs *programs, uid_t user, const char **name);
