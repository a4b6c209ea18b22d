/* SPDX-License-Identifier: GPL-2.0-or-later */
/* How a live comparison's time is spent. Each arm of each pair has a slot: time to settle, and then a window. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

#define DEFAULT_PAIRS 5
/* Without --runs, a command goes on for up to this many, while they are likely to settle its verdict. */
#define MAX_DEFAULT_PAIRS 15
#define MIN_WINDOW_USEC (100 * USEC_PER_MSEC)

typedef struct {
    unsigned pairs;
    uint64_t slot_usec;
    uint64_t window_usec; /* whole seconds if it is a second or more; 0 for a command */
    bool is_open_ended;
    int arms; /* two, or three with a static one */
} Schedule;

/* With 0 `pairs`, it chooses. A metric command gets few and long windows, as it may need time to gather its figure. */
Schedule schedule_plan(uint64_t duration_usec, unsigned pairs, int arms, bool has_metric_command);
/* When the window of that slot should begin: on time, or else once a least time to settle has passed from now. */
uint64_t schedule_window_start(const Schedule *schedule, uint64_t began_usec, unsigned slot, uint64_t now_usec);
