/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The result of a finished comparison, as JSON and as text. */
#pragma once

#include "ctl/compare/comparison.h"

json_object *report_describe(const Comparison *comparison);
/* The figures, and what plbd did, as lines of text. */
GString *report_table(const Comparison *comparison);
/* Those, the verdict and the recommendation, on standard output. */
void report_print(const Comparison *comparison);
