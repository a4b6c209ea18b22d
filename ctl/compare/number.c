/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/number.h"

#include <math.h>
#include <string.h>

#include "base/error.h"

/* What locales group digits with, besides the comma and the point. */
#define GROUP_MARK "(?<=\\d)['\u2019\u00a0\u202f\u2009](?=\\d{3})"
#define TWO_READINGS "^[1-9]\\d{0,2}(,\\d{3}|( \\d{3})+([.,]\\d+)?)$"
#define GROUPED_BY_COMMAS "^[1-9]\\d{0,2}(,\\d{2,3})*,\\d{3}(\\.\\d*)?$"
#define DECIMAL_COMMA "^(\\d*|[1-9]\\d{0,2}(\\.\\d{3})+),\\d+([eE][-+]?\\d+)?$"
#define CLOCK "\\d+(:[0-5]\\d){1,2}(\\.\\d+)?"
#define WHOLE_NUMBER "(?<![\\pL\\d])" CLOCK "(?!\\d)|\\d+(([.,]|" GROUP_MARK ")\\d+)*([eE][-+]?\\d+)?"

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

static double read_clock(const char *text)
{
    double seconds = 0;
    g_auto(GStrv) parts = g_strsplit(text, ":", 0);
    for (char **part = parts; *part; part++)
        seconds = 60 * seconds + g_ascii_strtod(*part, NULL);
    return seconds;
}

bool number_read(const char *text, double *value, GError **error)
{
    g_autofree char *plain = spell_plainly(text);
    if (!plain)
        return fail(error,
                    "the command printed %.40s, which can be read in two ways: print it with a decimal point and no "
                    "separator of thousands, as LC_ALL=C does",
                    text);
    char *end = NULL;
    double parsed = g_ascii_strtod(plain, &end);
    *value = matches("^" CLOCK "$", plain)                             ? read_clock(plain)
             : end == plain || *end || !isfinite(parsed) || parsed < 0 ? NAN
                                                                       : parsed;
    return true;
}

bool number_is_nan(const char *text)
{
    return matches("^[-+]?(?i)nan$", text);
}

void number_find_whole(const char *output, int *start, int *end)
{
    int line = *start;
    while (line > 0 && output[line - 1] != '\n')
        line--;
    g_autoptr(GRegex) regex = g_regex_new(WHOLE_NUMBER, 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_regex_match_full(regex, output, *end + (gssize)strcspn(output + *end, "\n"), line, 0, &match, NULL);
    for (int from, to; g_match_info_matches(match) && g_match_info_fetch_pos(match, 0, &from, &to) && from < *end;
         g_match_info_next(match, NULL)) {
        if (to > *start) {
            *start = MIN(*start, from);
            *end = MAX(*end, to);
        }
    }
}
