/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/units.h"

#include <string.h>

#include "base/cgroup.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "base/log.h"
#include "base/proc.h"
#include "base/text.h"

#define MAX_SUGGESTIONS 5

static const char *suggest(const char *name, const GPtrArray *likely, const char *const *units, GError **error)
{
    g_autofree char *service = g_strconcat(name, cgroup_is_unit_name(name) ? "" : ".service", NULL);
    g_autoptr(GString) list = g_string_new(likely->len > 0 ? NULL : text_nearest(service, units));
    for (guint i = 0; i < MIN(likely->len, MAX_SUGGESTIONS); i++)
        g_string_append_printf(list, "%s%s", i ? " or " : "", (const char *)likely->pdata[i]);
    if (list->len > 0)
        fail_usage(error, "no unit named %.80s is running: did you mean %s?", name, list->str);
    else
        fail_usage(error, "no unit named %.80s is running, nor any other: is there no systemd here?", name);
    return NULL;
}

const char *units_match(const char *name, const char *const *units, GError **error)
{
    g_autofree char *stem = g_ascii_strdown(name, -1);
    if (g_str_has_suffix(stem, ".service"))
        stem[strlen(stem) - strlen(".service")] = '\0';
    g_autoptr(GPtrArray) beginning = g_ptr_array_new();
    g_autoptr(GPtrArray) containing = g_ptr_array_new();
    for (const char *const *unit = units; *stem && *unit; unit++) {
        g_autofree char *lower = g_ascii_strdown(*unit, -1);
        const char *rest = g_str_has_prefix(lower, stem) ? lower + strlen(stem) : NULL;
        if (rest && (!*rest || g_str_equal(rest, ".service")))
            return *unit;
        /* A slice is far more than a name without its type suggests. */
        if (rest && strchr("-@.", *rest) && !g_str_has_suffix(lower, ".slice"))
            g_ptr_array_add(beginning, (gpointer)*unit);
        if (strcasestr(*unit, stem))
            g_ptr_array_add(containing, (gpointer)*unit);
    }
    return beginning->len == 1 ? beginning->pdata[0]
                               : suggest(name, beginning->len > 0 ? beginning : containing, units, error);
}

GHashTable *units_list_running(void)
{
    GHashTable *units = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GArray) pids = proc_list_processes();
    ARRAY_FOREACH (pid_t, pid, pids) {
        g_auto(Cgroups) cgroups = {0};
        char *path = cgroups_read(*pid, &cgroups) ? cgroups.unified : NULL;
        for (char *slash; path && (slash = strrchr(path, '/')); *slash = '\0') {
            g_auto(GStrv) unit = cgroup_list_units(slash + 1);
            const char *known = unit[0] ? g_hash_table_lookup(units, unit[0]) : NULL;
            /* The system's unit goes before a user's or a container's of the same name. */
            if (unit[0] && (!known || strlen(path) < strlen(known)))
                g_hash_table_insert(units, g_strdup(unit[0]), g_strdup(path));
        }
    }
    return units;
}

/* systemd knows aliases, such as mysql for mariadb. */
static char *ask_systemd(const char *name)
{
    const char *words[] = {"systemctl", "show", "--property=ControlGroup", "--value", "--", name, NULL};
    g_autofree char *output = NULL;
    bool answered = g_spawn_sync(NULL, (char **)words, NULL, G_SPAWN_SEARCH_PATH | G_SPAWN_STDERR_TO_DEV_NULL, NULL,
                                 NULL, &output, NULL, NULL, NULL);
    return answered && *g_strstrip(output) == '/' ? g_steal_pointer(&output) : NULL;
}

bool units_add_to_scope(Scope *scope, const char *name, GError **error)
{
    g_autofree char *path = *name ? ask_systemd(name) : NULL;
    if (path)
        return scope_add_cgroup(scope, path, error);
    g_autoptr(GHashTable) running = units_list_running();
    g_autofree const char **units = (const char **)g_hash_table_get_keys_as_array(running, NULL);
    const char *unit = units_match(name, units, error);
    if (unit)
        log_info("taking %s for %s", unit, name);
    return unit && scope_add_cgroup(scope, g_hash_table_lookup(running, unit), error);
}
