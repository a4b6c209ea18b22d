/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/top/screen.h"

#include <curses.h>
#include <math.h>

#define BAR_WIDTH 10
#define DOMAIN_WIDTH 39

typedef struct {
    const char *title;
    int key;
    const char *name; /* for --sort */
    const char *member;
    int width;    /* negative for text, which is aligned left and sorted upwards */
    int decimals; /* -1 for an id, which is sorted upwards too */
    double scale;
} Column;

static const Column columns[] = {
    {"TID", 't', "tid", "tid", 7, -1, 1},   {"NAME", 'n', "name", "name", -15},
    {"CPU", 'c', "cpu", "cpu", 3, -1, 1},   {"RUN%", 'b', "run", "recent_run", 4, 0, 100},
    {"IPC", 'i', "ipc", "ipc", 4, 2, 1},    {"MIG/S", 'm', "migrations", "migration_rate", 5, 1, 1},
    {"RISK", 'r', "risk", "risk", 4, 2, 1}, {"GROUP", 'g', "group", "group", 7, -1, 1},
    {"LEASE", 'l', "lease", "home", -9},    {"REASON", 'w', "reason", "reason", -12},
    {"GAIN", 'a', "gain", "gain", 4, 2, 1}, {"UNIT", 'u', "unit", "unit", -60},
};

int screen_column_for_key(int key)
{
    for (size_t i = 0; i < G_N_ELEMENTS(columns); i++)
        if (columns[i].key == key)
            return (int)i;
    return -1;
}

int screen_column_named(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(columns); i++)
        if (g_str_equal(columns[i].name, name))
            return (int)i;
    return -1;
}

/* Cut to `width` cells and to the screen's edge, so that nothing wraps. */
static void put(int row, int left, int width, const char *text)
{
    int room = MIN(width, COLS - left);
    bool unicode = g_get_charset(NULL);
    if (row >= LINES || room <= 0)
        return;
    move(row, left);
    for (const char *at = text; *at; at = g_utf8_next_char(at)) {
        gunichar letter = g_utf8_get_char(at);
        bool shown = unicode || letter < 0x80;
        room -= !shown ? 1 : g_unichar_iswide(letter) ? 2 : !g_unichar_iszerowidth(letter);
        if (room < 0)
            return;
        addnstr(shown ? at : "?", shown ? (int)(g_utf8_next_char(at) - at) : 1);
    }
}

G_GNUC_PRINTF(3, 4) static void put_line(int row, int left, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    put(row, left, COLS, text);
}

/* Returns the next free row. They get a third of the screen at most. */
static int draw_domains(int row, const json_object *domains)
{
    int across = MAX(COLS / (DOMAIN_WIDTH + 1), 1);
    int count = (int)json_length(domains);
    int places = across * MAX(LINES / 3, 1);
    int shown = count > places ? places - 1 : count;
    for (int i = 0; i < shown; i++) {
        const json_object *domain = json_object_array_get_idx(domains, (size_t)i);
        double busy = json_get_number(domain, "busy");
        put_line(row + i / across, i % across * (DOMAIN_WIDTH + 1), "%-11.11s [%-*.*s] %3.0f%% %3s held",
                 json_get_text(domain, "cpus"), BAR_WIDTH, (int)lround(busy * BAR_WIDTH), "||||||||||", 100 * busy,
                 json_get_text(domain, "held"));
    }
    if (shown < count)
        put_line(row + shown / across, shown % across * (DOMAIN_WIDTH + 1), "and %d more domains", count - shown);
    return row + (MIN(count, places) + across - 1) / across;
}

/* What is unknown comes last in either direction. */
static gint compare_threads(gconstpointer left, gconstpointer right, gpointer context)
{
    const View *view = context;
    const Column *column = &columns[view->sort_column];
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

static char *format_cell(const Column *column, const json_object *thread)
{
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

/* The heading if `thread` is NULL. */
static void draw_row(int row, const json_object *thread, const View *view)
{
    int left = 0;
    for (const Column *column = columns; column < columns + G_N_ELEMENTS(columns); column++) {
        g_autofree char *text =
            thread ? format_cell(column, thread) : g_strdup_printf("%*s", column->width, column->title);
        attrset(thread                                  ? json_get(thread, "home") ? A_BOLD : A_NORMAL
                : column == &columns[view->sort_column] ? A_REVERSE
                                                        : A_UNDERLINE);
        /* A heading that is cut off would only puzzle. */
        if (left + (int)strlen(column->title) <= COLS)
            put(row, left, abs(column->width), text);
        left += abs(column->width) + 1;
    }
    attrset(A_NORMAL);
}

static void draw_threads(int row, const json_object *threads, View *view)
{
    g_autoptr(GPtrArray) sorted = g_ptr_array_new();
    for (size_t i = 0; i < json_length(threads); i++)
        g_ptr_array_add(sorted, json_object_array_get_idx(threads, i));
    g_ptr_array_sort_with_data(sorted, compare_threads, view);
    draw_row(row++, NULL, view);
    int room = LINES - 1 - row;
    view->first_row = CLAMP(view->first_row, 0, MAX((int)sorted->len - MAX(room, 1), 0));
    for (int i = 0; i < room && view->first_row + i < (int)sorted->len; i++)
        draw_row(row + i, sorted->pdata[view->first_row + i], view);
}

static void draw_status(const json_object *status, View *view)
{
    const json_object *shares = json_get(status, "cpu_time");
    const char *state = json_get_bool(status, "paused")      ? "paused"
                        : json_get(status, "standby")        ? "standing by for sched_ext"
                        : json_get_bool(status, "suspended") ? "suspended"
                                                             : json_get_text(status, "mode");
    put_line(0, 0, "plbd: %s, %s leases, %s migrations; CPU time %.0f%% eligible, %.0f%% held", state,
             json_get_text(json_get(status, "leases"), "active"),
             json_get_text(json_get(status, "migrations"), "total"), 100 * json_get_number(shares, "eligible"),
             100 * json_get_number(shares, "held"));
    int row = draw_domains(1, json_get(status, "domains")) + 1;
    if (json_get(status, "threads"))
        draw_threads(row, json_get(status, "threads"), view);
    else
        put_line(row, 0, "Only root sees the threads: try sudo.");
}

void screen_draw(const json_object *status, const char *trouble, View *view)
{
    erase();
    if (status)
        draw_status(status, view);
    else
        put_line(0, 0, "%s", trouble);
    move(LINES - 1, 0);
    clrtoeol();
    put_line(LINES - 1, 0, "q quit  sort: Tid Name Cpu Busy Ipc Migr Risk Group Lease Why gAin Unit  arrows move");
    refresh();
}
