/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/metric.h"

#include <math.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/log.h"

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

/* `*value` is NAN for text that is no figure. */
static bool read_number(const char *text, double *value, GError **error)
{
    g_autofree char *plain = spell_plainly(text);
    if (!plain)
        return fail(error,
                    "the command printed %.40s, which can be read in two ways: print it with a decimal point and no "
                    "separator of thousands, as LC_ALL=C does",
                    text);
    char *end = NULL;
    double parsed = g_ascii_strtod(plain, &end);
    *value = end == plain || *end || !isfinite(parsed) || parsed < 0 ? NAN : parsed;
    return true;
}

static void clear_figure(gpointer figure)
{
    g_free(((NamedFigure *)figure)->name);
}

GArray *metric_parse_lines(const char *output, GError **error)
{
    g_auto(GStrv) entries = g_regex_split_simple("\n|(?<=\\d)[,;]?[ \t]+(?=[\\w./-]+=)", output, 0, 0);
    g_autoptr(GArray) figures = array_new(NamedFigure);
    g_array_set_clear_func(figures, clear_figure);
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = g_strv_length(entries); i > 0; i--) {
        char *number = entries[i - 1];
        bool is_named = strchr(number, '=') != NULL;
        const char *name = is_named ? g_strstrip(strsep(&number, "=")) : "metric";
        if (!*name || name[strspn(name, NAME_CHARACTERS)] || g_hash_table_contains(names, name) ||
            (!is_named && figures->len > 0))
            continue;
        NamedFigure figure = {.value = NAN};
        g_autoptr(GError) ambiguity = NULL;
        if (!read_number(g_strstrip(number), &figure.value, figures->len == 0 ? error : &ambiguity) && !ambiguity)
            return NULL;
        if (ambiguity)
            log_warning("%s is left out: %s", name, ambiguity->message);
        if (ambiguity || !isnan(figure.value))
            g_hash_table_add(names, (gpointer)name);
        if (isnan(figure.value))
            continue;
        figure.name = g_strdup(name);
        g_array_insert_val(figures, MIN(figures->len, 1), figure);
    }
    if (figures->len > 0)
        return g_steal_pointer(&figures);
    fail(error, "the metric command printed no figure: print a line such as 1250, ops=1250 or p99_us=480, or give "
                "--metric");
    return NULL;
}

Goal metric_goal_by_name(const char *name)
{
    if (g_regex_match_simple("(per[_ -]|/)(ns|us|ms|s|sec|second)$|^(ops|iops|tps|qps|rps|throughput)$", name,
                             G_REGEX_CASELESS, 0))
        return GOAL_HIGHER;
    bool is_time = g_regex_match_simple("latency|(^|[_. -])(ns|us|usec|ms|msec|s|seconds|time|p[0-9.]+)$", name,
                                        G_REGEX_CASELESS, 0);
    return is_time ? GOAL_LOWER : GOAL_UNSET;
}

/* The first group of the first match; or NULL. */
static char *extract(const char *pattern, const char *text)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    return g_regex_match(regex, text, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

/* The literal words in the part of a regular expression that `part` picks out. */
static char *find_words(const char *part, const char *text)
{
    g_autofree char *source = extract(part, text);
    g_autoptr(GRegex) syntax = g_regex_new("(\\\\\\w|\\[[^]]*\\]|\\{[^}]*\\}|[^\\w/%])+", 0, 0, NULL);
    g_autofree char *words = g_regex_replace_literal(syntax, source ?: "", -1, 0, " ", 0, NULL);
    return *g_strstrip(words) ? g_steal_pointer(&words) : NULL;
}

MetricPattern *metric_pattern_new(const char *text, GError **error)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    g_autoptr(GError) cause = NULL;
    GRegex *regex = g_regex_new(valid, G_REGEX_MULTILINE, 0, &cause);
    if (!regex) {
        fail_usage(error, "--metric needs a regular expression, as in 'tps = ([0-9.]+)': %s", cause->message);
        return NULL;
    }
    MetricPattern *pattern = g_new(MetricPattern, 1);
    *pattern = (MetricPattern){regex, .group = extract("\\(\\?P?<(\\w+)>", valid)};
    pattern->name = g_strdup(pattern->group) ?: find_words("^([^(]*)\\(", valid) ?: find_words("\\)([^)]*)$", valid) ?: g_strdup("metric");
    return pattern;
}

void metric_pattern_free(MetricPattern *pattern)
{
    g_regex_unref(pattern->regex);
    g_free(pattern->name);
    g_free(pattern->group);
    g_free(pattern->unit);
    g_free(pattern);
}

/* 0 for anything but a unit of time. */
static double unit_seconds(const char *unit)
{
    return matches("^ns(ec)?$", unit)                 ? 1e-9
           : matches("^[u\u00b5\u03bc]s(ec)?$", unit) ? 1e-6
           : matches("^ms(ec)?$", unit)               ? 1e-3
                                                      : matches("^s(ec|econds)?$", unit);
}

/* A program such as wrk picks its unit by the size of the figure. */
static bool convert(MetricPattern *pattern, const char *rest, double *value, GError **error)
{
    g_autofree char *word = extract("^ ?(\\pL+)", rest);
    const char *unit = word && (*rest != ' ' || unit_seconds(word) > 0) ? word : "";
    pattern->unit = pattern->unit ?: g_strdup(unit);
    if (g_str_equal(unit, pattern->unit))
        return true;
    if (unit_seconds(unit) == 0 || unit_seconds(pattern->unit) == 0)
        return fail(error, "%s was printed in \"%.20s\" and now in \"%.20s\": choose a figure that keeps its unit",
                    pattern->name, pattern->unit, unit);
    *value *= unit_seconds(unit) / unit_seconds(pattern->unit);
    return true;
}

bool metric_pattern_find(MetricPattern *pattern, const char *output, double *value, GError **error)
{
    const char *source = g_regex_get_pattern(pattern->regex);
    int group = pattern->group ? g_regex_get_string_number(pattern->regex, pattern->group)
                               : MIN(g_regex_get_capture_count(pattern->regex), 1);
    int start = -1;
    int end = -1;
    g_autoptr(GMatchInfo) match = NULL;
    for (bool found = g_regex_match(pattern->regex, output, 0, &match); found; found = g_match_info_next(match, NULL))
        g_match_info_fetch_pos(match, MAX(group, 0), &start, &end);
    if (start < 0)
        return fail(error, "--metric '%.80s' matches nothing in the output above", source);
    g_autofree char *captured = g_strndup(output + start, (gsize)(end - start));
    g_autofree char *number = extract("^(\\s*[-+.]?\\d(.*\\d)?)", captured);
    if (number && !read_number(number + strspn(number, " \t"), value, error))
        return false;
    if (!number || isnan(*value))
        return fail(error, "--metric '%.80s' found \"%.40s\", which is no figure: put brackets around the number alone",
                    source, captured);
    return convert(pattern, output + start + strlen(number), value, error);
}

Goal metric_pattern_goal(const MetricPattern *pattern)
{
    return pattern->goal
               ?: unit_seconds(pattern->unit) > 0 ? GOAL_LOWER
                                                  : (metric_goal_by_name(pattern->name) ?: GOAL_HIGHER);
}
