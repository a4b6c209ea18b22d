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
    puts(call->json ? json_pretty(settings) : "Reloaded the settings.");
    fflush(stdout);
    g_autoptr(json_object) status = client_ask(directory, "status", NULL);
    const json_object *warnings = json_get(status, "warnings");
    for (size_t i = 0; i < json_length(warnings); i++)
        log_warning("%s", json_object_get_string(json_object_array_get_idx(warnings, i)));
    return true;
}
