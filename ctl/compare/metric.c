/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/metric.h"

#include <math.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "ctl/compare/number.h"
#include "ctl/compare/unit.h"

#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-./"

/* What is counted in work that is done. Of anything else, a higher rate need not be better. */
#define WORK \
    "(req|request|transaction|txn|quer(y|ie)|event|operation|op|message|msg|bit|byte|transfer|read|write|record|row|" \
    "item|frame|call|job|(^|[^a-z])[kmgt]?i?b)s?"
#define PER_TIME "(per[_ -]|/)(ns|us|ms|s|sec|second|min|minute)$"
#define THROUGHPUT "(^|[^a-z])(ops|iops|tps|qps|rps|throughput|bandwidth|bw|bitrate)($|[^a-z])"
#define TIME \
    "latency|percentile|elapsed|duration|delay|(^|[^a-z])([cs]?lat|time)($|[^a-z])|(^|[_. " \
    "-])(ns|us|usec|ms|msec|s|seconds|p[0-9.]+)$"
#define TROUBLE "err|fail|miss|fault|drop|lost|loss|retr|timeout"

static bool says(const char *pattern, const char *name)
{
    return g_regex_match_simple(pattern, name, G_REGEX_CASELESS, 0);
}

static void clear_figure(gpointer figure)
{
    g_free(((NamedFigure *)figure)->name);
}

GArray *metric_parse_lines(const char *output, GError **error)
{
    g_auto(GStrv) entries = g_regex_split_simple("\n|(?<=\\d|NaN|nan)[,;]?[ \t]+(?=[\\w./-]+=)", output, 0, 0);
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
        if (!number_read(g_strstrip(number), &figure.value, figures->len == 0 ? error : &ambiguity) && !ambiguity)
            return NULL;
        if (ambiguity)
            log_warning("%s is left out: %s", name, ambiguity->message);
        bool is_figure = !isnan(figure.value) || number_is_nan(g_strchug(number));
        if (ambiguity || is_figure)
            g_hash_table_add(names, (gpointer)name);
        if (!is_figure)
            continue;
        figure.name = g_strdup(name);
        g_array_insert_val(figures, MIN(figures->len, 1), figure);
    }
    if (figures->len > 0)
        return g_steal_pointer(&figures);
    fail(error, "the metric command printed no figure: print a line such as ops=1250 or p99_us=480, or give "
                "--metric");
    return NULL;
}

Goal metric_goal_by_name(const char *name)
{
    if (says(PER_TIME, name))
        return says(WORK "[_ -]?" PER_TIME, name) && !says(TROUBLE, name) ? GOAL_HIGHER : GOAL_UNSET;
    if (says(TIME, name))
        return GOAL_LOWER;
    return says(THROUGHPUT, name) && !says(TROUBLE, name) ? GOAL_HIGHER : GOAL_UNSET;
}

/* The literal words in the part of a regular expression that `part` picks out. */
static char *find_words(const char *part, const char *text)
{
    g_autofree char *source = text_extract(part, text);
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
    *pattern = (MetricPattern){regex, .group = text_extract("\\(\\?P?<(\\w+)>", valid)};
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

/* Of the pattern's last match, and of the figure in it. */
typedef struct {
    int match_start, match_end;
    int start, end;
} Place;

/* A match must not begin in the middle of a number that is no figure, as 99% would in 99.999%. */
static bool find_last(const MetricPattern *pattern, const char *text, Place *last)
{
    int group = pattern->group ? g_regex_get_string_number(pattern->regex, pattern->group)
                               : MIN(g_regex_get_capture_count(pattern->regex), 1);
    bool is_found = false;
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(pattern->regex, text, 0, &match); g_match_info_matches(match); g_match_info_next(match, NULL)) {
        Place place = {.start = -1};
        g_match_info_fetch_pos(match, 0, &place.match_start, &place.match_end);
        g_match_info_fetch_pos(match, MAX(group, 0), &place.start, &place.end);
        const char *first = text + place.match_start;
        bool is_inside = place.match_start > 0 && place.match_start < place.start && g_ascii_isdigit(*first) &&
                         (g_ascii_isdigit(first[-1]) || first[-1] == '.');
        if (place.start >= 0 && !is_inside) {
            *last = place;
            is_found = true;
        }
    }
    return is_found;
}

