/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/metric.h"

#include <math.h>
#include <string.h>

#include "base/error.h"

#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-./"

/* What locales group digits with, besides the comma and the point. */
#define GROUP_MARK "(?<=\\d)['\u2019\u00a0\u202f\u2009](?=\\d{3})"
#define TWO_READINGS "^[1-9]\\d{0,2}(,\\d{3}|( \\d{3})+([.,]\\d+)?)$"
#define GROUPED_BY_COMMAS "^[1-9]\\d{0,2}(,\\d{2,3})*,\\d{3}(\\.\\d*)?$"
#define DECIMAL_COMMA "^(\\d*|[1-9]\\d{0,2}(\\.\\d{3})+),\\d+([eE][-+]?\\d+)?$"

static bool matches(const char *pattern, const char *text)
{
    return g_regex_match_simple(pattern, text, 0, 0);
}

static char *without(const char *pattern, const char *text)
{
    g_auto(GStrv) parts = g_regex_split_simple(pattern, text, 0, 0);
    return g_strjoinv("", parts);
}

/* The number as C writes it; or NULL if it has two readings, as 1,250 has. */
static char *spell_plainly(const char *number)
{
    if (matches(TWO_READINGS, number))
        return NULL;
    g_autofree char *joined = without(GROUP_MARK, number);
    if (matches(GROUPED_BY_COMMAS, joined))
        return without(",", joined);
    if (matches(DECIMAL_COMMA, joined))
        return g_strdelimit(without("\\.", joined), ",", '.');
    return g_steal_pointer(&joined);
}

bool metric_parse(const char *output, char **name, double *value, GError **error)
{
    g_auto(GStrv) lines = g_strsplit(output, "\n", -1);
    for (guint i = g_strv_length(lines); i > 0; i--) {
        char *number = lines[i - 1];
        const char *label = strchr(number, '=') ? g_strstrip(strsep(&number, "=")) : "metric";
        if (!*label || label[strspn(label, NAME_CHARACTERS)] || !g_utf8_validate(g_strstrip(number), -1, NULL))
            continue;
        g_autofree char *plain = spell_plainly(number);
        if (!plain)
            return fail(error,
                        "the metric command printed %.40s, which can be read in two ways: print it with a "
                        "decimal point and no separator of thousands, as LC_ALL=C does",
                        number);
        char *end = NULL;
        double parsed = g_ascii_strtod(plain, &end);
        if (end == plain || *end || !isfinite(parsed) || parsed < 0)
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
