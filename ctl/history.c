/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "base/log.h"
#include "ctl/actions.h"
#include "ctl/client.h"
#include "ctl/command.h"
#include "ctl/units.h"
#include "daemon/settings/value.h"

/* Among the units that run, and those that the daemon remembers. A name that fits none only finds no actions. */
static char *find_unit(const char *directory, const char *name)
{
    g_autoptr(GHashTable) known = units_list_running();
    g_autoptr(json_object) history = client_ask(directory, "history", NULL);
    JSON_FOREACH (action, json_get(history, "actions"))
        if (json_get(action, "unit"))
            g_hash_table_insert(known, g_strdup(json_get_text(action, "unit")), NULL);
    g_autofree const char **units = (const char **)g_hash_table_get_keys_as_array(known, NULL);
    g_autoptr(GError) error = NULL;
    const char *unit = units_match(name, units, &error);
    if (error && history)
        log_warning("%s", error->message);
    return g_strdup(unit ?: name);
}

bool command_history(Call *call, GError **error)
{
    g_autofree char *directory = NULL;
    g_autofree char *since = NULL;
    g_autofree char *unit = NULL;
    const GOptionEntry entries[] = {
        {"since", 0, 0, G_OPTION_ARG_FILENAME, &since, "Only those of the last TIME, such as 10min", "TIME"},
        {"unit", 0, 0, G_OPTION_ARG_FILENAME, &unit, "Only those on threads of this unit; a glob", "NAME"},
        {0},
    };
    options_add_runtime_dir(call->context, &directory);
    if (!call_parse(call, entries, 0, error))
        return false;
    uint64_t within_usec = 0;
    if (since && !duration_parse(since, &within_usec, error)) {
        g_prefix_error(error, "--since %.40s ", since);
        return false;
    }
    g_autoptr(json_object) request = client_request("history");
    json_set_int(request, "within_usec", since ? (int64_t)MAX(within_usec, 1) : 0);
    g_autofree char *glob = unit && !strpbrk(unit, "*?[") ? find_unit(directory, unit) : g_strdup(unit);
    json_set_text(request, "unit", glob);
    g_autoptr(json_object) reply = client_send(directory, request, error);
    if (!reply)
        return false;
    if (call->json) {
        puts(json_pretty(reply));
        return true;
    }
    if (json_length(json_get(reply, "actions")) + json_length(json_get(reply, "results")) > 0)
        actions_print(json_get(reply, "actions"), json_get(reply, "results"), SIZE_MAX);
    else
        printf("No %sactions since plbd started. plbctl status shows why threads are left alone.\n",
               since || unit ? "such " : "");
    if (json_get_int(reply, "forgotten") > 0)
        printf("%s earlier ones are no longer in memory: see journalctl -u plbd.\n", json_get_text(reply, "forgotten"));
    return true;
}
