/* SPDX-License-Identifier: GPL-2.0-or-later */
/* CPUs and domains as operators write them, often by copying from another tool. What the kernel or plbd itself wrote
 * has one form, and is for cpuset_parse(). */
#pragma once

#include "base/cpuset.h"

/* Reads a list with commas or spaces (0-3 8), strides (0-6:2, 0-15:2/4), exclusions (4-7,^5) and `all`; or a mask, with
 * or without 0x. Refuses text that has two readings, or names no CPU. On failure `set` is unchanged. */
bool notation_parse_cpus(const char *text, CpuSet *set, GError **error);
/* Reads sets that do not overlap, with spaces, semicolons or bars between them. Gives an array of CpuSet, or NULL. */
GArray *notation_parse_domains(const char *text, GError **error);
