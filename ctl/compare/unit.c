/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/unit.h"

#include <glib.h>
#include <math.h>
#include <string.h>

#include "base/text.h"

#define SCALED_UNIT "^([kKMGT]i?)?((?:bits?|b|B|[Bb]ytes?|ops|req)?(?:/s|/sec|ps)?)$"

/* 0 for anything but a unit of time. */
static double find_seconds(const char *unit)
{
    static const struct {
        const char *pattern;
        double seconds;
    } units[] = {{"^ns(ecs?)?$", 1e-9}, {"^[u\u00b5\u03bc]s(ecs?)?$", 1e-6},
                 {"^ms(ecs?)?$", 1e-3}, {"^s(ecs?|econds?)?$", 1},
                 {"^m(in)?$", 60},      {"^h$", 3600}};
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++)
        if (g_regex_match_simple(units[i].pattern, unit, 0, 0))
            return units[i].seconds;
    return 0;
}

/* An m or an h is a time only beside another. */
bool unit_is_time(const char *unit)
{
    return find_seconds(unit) > 0 && !g_str_equal(unit, "m") && !g_str_equal(unit, "h");
}

static bool is_known(const char *word)
{
    return word && (unit_is_time(word) || g_regex_match_simple(SCALED_UNIT, word, 0, 0));
}

char *unit_find_after(const char *rest)
{
    g_autofree char *word = text_extract("^ {0,2}\\[?(\\pL+(/\\pL+)?)", rest);
    /* Any word counts that is joined to the figure. */
    return word && (g_str_has_prefix(rest, word) || is_known(word)) ? g_steal_pointer(&word) : NULL;
}

static char *find_in_brackets(const char *line, const char *end)
{
    g_autofree char *text = g_strndup(line, (gsize)(end - line));
    g_autofree char *word = text_extract("^.*[(\\[] *(\\pL+(/\\pL+)?)[)\\]]", text);
    return is_known(word) ? g_steal_pointer(&word) : NULL;
}

static const char *find_line(const char *output, const char *at)
{
    while (at > output && at[-1] != '\n')
        at--;
    return at;
}

char *unit_find_before(const char *output, int start)
{
    const char *line = find_line(output, output + start);
    char *unit = find_in_brackets(line, output + start);
    size_t indent = strspn(line, " \t");
    for (const char *next = line; !unit && next > output; next = line) {
        line = find_line(output, next - 1);
        if (strspn(line, " \t") < indent)
            return find_in_brackets(line, next - 1);
    }
    return unit;
}

static double find_scale(const char *prefix)
{
    static const char prefixes[] = "KMGT";
    return *prefix ? pow(prefix[1] ? 1024 : 1000, (double)(strchr(prefixes, g_ascii_toupper(*prefix)) - prefixes + 1))
                   : 1;
}

double unit_find_factor(const char *from, const char *to)
{
    if (g_str_equal(from, to))
        return 1;
    if (find_seconds(from) > 0 && find_seconds(to) > 0)
        return find_seconds(from) / find_seconds(to);
    const char *units[] = {from, to};
    const char *bases[] = {NULL, NULL};
    double scales[] = {NAN, NAN};
    for (int i = 0; i < 2; i++) {
        g_autofree char *prefix = text_extract(SCALED_UNIT, units[i]);
        bases[i] = units[i] + strlen(prefix ?: "");
        /* A megabyte is 1,000 kilobytes in one program, and 1,024 in the next. */
        bool is_unclear = prefix && strlen(prefix) == 1 && (*bases[i] == 'B' || g_str_has_prefix(bases[i], "byte"));
        scales[i] = prefix && !is_unclear ? find_scale(prefix) : NAN;
    }
    return g_str_equal(bases[0], bases[1]) ? scales[0] / scales[1] : NAN;
}
