/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/settings/value.h"

#include <math.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "daemon/settings/settings.h"
#include "topology/notation.h"

#define LONGEST_USEC 1e18
/* A trial cannot tell ratios over ten apart. */
#define MAX_PERCENT 800

/* Reads a decimal number, and points `unit` at what follows it. */
static bool parse_number(const char *text, double *number, const char **unit, GError **error)
{
    const char *digits = text + (*text == '-' || *text == '+');
    size_t length = strspn(digits, "0123456789.");
    /* 1,500 is one and a half in one country and fifteen hundred in the next. */
    if (length > 0 && digits[length] == ',')
        return fail_usage(error, "has a comma: write decimals with a point, as in 0.5, and no thousands separator");
    char *end = NULL;
    *number = g_ascii_strtod(text, &end);
    if (length == 0 || end < digits + length || g_ascii_tolower(digits[length]) == 'x' || !isfinite(*number))
        return fail_usage(error, "is not a number");
    *unit = end + strspn(end, " \t");
    return true;
}

bool duration_parse(const char *text, uint64_t *usec, GError **error)
{
    static const struct {
        const char *names;
        double usec;
    } units[] = {
        {" us usec µs μs ", 1},           {" ms msec ", 1e3},         {" s sec second seconds ", 1e6},
        {" m min minute minutes ", 60e6}, {" h hour hours ", 3600e6}, {" d day days ", 86400e6},
    };
    double number = 0;
    const char *unit = "";
    if (!parse_number(text, &number, &unit, error))
        return false;
    g_autofree char *lower = g_ascii_strdown(unit, -1);
    g_autofree char *word = g_strdup_printf(" %s ", number == 0 && !*unit ? "s" : lower);
    for (size_t i = 0; i < G_N_ELEMENTS(units) && !strchr(unit, ' '); i++) {
        if (!strstr(units[i].names, word))
            continue;
        if (number < 0)
            return fail_usage(error, "is negative");
        *usec = (uint64_t)llround(MIN(number * units[i].usec, LONGEST_USEC));
        return true;
    }
    return fail_usage(error, "needs a unit of time: us, ms, s, min, h or d");
}

char *duration_format(uint64_t usec)
{
    if (usec % USEC_PER_SEC == 0)
        return g_strdup_printf("%" G_GUINT64_FORMAT "s", usec / USEC_PER_SEC);
    if (usec % USEC_PER_MSEC == 0)
        return g_strdup_printf("%" G_GUINT64_FORMAT "ms", usec / USEC_PER_MSEC);
    return g_strdup_printf("%" G_GUINT64_FORMAT "us", usec);
}

static bool parse_count(const char *text, uint64_t *count, GError **error)
{
    double number = 0;
    const char *unit = "";
    if (!parse_number(text, &number, &unit, error))
        return false;
    if (*unit || number < 0 || strchr(text, '.'))
        return fail_usage(error, "is not a whole number");
    *count = (uint64_t)MIN(number, LONGEST_USEC);
    return true;
}

static bool parse_in_range(const SettingRow *row, const char *text, uint64_t *field, GError **error)
{
    bool (*parse)(const char *, uint64_t *, GError **) = row->type == VALUE_COUNT ? parse_count : duration_parse;
    uint64_t value = 0;
    uint64_t min = 0;
    uint64_t max = 0;
    if (!parse(text, &value, error) || !parse(row->min_text, &min, error) || !parse(row->max_text, &max, error))
        return false;
    if (value < min || value > max)
        return fail_usage(error, "is out of range: give %s to %s", row->min_text, row->max_text);
    *field = value;
    return true;
}

static bool parse_fraction(const char *text, double *field, GError **error)
{
    double number = 0;
    const char *unit = "";
    if (!parse_number(text, &number, &unit, error))
        return false;
    if (g_str_equal(unit, "%"))
        number /= 100;
    else if (*unit)
        return fail_usage(error, "is not a fraction: give 0 to 1, or a percentage such as 50%%");
    if (number < 0 || number > 1)
        return fail_usage(error, "is out of range: give 0 to 1, or a percentage such as 50%%");
    *field = fabs(number);
    return true;
}

static bool parse_latency(const char *text, LatencyLimit *field, GError **error)
{
    double number = 0;
    const char *unit = "";
    uint64_t usec = 0;
    if (!parse_number(text, &number, &unit, error))
        return false;
    bool is_share = g_str_equal(unit, "%");
    if (number < 0 || (is_share ? number > MAX_PERCENT : !duration_parse(text, &usec, NULL) || usec == 0))
        return fail_usage(error, "is no limit: give a time such as 5ms, or 0%% to %d%% over stock's p99", MAX_PERCENT);
    *field = is_share ? (LatencyLimit){INFINITY, fabs(number) / 100} : (LatencyLimit){usec_to_seconds(usec), INFINITY};
    return true;
}

