/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The fields of one line of a trace. Errors give the cause; the reader adds the place. */
#pragma once

#include "base/snapshot.h"

/* We write the first. A spreadsheet saves with any of them, as its locale has it. */
#define TRACE_SEPARATORS ",;\t"

/* What the header says, and room for one row's fields. */
typedef struct TraceColumns TraceColumns;

typedef struct {
    uint64_t tick;
    uint64_t time_usec;
    uint64_t span_usec;
    bool traced;
    bool has_verdicts;
    ThreadSample thread;
    /* These point into the line, and are empty but in the first row of a tick. */
    char *wakes;
    char *cpus;
    char *places;
    char *loads; /* these two are NULL if the trace has no such column */
    char *balances;
} TraceRow;

/* Whether it has fewer fields than the header. */
bool trace_row_is_short(TraceColumns *columns, const char *line);

/* Each of these cuts its text up in place. */
TraceColumns *trace_columns_new(char *header, GError **error);
void trace_columns_free(TraceColumns *columns);
bool trace_row_parse(TraceColumns *columns, char *line, CpuSetPool *masks, TraceRow *row, GError **error);
/* Adds the row's wake-ups and CPUs to the snapshot, and its CpuPlaces, if it has any, to `places`. */
bool trace_row_parse_machine(TraceRow *row, Snapshot *snapshot, GArray *places, GError **error);
