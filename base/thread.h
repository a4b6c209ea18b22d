/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Who a thread is, and a table of per-thread records. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define THREAD_NAME_SIZE 16

/* A tid is reused, so it names a thread only beside the start time. */
typedef struct {
    pid_t tid;            /* in our pid namespace */
    uint64_t start_ticks; /* as /proc gives it */
} ThreadId;

static inline bool thread_id_equal(ThreadId left, ThreadId right)
{
    return left.tid == right.tid && left.start_ticks == right.start_ticks;
}

/* The first member of every record in a ThreadTable. */
typedef struct {
    ThreadId id;
    uint64_t round; /* of the table, when it was last touched */
} ThreadRecord;

/* Records never move, and a dropped one is zeroed and reused rather than freed. So a pointer to one may be kept,
 * if its id is checked before use. */
typedef struct ThreadTable ThreadTable;

/* `on_drop`, if not NULL, sees each record before it is zeroed. */
typedef void ThreadRecordHook(void *record, void *context);
ThreadTable *thread_table_new(size_t record_size, ThreadRecordHook *on_drop, void *context);
void thread_table_free(ThreadTable *table);

/* The thread's record, zeroed if it is new. It replaces the record of an earlier thread with the same tid. */
void *thread_table_touch(ThreadTable *table, ThreadId thread);
void *thread_table_find(const ThreadTable *table, pid_t tid);
/* Drops the records that were not touched since the last sweep. */
void thread_table_sweep(ThreadTable *table);
