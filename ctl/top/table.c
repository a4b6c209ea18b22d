/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/top/table.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define BAR_WIDTH 10

const Column table_columns[] = {
    {"TID", 't', "tid", "tid", 7, -1, 1},
    {"NAME", 'n', "name", "name", -15},
    {"CPU", 'c', "cpu", "cpu", 3, -1, 1},
    {"RUN%", 'b', "run", "recent_run", 4, 0, 100},
    {"IPC", 'i', "ipc", "ipc", 4, 2, 1},
    {"MIG/S", 'm', "migrations", "migration_rate", 5, 1, 1},
    {"RISK", 'r', "risk", "risk", 4, 2, 1},
    {"GROUP", 'g', "group", "group", 7, -1, 1},
    {"LEASE", 'l', "lease", "home", -9},
    {"REASON", 'w', "reason", "reason", -12},
    {"GAIN", 'a', "gain", "gain", 4, 2, 1},
    {"NAMESPACE", 's', "namespace", "namespace", -12, .is_for_pods = true},
    {"POD", 'p', "pod", "pod", -28, .is_for_pods = true},
    {"CONTAINER", 'o', "container", "container", -12, .is_for_pods = true},
    {"UNIT", 'u', "unit", "unit", -60},
    {0},
};

bool table_has_pods(const json_object *status)
{
    return json_length(json_get(status, "containers")) > 0;
}

int table_column_for_key(int key)
{
    for (int i = 0; table_columns[i].title; i++)
        if (table_columns[i].key == key)
            return i;
    return -1;
}

int table_column_named(const char *name)
{
    for (int i = 0; table_columns[i].title; i++)
        if (g_str_equal(table_columns[i].name, name))
            return i;
    return -1;
}

/* What is unknown comes last in either direction. */
static gint compare_threads(gconstpointer left, gconstpointer right, gpointer context)
{
    const View *view = context;
    const Column *column = &table_columns[view->sort_column];
    const json_object *first = *(json_object *const *)left;
    const json_object *second = *(json_object *const *)right;
    int order = !json_get(first, column->member) - !json_get(second, column->member);
    if (order != 0)
        return order;
    double difference = json_get_number(first, column->member) - json_get_number(second, column->member);
    if (column->width < 0)
        order = strverscmp(json_get_text(first, column->member), json_get_text(second, column->member));
    else
        order = ((difference > 0) - (difference < 0)) * (column->decimals < 0 ? 1 : -1);
    return order != 0 ? order * (view->reversed ? -1 : 1)
                      : (int)(json_get_int(first, "tid") - json_get_int(second, "tid"));
}

GPtrArray *table_sort(const json_object *threads, const View *view)
{
    GPtrArray *sorted = g_ptr_array_new();
    JSON_FOREACH (thread, threads)
        g_ptr_array_add(sorted, thread);
    g_ptr_array_sort_with_data(sorted, compare_threads, (gpointer)view);
    return sorted;
}

char *table_format_cell(const Column *column, const json_object *thread)
{
    if (!thread)
        return g_strdup_printf("%*s", column->width, column->title);
    if (!json_get(thread, column->member))
        return g_strdup_printf("%*s", column->width, "-");
    if (column->width < 0 && g_str_equal(column->member, "home") && json_get_bool(thread, "observed"))
        return g_strdup_printf("(%s)", json_get_text(thread, "home"));
    if (column->width < 0)
        return g_strdup(json_get_text(thread, column->member));
    double value = json_get_number(thread, column->member) * column->scale;
    int decimals = value >= pow(10, column->width - column->decimals - 1) ? 0 : MAX(column->decimals, 0);
    return g_strdup_printf("%*.*f", column->width, decimals, value);
}

char *table_format_headline(const json_object *status)
{
    const json_object *shares = json_get(status, "cpu_time");
    const char *state = json_get_bool(status, "paused")      ? "paused"
                        : json_get(status, "standby")        ? "standing by for sched_ext"
                        : json_get_bool(status, "suspended") ? "suspended"
                                                             : json_get_text(status, "mode");
    return g_strdup_printf("plbd: %s, %s leases, %s migrations; CPU time %.0f%% eligible, %.0f%% held", state,
                           json_get_text(json_get(status, "leases"), "active"),
                           json_get_text(json_get(status, "migrations"), "total"),
                           100 * json_get_number(shares, "eligible"), 100 * json_get_number(shares, "held"));
}

char *table_format_domain(const json_object *domain)
{
    double busy = json_get_number(domain, "busy");
    return g_strdup_printf("%-11.11s [%-*.*s] %3.0f%% %3s held", json_get_text(domain, "cpus"), BAR_WIDTH,
                           (int)lround(busy * BAR_WIDTH), "||||||||||", 100 * busy, json_get_text(domain, "held"));
}

static void print_row(const json_object *thread, bool with_pods)
{
    g_autoptr(GString) line = g_string_new(NULL);
    for (const Column *column = table_columns; column->title; column++) {
        if (column->is_for_pods && !with_pods)
            continue;
        g_autofree char *cell = table_format_cell(column, thread);
        g_string_append_printf(line, "%*s ", column->width, cell);
    }
    puts(g_strchomp(line->str));
}

void table_print(const json_object *status, const View *view)
{
    g_autofree char *headline = table_format_headline(status);
    puts(headline);
    JSON_FOREACH (domain, json_get(status, "domains")) {
        g_autofree char *line = table_format_domain(domain);
        puts(line);
    }
    putchar('\n');
    if (!json_get(status, "threads")) {
        puts(THREADS_HIDDEN);
        return;
    }
    g_autoptr(GPtrArray) sorted = table_sort(json_get(status, "threads"), view);
    print_row(NULL, table_has_pods(status));
    for (guint i = 0; i < sorted->len; i++)
        print_row(sorted->pdata[i], table_has_pods(status));
}
