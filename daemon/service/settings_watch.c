/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/settings_watch.h"

#include "base/clock.h"

#define LOOK_USEC (2 * USEC_PER_SEC)
#define SECOND_LOOK_USEC (250 * USEC_PER_MSEC)

static char *read_meaning(const SettingsOrigin *origin)
{
    SettingsOrigin as_written = *origin;
    as_written.only_observe = false;
    g_autoptr(GError) error = NULL;
    g_autoptr(Settings) settings = settings_load(&as_written, &error);
    g_autoptr(json_object) sections = settings ? settings_to_json(settings) : NULL;
    return g_strdup(sections ? json_compact(sections) : error->message);
}

void settings_watch_begin(SettingsWatch *watch, const SettingsOrigin *origin)
{
    watch->settled = read_meaning(origin);
    watch->latest = g_strdup(watch->settled);
}

void settings_watch_clear(SettingsWatch *watch)
{
    g_clear_pointer(&watch->settled, g_free);
    g_clear_pointer(&watch->latest, g_free);
}

bool settings_watch_look(SettingsWatch *watch, const SettingsOrigin *origin, uint64_t *rest_usec)
{
    g_autofree char *before = watch->latest;
    watch->latest = read_meaning(origin);
    bool is_steady = g_str_equal(before, watch->latest);
    *rest_usec = is_steady ? LOOK_USEC : SECOND_LOOK_USEC;
    if (!is_steady || g_str_equal(watch->settled, watch->latest))
        return false;
    g_free(watch->settled);
    watch->settled = g_steal_pointer(&before);
    return true;
}
