/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "base/log.h"
#include "ctl/client.h"
#include "ctl/command.h"

bool command_reload(Call *call, GError **error)
{
    g_autofree char *directory = NULL;
    options_add_runtime_dir(call->context, &directory);
    g_autoptr(json_object) settings = call_parse(call, NULL, 0, error) ? client_ask(directory, "reload", error) : NULL;
    if (!settings)
        return false;
    g_autoptr(json_object) status = client_ask_summary(directory, NULL);
    const json_object *changes = json_get(status, "reload_changes");
    if (call->json) {
        puts(json_pretty(settings));
    } else {
        puts(changes && json_length(changes) == 0 ? "Reloaded the settings. Nothing changed."
                                                  : "Reloaded the settings.");
        JSON_FOREACH (change, changes)
            printf("  %s\n", json_object_get_string(change));
    }
    fflush(stdout);
    JSON_FOREACH (warning, json_get(status, "warnings"))
        log_warning("%s", json_object_get_string(warning));
    return true;
}
