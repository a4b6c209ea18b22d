/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The plots of a comparison, as inline SVG. */
#pragma once

#include "ctl/compare/comparison.h"

void plot_causes(GString *page, const Comparison *comparison);
/* Each arm's readings, with their mean and its 95% interval. */
void plot_readings(GString *page, const Series *series, const Schedule *schedule);
/* A row for each thread, with both arms side by side on one scale of time, and its leases. */
void plot_timelines(GString *page, Timeline *const timelines[PAIRED_ARMS]);
