/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The daemon's answer on gains, in words. */
#pragma once

#include "base/json.h"

typedef struct {
    const char *key;
    const char *label;
    bool is_higher_better;
    bool is_time;
} GainRow;

/* It ends with a NULL key. */
extern const GainRow gain_rows[];

/* 1 if the figure's interval shows a gain, -1 if a loss, else 0. */
int gains_find_direction(const GainRow *row, const json_object *figure);
/* As in "90 s", "45 min" or "2.5 h". */
char *gains_format_seconds(double seconds);
/* As in "12 s of CPU time saved", or "3.5 CPU-hours more used". */
char *gains_format_saving(double hours);
/* These are lines of safe text. */
GString *gains_format_summary(const json_object *report);
GString *gains_format_service(const json_object *service);
