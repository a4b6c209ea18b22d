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
