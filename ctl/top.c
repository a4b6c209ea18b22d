/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <curses.h>

#include "base/clock.h"
#include "base/text.h"
#include "ctl/client.h"
#include "ctl/command.h"
#include "ctl/top/screen.h"
#include "daemon/settings/value.h"

#define MIN_INTERVAL_USEC (100 * USEC_PER_MSEC)
#define MAX_INTERVAL_USEC (3600 * USEC_PER_SEC)

/* False for the key that quits. A column's key sorts by it, and again reverses that. */
static bool obey(int key, View *view)
{
    int column = key >= 0 && key < 0x80 ? table_column_for_key(g_ascii_tolower((char)key)) : -1;
    if (column >= 0)
        *view = (View){column, column == view->sort_column && !view->reversed};
    view->first_row += (key == KEY_DOWN) - (key == KEY_UP) + ((key == KEY_NPAGE) - (key == KEY_PPAGE)) * (LINES / 2);
    return key != 'q' && key != 'Q';
}

/* A daemon that stops answering is shown as such, as it may only be restarting. */
static void watch(const char *directory, json_object *first_status, uint64_t interval_usec, View *view)
{
    g_autoptr(json_object) status = json_object_get(first_status);
    g_autofree char *trouble = NULL;
    uint64_t due_usec = clock_now_usec() + interval_usec;
    do {
        if (clock_now_usec() >= due_usec) {
            g_autoptr(GError) error = NULL;
            json_object_put(status);
            status = client_ask(directory, "status", &error);
            g_free(trouble);
            trouble = error ? text_safe(error->message) : NULL;
            due_usec = clock_now_usec() + interval_usec;
        }
        screen_draw(status, trouble, view);
        timeout((int)(advance(clock_now_usec(), due_usec) / USEC_PER_MSEC) + 1);
    } while (obey(getch(), view) && isatty(STDIN_FILENO));
}

/* 0 `iterations` are without end. */
static bool print_batch(const char *directory, json_object *first_status, uint64_t interval_usec, uint64_t iterations,
                        const View *view, GError **error)
{
    table_print(first_status, view);
    for (uint64_t printed = 1; printed != iterations && fflush(stdout) == 0; printed++) {
        g_usleep(interval_usec);
        g_autoptr(json_object) status = client_ask(directory, "status", error);
        if (!status)
            return false;
        putchar('\n');
        table_print(status, view);
    }
    return true;
}

bool command_top(Call *call, GError **error)
{
    g_autofree char *directory = NULL;
    g_autofree char *interval = NULL;
    g_autofree char *sort = NULL;
    g_autofree char *count = NULL;
    gboolean batch = FALSE;
    const GOptionEntry entries[] = {
        {"batch", 'b', 0, G_OPTION_ARG_NONE, &batch, "Print plain lines, as it does into a pipe or a file", NULL},
        {"iterations", 'n', 0, G_OPTION_ARG_FILENAME, &count, "Print so many times (1); 0 is without end", "N"},
        {"interval", 0, 0, G_OPTION_ARG_FILENAME, &interval, "Time between updates (1s)", "TIME"},
        {"sort", 0, 0, G_OPTION_ARG_FILENAME, &sort, "The column to sort by at first (run)", "COLUMN"},
        {0},
    };
    options_add_runtime_dir(call->context, &directory);
    if (!call_parse(call, entries, 0, error))
        return false;
    uint64_t interval_usec = USEC_PER_SEC;
    View view = {.sort_column = table_column_named(sort ?: "run")};
    if (interval && (!duration_parse(interval, &interval_usec, NULL) || interval_usec < MIN_INTERVAL_USEC ||
                     interval_usec > MAX_INTERVAL_USEC))
        return fail_usage(error, "--interval %.40s is not a time from 100ms to 1h", interval);
    if (view.sort_column < 0)
        return fail_usage(error,
                          "there is no column \"%.40s\": give tid, name, cpu, run, ipc, migrations, risk, group, "
                          "lease, reason, gain, namespace, pod, container or unit",
                          sort);
    uint64_t iterations = 1;
    if (count && !text_to_u64(count, UINT64_MAX, &iterations))
        return fail_usage(error, "--iterations %.40s is not a count: give 1 or more, or 0 for no end", count);
    if (call->json)
        return fail_usage(error, "top has no JSON: plbctl status --json has all that it shows");
    g_autoptr(json_object) status = client_ask(directory, "status", error);
    if (!status)
        return false;
    if (batch || count || !isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return print_batch(directory, status, interval_usec, iterations, &view, error);
    SCREEN *screen = newterm(NULL, stdout, stdin);
    if (!screen)
        return fail(error, "the terminal \"%.40s\" is unknown here: try TERM=xterm", g_getenv("TERM") ?: "");
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, TRUE);
    watch(directory, status, interval_usec, &view);
    endwin();
    delscreen(screen);
    return true;
}
