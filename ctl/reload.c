/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/client.h"
#include "ctl/command.h"

bool command_reload(Call *call, GError **error)
{
    g_autofree char *directory = NULL;
    options_add_runtime_dir(call->context, &directory);
    g_autoptr(json_object) settings = call_parse(call, NULL, 0, error) ? client_ask(directory, "reload", error) : NULL;
    if (settings)
        puts(call->json ? json_pretty(settings) : "Reloaded the settings.");
    return settings != NULL;
}
