/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A trace: plain CSV with a row for each thread in each tick. docs/formats.md describes it. */
#pragma once

#include "base/features.h"
#include "base/snapshot.h"

#define TRACE_VERSION 1

typedef struct TraceWriter TraceWriter;

TraceWriter *trace_writer_open(const char *path, GError **error);
/* `places` is the topology's array of CpuPlace. It is written again whenever it differs. */
bool trace_writer_add(TraceWriter *writer, const Snapshot *snapshot, const FeatureRow *rows, const GArray *places,
                      GError **error);
void trace_writer_free(TraceWriter *writer);

/* The first row of a tick lists every CPU and sampled wake-up, so it can be long. */
#define TRACE_MAX_LINE_BYTES (4 * 1024 * 1024)

typedef struct {
    Snapshot *snapshot;  /* NULL after the last tick. The reader owns it. No thread has a home or a rule. */
    GArray *places;      /* CpuPlace, with the first tick and when they change; else NULL. The caller takes it over. */
    uint64_t bytes_read; /* from the start of the trace */
} TraceTick;

typedef struct TraceReader TraceReader;

/* Columns are found by name, and unknown ones are skipped. Errors name the file, the line and the cause. */
TraceReader *trace_reader_open(const char *path, GError **error);
/* Ticks without threads have no rows: a run of them comes back as one empty snapshot.
 * A last row that lacks fields and a line ending is dropped with a warning. */
bool trace_reader_next(TraceReader *reader, TraceTick *tick, GError **error);
void trace_reader_free(TraceReader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TraceReader, trace_reader_free)
