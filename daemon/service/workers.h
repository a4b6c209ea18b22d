/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Runs reads that can block, such as those of another user's files or of a directory server, outside the tick. Each
 * user's jobs run in turn on a thread of their own, so that one who stalls them delays nobody else. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct Workers Workers;

typedef struct {
    void (*run)(void *job); /* on a worker's thread, which has none of the daemon's descriptors */
    void (*finish)(void *job, void *context);
    GDestroyNotify free;
} JobKind;

Workers *workers_new(void);
/* Waits for no job. One that is still running frees itself. */
void workers_free(Workers *workers);

/* Takes the job over. False if that user has too many waiting, or no thread can be had. */
bool workers_submit(Workers *workers, uid_t user, const JobKind *kind, void *job);
/* Finishes the jobs that have run. First gives those submitted since the last call up to `patience_usec`. */
void workers_collect(Workers *workers, uint64_t patience_usec, void *context);
