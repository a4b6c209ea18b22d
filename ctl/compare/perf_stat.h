/* SPDX-License-Identifier: GPL-2.0-or-later */
/* How to call perf stat, and how to read what it writes. */
#pragma once

#include <glib.h>

/* NAN for what was not measured. */
typedef struct {
    double migrations;
    double ipc;
    double user_instructions;
} PerfCounts;

/* Adds the start of a command line that writes to `path`. A target such as -a may follow, then -- and a command. */
void perf_stat_add_words(GStrvBuilder *words, const char *path);
PerfCounts perf_stat_parse(const char *text);
