/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The daemon's status, as text. */
#pragma once

#include <stdio.h>

#include "base/json.h"

#define NOT_YET_KNOWN "not yet known"

/* Mode, sources, migrations and leases. */
void summary_print(FILE *stream, const json_object *status);
/* A trial's gain with its interval, as in "x2.10 (1.80 to 2.45)". */
char *summary_format_gain(const json_object *trial);
char *summary_format_ratio(double ratio, const json_object *interval);
/* As in "kept: gain". */
char *summary_format_result(const json_object *trial);
/* As in "system", or "pid 12, cgroup /web". */
char *summary_format_scope(const json_object *scope);
