/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "base/thread.h"

#include <string.h>

struct ThreadTable {
    GHashTable *by_tid;
    GPtrArray *spare;
    size_t record_size;
    ThreadRecordHook *on_drop;
    void *context;
    uint64_t round; /* each sweep ends one */
    guint touched;  /* the records of this round */
};

ThreadTable *thread_table_new(size_t record_size, ThreadRecordHook *on_drop, void *context)
{
    ThreadTable *table = g_new(ThreadTable, 1);
    *table = (ThreadTable){g_hash_table_new(NULL, NULL),
                           g_ptr_array_new_with_free_func(g_free),
                           record_size,
                           on_drop,
                           context,
                           .round = 1};
    return table;
}

static void wipe(const ThreadTable *table, ThreadRecord *record)
{
    if (table->on_drop)
        table->on_drop(record, table->context);
    memset(record, 0, table->record_size);
}

static gboolean drop_untouched(gpointer tid, gpointer value, gpointer context)
{
    ThreadTable *table = context;
    ThreadRecord *record = value;
    if (record->round == table->round)
        return FALSE;
    wipe(table, record);
    g_ptr_array_add(table->spare, record);
    return TRUE;
}

void thread_table_sweep(ThreadTable *table)
{
    /* In most ticks no thread has gone, and a walk would miss the cache at every record. */
    if (table->touched < g_hash_table_size(table->by_tid))
        g_hash_table_foreach_remove(table->by_tid, drop_untouched, table);
    table->round++;
    table->touched = 0;
}

void thread_table_free(ThreadTable *table)
{
    while (g_hash_table_size(table->by_tid) > 0)
        thread_table_sweep(table);
    g_hash_table_unref(table->by_tid);
    g_ptr_array_unref(table->spare);
    g_free(table);
}

void *thread_table_find(const ThreadTable *table, pid_t tid)
{
    return g_hash_table_lookup(table->by_tid, GINT_TO_POINTER(tid));
}

void *thread_table_touch(ThreadTable *table, ThreadId thread)
{
    ThreadRecord *record = thread_table_find(table, thread.tid);
    if (!record) {
        GPtrArray *spare = table->spare;
        record = spare->len ? g_ptr_array_steal_index_fast(spare, spare->len - 1) : g_malloc0(table->record_size);
        g_hash_table_insert(table->by_tid, GINT_TO_POINTER(thread.tid), record);
        table->touched++;
    } else {
        table->touched += record->round != table->round;
        if (!thread_id_equal(record->id, thread))
            wipe(table, record);
    }
    *record = (ThreadRecord){thread, table->round};
    return record;
}
