/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/gains/text.h"

#include <math.h>

#include "ctl/summary.h"

#define HOUR_SECONDS 3600.0

const GainRow gain_rows[] = {
    {"progress", "Throughput", .is_higher_better = true},
    {"cpu_per_request", "CPU a request"},
    {"p50", "p50 in the server", .is_time = true},
    {"p99", "p99 in the server", .is_time = true},
    {"migrations", "Migrations"},
    {NULL},
};

int gains_find_direction(const GainRow *row, const json_object *figure)
{
    const json_object *interval = json_get(figure, "interval");
    if (!json_at(interval, 0))
        return 0;
    int shift = (json_object_get_double(json_at(interval, 0)) > 1) - (json_object_get_double(json_at(interval, 1)) < 1);
    return row->is_higher_better ? shift : -shift;
}

char *gains_format_seconds(double seconds)
{
    if (fabs(seconds) >= 2 * HOUR_SECONDS)
        return g_strdup_printf("%.1f h", seconds / HOUR_SECONDS);
    if (fabs(seconds) >= 180)
        return g_strdup_printf("%.0f min", seconds / 60);
    return g_strdup_printf("%.*f s", fabs(seconds) < 1 ? 2 : fabs(seconds) < 10, seconds);
}

char *gains_format_saving(double hours)
{
    const char *way = hours < 0 ? "more used" : "saved";
    if (fabs(hours) >= 0.1)
        return g_strdup_printf("%.2f CPU-hours %s", fabs(hours), way);
    g_autofree char *time = gains_format_seconds(fabs(hours) * HOUR_SECONDS);
    return g_strdup_printf("%s of CPU time %s", time, way);
}

GString *gains_format_summary(const json_object *report)
{
    g_autoptr(GDateTime) since = g_date_time_new_from_unix_local(json_get_int(report, "since_usec") / G_USEC_PER_SEC);
    g_autofree char *date = since ? g_date_time_format(since, "%F %T") : NULL;
    g_autofree char *length = gains_format_seconds(json_get_number(report, "seconds"));
    g_autofree char *saving = gains_format_saving(json_get_number(report, "cpu_hours_saved"));
    g_autofree char *trials = gains_format_saving(-json_get_number(report, "trial_cpu_seconds") / HOUR_SECONDS);
    g_autofree char *own = gains_format_seconds(json_get_number(report, "own_cpu_seconds"));
    GString *text = g_string_new(NULL);
    g_string_printf(text, "In the %s since %s:\n", length, date ?: "");
    if (json_length(json_get(report, "services")) == 0)
        g_string_append(text, "  No service was held or tried. plbctl status shows why threads are left alone.\n");
    else
        g_string_append_printf(text, "  %-19s%s\n  %-19s%s\n", "By holding", saving, "In trials", trials);
    g_string_append_printf(text, "  %-19s%s of CPU time used\n", "By plbd itself", own);
    return text;
}

static void append_figure(GString *text, const GainRow *row, const json_object *figure)
{
    static const char *const directions[] = {"WORSE", "no clear change", "better"};
    g_string_append_printf(text, "  %-19s", row->label);
    if (!figure) {
        g_string_append(text, NOT_YET_KNOWN "\n");
        return;
    }
    g_autofree char *ratio = summary_format_ratio(json_get_number(figure, "ratio"), json_get(figure, "interval"));
    const char *direction = directions[1 + gains_find_direction(row, figure)];
    double free = json_get_number(figure, "free");
    double held = json_get_number(figure, "held");
    g_string_append_printf(text, "%-22s %-*s", ratio, json_get(figure, "free") ? 17 : 0, direction);
    if (row->is_time)
        g_string_append_printf(text, "%.0f us free, %.0f us held", 1e6 * free, 1e6 * held);
    else if (json_get(figure, "free"))
        g_string_append_printf(text, "%.1f a second free, %.1f held", free, held);
    g_string_append_c(text, '\n');
}

static void append_saving(GString *text, const json_object *saved)
{
    if (!saved)
        return;
    g_autofree char *value = gains_format_saving(json_get_number(saved, "value"));
    const json_object *interval = json_get(saved, "interval");
    double sign = json_get_number(saved, "value") < 0 ? -HOUR_SECONDS : HOUR_SECONDS;
    g_autofree char *low = gains_format_seconds(sign * json_object_get_double(json_at(interval, sign < 0)));
    g_autofree char *high = gains_format_seconds(sign * json_object_get_double(json_at(interval, sign > 0)));
    g_string_append_printf(text, "  %-19s%s (%s to %s)\n", "In all", value, low, high);
}

static void append_trials(GString *text, const json_object *trials)
{
    double lost = json_get_number(trials, "lost_seconds");
    g_autofree char *length = gains_format_seconds(json_get_number(trials, "seconds"));
    g_autofree char *work = gains_format_seconds(fabs(lost));
    g_autofree char *saving = gains_format_saving(-json_get_number(trials, "cpu_seconds") / HOUR_SECONDS);
    if (json_get_number(trials, "seconds") > 0)
        g_string_append_printf(text, "  %-19sheld for %s: %s of its work %s, and %s\n", "Trials", length, work,
                               lost < 0 ? "won" : "lost", saving);
}

GString *gains_format_service(const json_object *service)
{
    bool was_held = json_get_number(service, "held_seconds") > 0;
    g_autofree char *length = gains_format_seconds(json_get_number(service, "held_seconds"));
    GString *text = g_string_new(NULL);
    g_string_printf(text, "  %-19s%s\n", "Held", was_held ? length : "only for trials");
    for (const GainRow *row = gain_rows; was_held && row->key; row++)
        if (!row->is_time || json_get_bool(service, "timed"))
            append_figure(text, row, json_get(service, row->key));
    append_saving(text, json_get(service, "cpu_hours_saved"));
    append_trials(text, json_get(service, "trials"));
    return text;
}
