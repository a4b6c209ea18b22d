/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The plots of a comparison, as inline SVG. */
#pragma once

#include "ctl/compare/comparison.h"

/* Appends text from anywhere, so that it stays text. */
void html_append_text(GString *page, const char *raw);

void plot_causes(GString *page, const Comparison *comparison);
/* Each arm's readings, with their mean and its 95% interval. */
void plot_readings(GString *page, const Series *series, unsigned pairs);
/* A row for each thread, with both arms side by side on one scale of time, and its leases. */
void plot_timelines(GString *page, Timeline *const timelines[ARM_COUNT]);
