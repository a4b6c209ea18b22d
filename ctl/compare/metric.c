/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/metric.h"

#include <math.h>
#include <string.h>

#include "base/error.h"

#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-./"

bool metric_parse(const char *output, char **name, double *value, GError **error)
{
    g_auto(GStrv) lines = g_strsplit(output, "\n", -1);
    for (guint i = g_strv_length(lines); i > 0; i--) {
        char *number = lines[i - 1];
        const char *label = strchr(number, '=') ? g_strstrip(strsep(&number, "=")) : "metric";
        char *end = NULL;
        double parsed = g_ascii_strtod(g_strstrip(number), &end);
        if (end == number || *end || !isfinite(parsed) || parsed < 0 || !*label ||
            label[strspn(label, NAME_CHARACTERS)])
            continue;
        *name = g_strdup(label);
        *value = parsed;
        return true;
    }
    return fail(error, "the metric command printed no figure: print a line such as 1250, ops=1250 or p99_us=480");
}

Goal metric_guess_goal(const char *name)
{
    bool is_rate = g_regex_match_simple("(per[_-]|/)(ns|us|ms|s|sec|second)$", name, G_REGEX_CASELESS, 0);
    bool is_time = g_regex_match_simple("latency|(^|[_.-])(ns|us|usec|ms|msec|s|seconds|time|p[0-9]+)$", name,
                                        G_REGEX_CASELESS, 0);
    return is_time && !is_rate ? GOAL_LOWER : GOAL_HIGHER;
}
