/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "model/trace.h"

#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "model/trace_row.h"

struct TraceReader {
    char *path;
    FILE *file;
    GString *line;
    unsigned long line_number;
    uint64_t bytes_read;
    bool after_return; /* the last line ended in CR, so an LF that follows is part of that ending */
    TraceColumns *columns;
    CpuSetPool *masks;
    GHashTable *tids; /* of the tick being read */
    Snapshot *snapshot;
    TraceRow row; /* read ahead: only the next tick's first row shows that a tick is over */
    bool has_row;
    bool started;
    uint64_t next_tick;
};

static bool add_place(const TraceReader *reader, GError **error)
{
    g_prefix_error(error, "%s:%lu: ", reader->path, reader->line_number);
    return false;
}

/* `whole` is false at the end of the file, where `line` keeps what had no newline. */
static bool read_line(TraceReader *reader, bool *whole, GError **error)
{
    GString *line = g_string_truncate(reader->line, 0);
    reader->line_number++;
    int byte = 0;
    while ((byte = getc_unlocked(reader->file)) != EOF) {
        bool completes_ending = reader->after_return && byte == '\n';
        reader->after_return = byte == '\r';
        if (completes_ending)
            continue;
        if (byte == '\r' || byte == '\n')
            break;
        if (byte == '\0')
            return fail(error, "there is a NUL byte, so the file is compressed, a workbook or UTF-16: unpack it, or "
                               "save it as CSV in UTF-8");
        if (line->len == TRACE_MAX_LINE_BYTES)
            return fail(error, "the line is longer than the limit of %d bytes", TRACE_MAX_LINE_BYTES);
        g_string_append_c(line, (char)byte);
    }
    *whole = byte != EOF;
    reader->bytes_read += line->len;
    return !ferror(reader->file) || file_fail_reading(reader->path, error);
}

/* Passes over rows whose cells are all empty. At the end of the file, `line` is left empty. */
static bool read_filled_line(TraceReader *reader, bool *whole, GError **error)
{
    do {
        if (!read_line(reader, whole, error))
            return false;
        if (strspn(reader->line->str, TRACE_SEPARATORS " \"") == reader->line->len)
            g_string_truncate(reader->line, 0);
    } while (*whole && reader->line->len == 0);
    return true;
}

static bool read_row(TraceReader *reader, GError **error)
{
    bool whole = false;
    if (!read_filled_line(reader, &whole, error))
        return false;
    reader->has_row = reader->line->len > 0;
    if (reader->has_row && !whole && trace_row_is_short(reader->columns, reader->line->str)) {
        log_warning("%s:%lu: the last row is cut short, and is left out", reader->path, reader->line_number);
        reader->has_row = false;
    }
    return !reader->has_row || trace_row_parse(reader->columns, reader->line->str, reader->masks, &reader->row, error);
}

static bool read_header(TraceReader *reader, GError **error)
{
    bool whole = false;
    if (!read_filled_line(reader, &whole, error))
        return false;
    if (reader->line->len == 0)
        return fail(error, "the file is empty: make a trace with plbctl record");
    reader->columns = trace_columns_new(reader->line->str, error);
    return reader->columns && (whole || fail(error, "the header is cut short"));
}

TraceReader *trace_reader_open(const char *path, GError **error)
{
    int descriptor = file_open_input(path, error);
    if (descriptor < 0)
        return NULL;
    FILE *file = fdopen(descriptor, "r");
    if (!file) {
        file_fail_reading(path, error);
        close(descriptor);
        return NULL;
    }
    g_autoptr(TraceReader) reader = g_new(TraceReader, 1);
    *reader = (TraceReader){
        .path = g_strdup(path),
        .file = file,
        .line = g_string_new(NULL),
        .masks = cpuset_pool_new(),
        .tids = g_hash_table_new(NULL, NULL),
        .snapshot = snapshot_new(0),
    };
    if (read_header(reader, error) && read_row(reader, error))
        return g_steal_pointer(&reader);
    add_place(reader, error);
    return NULL;
}

void trace_reader_free(TraceReader *reader)
{
    g_clear_pointer(&reader->columns, trace_columns_free);
    snapshot_free(reader->snapshot);
    g_hash_table_unref(reader->tids);
    cpuset_pool_free(reader->masks);
    g_string_free(reader->line, TRUE);
    fclose(reader->file);
    g_free(reader->path);
    g_free(reader);
}

static bool read_threads(TraceReader *reader, GError **error)
{
    const TraceRow *row = &reader->row;
    g_hash_table_remove_all(reader->tids);
    for (uint64_t tick = row->tick; reader->has_row && row->tick == tick;) {
        if (!g_hash_table_add(reader->tids, GINT_TO_POINTER(row->thread.id.tid)))
            return fail(error, "thread %d has two rows in one tick", row->thread.id.tid);
        g_array_append_vals(reader->snapshot->threads, &row->thread, 1);
        if (!read_row(reader, error))
            return false;
    }
    return true;
}

static bool read_tick(TraceReader *reader, GArray *places, GError **error)
{
    TraceRow *row = &reader->row;
    Snapshot *snapshot = reader->snapshot;
    if (row->tick < reader->next_tick || row->time_usec < snapshot->time_usec)
        return fail(error, "the tick or its time goes back: rows must stay in the order in which they were recorded");
    bool skips = reader->started && row->tick > reader->next_tick;
    reader->next_tick = row->tick + !skips;
    if (skips) {
        snapshot_begin(snapshot, MAX(advance(row->span_usec, row->time_usec), snapshot->time_usec));
        return true;
    }
    snapshot_begin(snapshot, row->time_usec);
    snapshot->span_usec = MAX(row->span_usec, 1);
    snapshot->traced = row->traced;
    snapshot->has_verdicts = row->has_verdicts;
    if (!trace_row_parse_machine(row, snapshot, places, error))
        return false;
    if (!reader->started && places->len == 0)
        return fail(error, "places is empty in the first row, so the machine is unknown: keep the start of a trace");
    reader->started = true;
    return read_threads(reader, error);
}

bool trace_reader_next(TraceReader *reader, TraceTick *tick, GError **error)
{
    if (!reader->has_row) {
        *tick = (TraceTick){0};
        return true;
    }
    g_autoptr(GArray) places = array_new(CpuPlace);
    if (!read_tick(reader, places, error))
        return add_place(reader, error);
    *tick = (TraceTick){reader->snapshot, places->len > 0 ? g_steal_pointer(&places) : NULL, reader->bytes_read};
    return true;
}
