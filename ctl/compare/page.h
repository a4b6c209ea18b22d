/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The result of a finished comparison, as one HTML page that needs no other file and runs no script. */
#pragma once

#include "ctl/compare/comparison.h"

/* For html_write(). */
GString *page_render(const Comparison *comparison);
