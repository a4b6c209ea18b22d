/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/top/screen.h"

#include <curses.h>

#define DOMAIN_WIDTH 39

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
        g_autofree char *line = table_format_domain(json_at(domains, (size_t)i));
        put_line(row + i / across, i % across * (DOMAIN_WIDTH + 1), "%s", line);
    }
    if (shown < count)
        put_line(row + shown / across, shown % across * (DOMAIN_WIDTH + 1), "and %d more domains", count - shown);
    return row + (MIN(count, places) + across - 1) / across;
}

/* The heading if `thread` is NULL. */
static void draw_row(int row, const json_object *thread, const View *view, bool with_pods)
{
    int left = 0;
    for (const Column *column = table_columns; column->title; column++) {
        if (column->is_for_pods && !with_pods)
            continue;
        g_autofree char *text = table_format_cell(column, thread);
        attrset(thread                                        ? json_get(thread, "home") ? A_BOLD : A_NORMAL
                : column == &table_columns[view->sort_column] ? A_REVERSE
                                                              : A_UNDERLINE);
        /* A heading that is cut off would only puzzle. */
        if (left + (int)strlen(column->title) <= COLS)
            put(row, left, abs(column->width), text);
        left += abs(column->width) + 1;
    }
    attrset(A_NORMAL);
}

static void draw_threads(int row, const json_object *status, View *view)
{
    g_autoptr(GPtrArray) sorted = table_sort(json_get(status, "threads"), view);
    draw_row(row++, NULL, view, table_has_pods(status));
    int room = LINES - 1 - row;
    view->first_row = CLAMP(view->first_row, 0, MAX((int)sorted->len - MAX(room, 1), 0));
    for (int i = 0; i < room && view->first_row + i < (int)sorted->len; i++)
        draw_row(row + i, sorted->pdata[view->first_row + i], view, table_has_pods(status));
}

static void draw_status(const json_object *status, View *view)
{
    g_autofree char *headline = table_format_headline(status);
    put_line(0, 0, "%s", headline);
    int row = draw_domains(1, json_get(status, "domains")) + 1;
    if (json_get(status, "threads"))
        draw_threads(row, status, view);
    else
        put_line(row, 0, THREADS_HIDDEN);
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
    put_line(LINES - 1, 0, "q quit  sort: Tid Name Cpu Busy Ipc Migr Risk Group Lease Why gAin %sUnit  arrows move",
             table_has_pods(status) ? "nameSpace Pod cOntainer " : "");
    refresh();
}
