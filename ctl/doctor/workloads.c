/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/doctor/workloads.h"

#include <stdio.h>

#include "base/cleanup.h"
#include "base/text.h"

#define MAX_SHOWN 8
#define TRYING_TIME "2min"

/* As the user called us, so that it can be pasted. */
static char *format_command(const Workload *workload)
{
    bool needs_sudo = geteuid() != 0 || g_getenv("SUDO_USER");
    g_autofree char *program = text_quote(program_invocation_name);
    GString *command = g_string_new(NULL);
    g_string_printf(command, "%s%s compare --live " TRYING_TIME, needs_sudo ? "sudo " : "", program);
    for (guint i = 0; i < MIN(workload->parties->len, SCOPE_MAX_ROOTS); i++)
        party_append_option(&g_array_index(workload->parties, Party, i), command);
    return g_string_free(command, FALSE);
}

void workloads_describe(json_object *array, const Topology *topology, uint64_t usec)
{
    g_autoptr(GArray) workloads = survey_workloads(topology, usec);
    for (guint i = 0; i < MIN(workloads->len, MAX_SHOWN); i++) {
        const Workload *workload = &g_array_index(workloads, Workload, i);
        json_object *entry = json_append_object(array);
        json_object *members = json_set_array(entry, "members");
        ARRAY_FOREACH (Party, party, workload->parties) {
            json_object *member = json_append_object(members);
            json_set_text(member, "name", party->name);
            json_set_bool(member, "client", workload_has_as_client(workload, party));
            if (party->is_unit)
                json_set_text(member, "unit", party->name);
            else
                json_set_int(member, "pid", party->pid);
        }
        json_set_number(entry, "cpus", workload->cpus);
        json_set_number(entry, "wakeups_per_second", workload->wakeups);
        json_set_number(entry, "migrations_per_second", workload->migrations);
        json_set_bool(entry, "takes_turns", workload_takes_turns(workload));
        json_set_bool(entry, "open_traffic", workload_has_open_traffic(workload));
        g_autofree char *command = format_command(workload);
        json_set_text(entry, "command", command);
    }
}

void workloads_print(const json_object *array)
{
    puts(json_length(array) > 0 ? "\nBusy work whose threads talk or migrate:"
                                : "\nNo busy work has threads that talk or migrate just now. Ask again under load.");
    JSON_FOREACH (workload, array) {
        const char *separator = "  ";
        bool has_client = false;
        JSON_FOREACH (member, json_get(workload, "members")) {
            printf("%s%s%s", separator, json_get_text(member, "name"),
                   json_get_bool(member, "client") ? " (a client)" : "");
            separator = " + ";
            has_client |= json_get_bool(member, "client");
        }
        printf(": %.1f CPUs, ", json_get_number(workload, "cpus"));
        if (json_get(workload, "wakeups_per_second"))
            printf("%.0f wake-ups and ", json_get_number(workload, "wakeups_per_second"));
        printf("%.0f migrations a second%s\n    try: %s\n", json_get_number(workload, "migrations_per_second"),
               json_get_bool(workload, "takes_turns") ? ", taking turns" : "", json_get_text(workload, "command"));
        if (has_client)
            puts("    Leave out a client that only generates load: it would show a gain that real clients do not get.");
    }
}
