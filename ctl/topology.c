/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/command.h"

bool command_topology(Call *call, GError **error)
{
    g_auto(SettingsOrigin) origin = {0};
    g_autofree char *input = NULL;
    const GOptionEntry entries[] = {
        {"input", 0, 0, G_OPTION_ARG_FILENAME, &input, "Another machine, as hwloc describes it", "XML-FILE|SYNTHETIC"},
        {0},
    };
    options_add_settings(call->context, &origin);
    g_autoptr(Settings) settings = call_parse(call, entries, 0, error) ? settings_load(&origin, error) : NULL;
    g_autoptr(Topology) topology = settings ? topology_load(input, &settings->topology, error) : NULL;
    if (!topology)
        return false;
    g_autoptr(json_object) description = topology_to_json(topology);
    if (call->json) {
        puts(json_pretty(description));
        return true;
    }
    const json_object *domains = json_get(description, "domains");
    printf("Level: %s\n%6s %5s %5s  %s\n", json_get_text(description, "level"), "DOMAIN", "CORES", "SPEED", "CPUS");
    for (size_t i = 0; i < json_length(domains); i++) {
        const json_object *domain = json_object_array_get_idx(domains, i);
        printf("%6zu %5s %5.2f  %s\n", i, json_get_text(domain, "cores"), json_get_number(domain, "speed"),
               json_get_text(domain, "cpus"));
    }
    return true;
}
