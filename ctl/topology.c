/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/command.h"

#include <string.h>

#define KIB 1024.0
#define MIB (1024 * KIB)

/* One word, so that a script can count columns. */
static char *format_size(double bytes)
{
    if (bytes <= 0)
        return g_strdup("-");
    return bytes < MIB ? g_strdup_printf("%gKiB", bytes / KIB) : g_strdup_printf("%gMiB", bytes / MIB);
}

static void print_table(const json_object *description)
{
    const json_object *domains = json_get(description, "domains");
    int width = (int)strlen("CPUS");
    for (size_t i = 0; i < json_length(domains); i++)
        width = MAX(width, (int)strlen(json_get_text(json_object_array_get_idx(domains, i), "cpus")));
    printf("Level: %s\n", json_get_text(description, "level"));
    printf("%6s %5s %5s  %-*s %8s %8s\n", "DOMAIN", "CORES", "SPEED", width, "CPUS", "L2", "L3");
    for (size_t i = 0; i < json_length(domains); i++) {
        const json_object *domain = json_object_array_get_idx(domains, i);
        g_autofree char *l2_size = format_size(json_get_number(domain, "l2_bytes"));
        g_autofree char *l3_size = format_size(json_get_number(domain, "l3_bytes"));
        printf("%6zu %5s %5.2f  %-*s %8s %8s\n", i, json_get_text(domain, "cores"), json_get_number(domain, "speed"),
               width, json_get_text(domain, "cpus"), l2_size, l3_size);
    }
}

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
    if (call->json)
        puts(json_pretty(description));
    else
        print_table(description);
    return true;
}