/* Each match becomes `text`, padded with spaces so that every other place stays where it is. */
static char *overwrite(const char *output, const char *pattern, const char *text)
{
    char *copy = g_strdup(output);
    g_autoptr(GRegex) regex = g_regex_new(pattern, 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_regex_match(regex, output, 0, &match);
    for (int start, end; g_match_info_matches(match) && g_match_info_fetch_pos(match, 0, &start, &end);
         g_match_info_next(match, NULL))
        for (size_t i = 0; i < (size_t)(end - start); i++)
            copy[(size_t)start + i] = (char)(i < strlen(text) ? text[i] : ' ');
    return copy;
}

/* A pattern for a number is to find a NaN in its place, and one for 99% is to find 99.000%. */
static bool find_place(const MetricPattern *pattern, const char *output, Place *place)
{
    g_autofree char *signless = overwrite(output, "-(?i)nan\\b", "0000");
    g_autofree char *numeric = overwrite(signless, "\\b(?i)nan\\b", "000");
    g_autofree char *rounded = overwrite(numeric, "(?<=\\d)\\.0+%", "%");
    return find_last(pattern, numeric, place) || find_last(pattern, rounded, place) ||
           find_last(pattern, output, place);
}

/* The unit's own word comes first, and one that stands elsewhere last. */
static Goal find_goal(const char *name, const char *unit_after, const char *rest, const char *unit)
{
    g_autofree char *as_rate = says("^ per sec", rest) ? g_strconcat(name, " per sec", NULL) : NULL;
    if (unit_after && unit_is_time(unit_after))
        return GOAL_LOWER;
    Goal goal = metric_goal_by_name(as_rate && !says(PER_TIME, name) ? as_rate : name);
    return goal
               ?: unit_is_time(unit)                         ? GOAL_LOWER
              : says(PER_TIME, unit) && !says(TROUBLE, name) ? metric_goal_by_name(unit)
                                                             : GOAL_UNSET;
}

static bool convert(MetricPattern *pattern, const char *output, const Place *place, double *value, GError **error)
{
    const char *rest = output + place->end;
    bool is_clock = memchr(output + place->start, ':', (size_t)(place->end - place->start)) != NULL;
    g_autofree char *after = is_clock ? g_strdup("s") : unit_find_after(rest);
    g_autofree char *before = after ? NULL : unit_find_before(output, place->start);
    const char *unit = after ?: before ?: "";
    if (!pattern->unit) {
        pattern->unit = g_strdup(unit);
        pattern->goal = pattern->goal ?: find_goal(pattern->name, after, rest, unit);
    }
    *value *= unit_find_factor(unit, pattern->unit);
    return !isnan(*value) ||
           fail(error, "%s was printed in \"%.20s\" and now in \"%.20s\": choose a figure that keeps its unit",
                pattern->name, pattern->unit, unit);
}

bool metric_pattern_find(MetricPattern *pattern, const char *output, double *value, GError **error)
{
    const char *source = g_regex_get_pattern(pattern->regex);
    Place place;
    if (!find_place(pattern, output, &place))
        return fail(error, "--metric '%.80s' matches nothing in the output above", source);
    g_autofree char *captured = g_strndup(output + place.start, (gsize)(place.end - place.start));
    g_autofree char *word = text_extract("^\\s*([-+]?\\pL+)", output + place.start);
    *value = NAN;
    if (word && number_is_nan(word))
        return true;
    g_autofree char *digits = text_extract("^\\s*([-+.]?\\d(.*\\d)?)", captured);
    Place figure = {.start = place.start + (int)(digits ? strstr(captured, digits) - captured : 0)};
    figure.end = figure.start + (int)strlen(digits ?: "");
    /* The brackets may have cut the number short, unless the pattern itself says what stands beside it. */
    Place whole = figure;
    number_find_whole(output, &whole.start, &whole.end);
    figure.start = place.start == place.match_start ? whole.start : figure.start;
    figure.end = place.end == place.match_end ? whole.end : figure.end;
    g_autofree char *number = g_strndup(output + figure.start, (gsize)(figure.end - figure.start));
    if (digits && !number_read(number, value, error))
        return false;
    if (isnan(*value))
        return fail(error, "--metric '%.80s' found \"%.40s\", which is no figure: put brackets around the number alone",
                    source, digits ? number : captured);
    return convert(pattern, output, &figure, value, error);
}
