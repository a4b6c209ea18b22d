/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The user's own figures: as --metric-command prints them, or as --metric finds them. Output must be valid UTF-8.
 * A figure that is printed as NaN is NAN. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef enum {
    GOAL_UNSET,
    GOAL_HIGHER,
    GOAL_LOWER,
} Goal;

typedef struct {
    char *name;
    double value;
} NamedFigure;

/* A GArray of NamedFigure, never empty. It begins with the last NUMBER or NAME=NUMBER that is not negative; a bare one
 * is named "metric". The last figure of each other name follows. */
GArray *metric_parse_lines(const char *output, GError **error);
/* Lower for the name of a time, such as p99_us or latency; higher for that of a rate of work; else unset. */
Goal metric_goal_by_name(const char *name);

typedef struct {
    GRegex *regex;
    char *name;  /* of its named group, or made of the words around its group */
    char *group; /* that name, or NULL */
    Goal goal;   /* as the user gave it; or else as its name and its first figure's unit tell, if they do */
    char *unit;  /* of the first figure that it found; NULL until then */
} MetricPattern;

MetricPattern *metric_pattern_new(const char *text, GError **error);
void metric_pattern_free(MetricPattern *pattern);
/* The number in the group of its last match. It is given in the unit of the first one found. */
bool metric_pattern_find(MetricPattern *pattern, const char *output, double *value, GError **error);
