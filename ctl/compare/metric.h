/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The user's own figure, as --metric-command prints it. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef enum {
    GOAL_UNSET,
    GOAL_HIGHER,
    GOAL_LOWER,
} Goal;

/* Takes the last line that is NUMBER or NAME=NUMBER, with the number not negative. A bare one is named "metric".
 * A comma may mark decimals or thousands. Where it could be either, as in 1,250, this fails. */
bool metric_parse(const char *output, char **name, double *value, GError **error);
/* Lower for a name that suggests a time, such as p99_us or latency; else higher. */
Goal metric_guess_goal(const char *name);