static char *format_latency(const LatencyLimit *limit)
{
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    if (isinf(limit->seconds))
        return g_strconcat(g_ascii_formatd(digits, sizeof digits, "%g", limit->over_stock * 100), "%", NULL);
    return duration_format((uint64_t)llround(limit->seconds * USEC_PER_SEC));
}

static int find_word(const char *text, const char *const *words)
{
    for (int i = 0; words[i]; i++)
        if (g_ascii_strcasecmp(text, words[i]) == 0)
            return i;
    return -1;
}

static bool parse_choice(const SettingRow *row, const char *text, int *field, GError **error)
{
    int index = find_word(text, row->choices);
    if (index < 0) {
        g_autofree char *choices = g_strjoinv(", ", (char **)row->choices);
        return fail_usage(error, "is not known: give one of %s", choices);
    }
    *field = index;
    return true;
}

static bool parse_switch(const char *text, bool *field, GError **error)
{
    int index = find_word(text, (const char *const[]){"no", "yes", "false", "true", "off", "on", "0", "1", NULL});
    if (index < 0)
        return fail_usage(error, "is not known: give yes or no");
    *field = index % 2;
    return true;
}

static bool parse_domains(const char *text, GArray **field, GError **error)
{
    bool is_auto = g_ascii_strcasecmp(text, "auto") == 0;
    GArray *domains = is_auto ? NULL : notation_parse_domains(text, error);
    if (!is_auto && !domains)
        return false;
    g_clear_pointer(field, g_array_unref);
    *field = domains;
    return true;
}

static bool parse_path(const SettingRow *row, const char *text, char **field, GError **error)
{
    bool is_default = g_ascii_strcasecmp(text, row->default_text) == 0;
    if (!is_default && !g_path_is_absolute(text))
        return fail_usage(error, "is not an absolute path: give one, or %s", row->default_text);
    g_free(*field);
    *field = is_default ? NULL : g_strdup(text);
    return true;
}

bool value_parse(const SettingRow *row, const char *text, void *field, GError **error)
{
    switch (row->type) {
    case VALUE_CHOICE:
        return parse_choice(row, text, field, error);
    case VALUE_SWITCH:
        return parse_switch(text, field, error);
    case VALUE_FRACTION:
        return parse_fraction(text, field, error);
    case VALUE_COUNT:
    case VALUE_DURATION:
        return parse_in_range(row, text, field, error);
    case VALUE_LATENCY:
        return parse_latency(text, field, error);
    case VALUE_CPUS:
        return notation_parse_cpus(text, field, error);
    case VALUE_DOMAINS:
        return parse_domains(text, field, error);
    case VALUE_PATH:
        return parse_path(row, text, field, error);
    }
    g_assert_not_reached();
}

static char *format_domains(const GArray *domains)
{
    GString *text = g_string_new(NULL);
    ARRAY_FOREACH (CpuSet, domain, domains) {
        g_autofree char *list = cpuset_format(domain);
        g_string_append_printf(text, "%s%s", text->len ? " " : "", list);
    }
    return g_string_free(text, FALSE);
}

json_object *value_to_json(const SettingRow *row, const void *field)
{
    g_autofree char *text = NULL;
    switch (row->type) {
    case VALUE_CHOICE:
        return json_object_new_string(row->choices[*(const int *)field]);
    case VALUE_SWITCH:
        return json_object_new_boolean(*(const bool *)field);
    case VALUE_FRACTION:
        return json_new_number(*(const double *)field);
    case VALUE_COUNT:
        return json_object_new_uint64(*(const uint64_t *)field);
    case VALUE_DURATION:
        text = duration_format(*(const uint64_t *)field);
        break;
    case VALUE_LATENCY:
        text = format_latency(field);
        break;
    case VALUE_CPUS:
        text = cpuset_count(field) < CPUSET_CAPACITY ? cpuset_format(field) : NULL;
        break;
    case VALUE_DOMAINS:
        text = *(GArray *const *)field ? format_domains(*(GArray *const *)field) : NULL;
        break;
    case VALUE_PATH:
        text = *(char *const *)field ? text_safe(*(char *const *)field) : NULL;
        break;
    }
    return json_object_new_string(text ? text : row->default_text);
}
