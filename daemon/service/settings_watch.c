/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/settings_watch.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/error.h"

#define LOOK_USEC (2 * USEC_PER_SEC)
#define SECOND_LOOK_USEC (250 * USEC_PER_MSEC)

/* Adds to `filled`. */
static char *read_meaning(const SettingsOrigin *origin, GPtrArray *filled)
{
    SettingsOrigin as_written = *origin;
    as_written.only_observe = false;
    g_autoptr(GError) error = NULL;
    g_autoptr(Settings) settings = settings_load(&as_written, &error);
    if (!settings)
        return g_strdup(error->message);
    struct stat file;
    for (guint i = 0; i < settings->files->len; i++)
        if (stat(settings->files->pdata[i], &file) == 0 && file.st_size > 0 &&
            !g_ptr_array_find_with_equal_func(filled, settings->files->pdata[i], g_str_equal, NULL))
            g_ptr_array_add(filled, g_strdup(settings->files->pdata[i]));
    g_autoptr(json_object) sections = settings_to_json(settings);
    return g_strdup(json_compact(sections));
}

/* A drop-in is turned off by removing it. */
static const char *find_unfinished(const GPtrArray *filled)
{
    struct stat file;
    for (guint i = 0; i < filled->len; i++) {
        g_autofree char *folder = g_path_get_dirname(filled->pdata[i]);
        if (stat(filled->pdata[i], &file) == 0 ? file.st_size == 0 : !g_str_has_suffix(folder, ".d"))
            return filled->pdata[i];
    }
    return NULL;
}

void settings_watch_begin(SettingsWatch *watch, const SettingsOrigin *origin)
{
    watch->filled = g_ptr_array_new_with_free_func(g_free);
    watch->settled = read_meaning(origin, watch->filled);
    watch->latest = g_strdup(watch->settled);
}

void settings_watch_clear(SettingsWatch *watch)
{
    g_clear_pointer(&watch->settled, g_free);
    g_clear_pointer(&watch->latest, g_free);
    g_clear_pointer(&watch->filled, g_ptr_array_unref);
}

void settings_watch_accept(SettingsWatch *watch)
{
    for (const char *path; watch->filled && (path = find_unfinished(watch->filled));)
        g_ptr_array_remove(watch->filled, (gpointer)path);
}

bool settings_watch_look(SettingsWatch *watch, const SettingsOrigin *origin, uint64_t *rest_usec, GError **unfinished)
{
    g_autofree char *before = watch->latest;
    const char *path = find_unfinished(watch->filled);
    watch->latest = path ? g_strdup(path) : read_meaning(origin, watch->filled);
    bool is_steady = g_str_equal(before, watch->latest);
    *rest_usec = is_steady ? LOOK_USEC : SECOND_LOOK_USEC;
    if (!is_steady || g_str_equal(watch->settled, watch->latest))
        return false;
    g_free(watch->settled);
    watch->settled = g_steal_pointer(&before);
    return !path ||
           fail(unfinished,
                "%s is empty or has gone, as if it were being written: for the defaults, put a comment in it", path);
}
