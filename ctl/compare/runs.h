/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Comparing runs of one command: bare, and under plbctl run. */
#pragma once

#include "ctl/compare/comparison.h"

/* The subject's roots are balanced and measured with the command. A failed run is an error. */
bool runs_compare(Comparison *comparison, GError **error);
