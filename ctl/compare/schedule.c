/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/schedule.h"

#include <glib.h>

/* Leases take a moment to form, and the kernel a moment to spread what was held: a quarter of a slot, up to this. */
#define SETTLE_PARTS 4
#define MAX_SETTLE_USEC (5 * USEC_PER_SEC)
/* A machine's speed drifts, so many short pairs tell more than a few long ones. In this, a first trial has time to end
 * before the window begins. */
#define USUAL_PAIR_USEC (12 * USEC_PER_SEC)
#define MAX_CHOSEN_PAIRS 20
#define MIN_CHOSEN_PAIRS 3

static unsigned choose_pairs(uint64_t duration_usec, bool has_metric_command)
{
    uint64_t with_whole_seconds = duration_usec * (SETTLE_PARTS - 1) / (SETTLE_PARTS * 2 * USEC_PER_SEC);
    if (with_whole_seconds >= MIN_CHOSEN_PAIRS && with_whole_seconds < DEFAULT_PAIRS)
        return (unsigned)with_whole_seconds;
    return has_metric_command ? DEFAULT_PAIRS
                              : (unsigned)CLAMP(duration_usec / USUAL_PAIR_USEC, DEFAULT_PAIRS, MAX_CHOSEN_PAIRS);
}

Schedule schedule_plan(uint64_t duration_usec, unsigned pairs, int arms, bool has_metric_command)
{
    uint64_t arm_usec = duration_usec / (uint64_t)arms;
    pairs = pairs ?: choose_pairs(2 * arm_usec, has_metric_command);
    uint64_t slot_usec = arm_usec / pairs;
    uint64_t window_usec = slot_usec - MIN(slot_usec / SETTLE_PARTS, MAX_SETTLE_USEC);
    window_usec -= window_usec % (window_usec >= USEC_PER_SEC ? USEC_PER_SEC : USEC_PER_MSEC);
    return (Schedule){pairs, slot_usec, MAX(window_usec, MIN_WINDOW_USEC), .arms = arms};
}

uint64_t schedule_window_start(const Schedule *schedule, uint64_t began_usec, unsigned slot, uint64_t now_usec)
{
    uint64_t settle_usec = advance(schedule->window_usec, schedule->slot_usec);
    return MAX(began_usec + slot * schedule->slot_usec + settle_usec, now_usec + settle_usec / 2);
}
