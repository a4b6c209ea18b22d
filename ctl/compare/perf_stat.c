/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/perf_stat.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "base/words.h"

void perf_stat_add_words(GStrvBuilder *words, const char *path)
{
    /* Scaled, each PMU of a hybrid CPU would claim the whole run. */
    words_add(words, "env", "LC_ALL=C", "perf", "stat", "-x", ";", "--no-scale", "-o", path, "-e",
              "cpu-migrations,instructions,cycles,instructions:u");
}

/* Cuts up "cycles", "cycles:u", "cpu_core/cycles/u" or "cpu_core/cycles:u/", and returns the bare name. */
static const char *split_event(char *event, bool *user_only)
{
    char *slash = strchr(event, '/');
    char *name = slash ? slash + 1 : event;
    char *modifiers = name + strcspn(name, ":/");
    *user_only = strchr(modifiers, 'u') && !strchr(modifiers, 'k');
    *modifiers = '\0';
    return name;
}

static void add(double *total, double count)
{
    *total = isnan(*total) ? count : *total + count;
}

PerfCounts perf_stat_parse(const char *text)
{
    double migrations = NAN;
    double instructions = NAN;
    double cycles = NAN;
    double user_instructions = NAN;
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, ";", -1);
        /* This passes over comments, <not supported> and <not counted>. */
        if (g_strv_length(fields) < 3 || !g_ascii_isdigit(*fields[0]))
            continue;
        char *end = NULL;
        double count = g_ascii_strtod(fields[0], &end);
        if (*end)
            continue;
        bool user_only = false;
        const char *name = split_event(fields[2], &user_only);
        /* Migrations happen in the kernel, so without it they always read 0. */
        if ((g_str_equal(name, "cpu-migrations") || g_str_equal(name, "migrations")) && !user_only)
            add(&migrations, count);
        /* Without root every event is for user mode alone, so only their order tells these two apart. */
        else if (g_str_equal(name, "instructions"))
            add(user_only && !isnan(cycles) ? &user_instructions : &instructions, count);
        else if (g_str_equal(name, "cycles") || g_str_equal(name, "cpu-cycles"))
            add(&cycles, count);
    }
    /* Some virtual machines have counters that stay at zero. */
    return (PerfCounts){migrations, instructions > 0 && cycles > 0 ? instructions / cycles : NAN,
                        user_instructions > 0 ? user_instructions : NAN};
}
