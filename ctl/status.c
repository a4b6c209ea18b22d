/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/client.h"
#include "ctl/command.h"
#include "ctl/summary.h"

#define MAX_SHOWN 20

static void print_held(const json_object *threads)
{
    size_t held = 0;
    for (size_t i = 0; i < json_length(threads); i++) {
        const json_object *thread = json_object_array_get_idx(threads, i);
        if (!json_get(thread, "home") || ++held > MAX_SHOWN)
            continue;
        if (held == 1)
            printf("\n%8s %8s  %-12s %-11s %s\n", "TID", "GROUP", "HOME", "REASON", "NAME");
        printf("%8s %8s  %-12s %-11s %s%s\n", json_get_text(thread, "tid"), json_get_text(thread, "group"),
               json_get_text(thread, "home"), json_get_text(thread, "reason"), json_get_text(thread, "name"),
               json_get_bool(thread, "observed") ? " (observed only)" : "");
    }
    if (held > MAX_SHOWN)
        printf("and %zu more: see --json\n", held - MAX_SHOWN);
}

bool command_status(Call *call, GError **error)
{
    g_autofree char *directory = NULL;
    options_add_runtime_dir(call->context, &directory);
    g_autoptr(json_object) status = call_parse(call, NULL, 0, error) ? client_ask(directory, "status", error) : NULL;
    if (!status)
        return false;
    if (call->json) {
        puts(json_pretty(status));
        return true;
    }
    const json_object *scope = json_get(status, "scope");
    const char *target = json_get_text(scope, json_get_text(scope, "kind"));
    printf("%-13s%s%s%s, by plbd %s (pid %s)\n", "Scope:", json_get_text(scope, "kind"), *target ? " " : "", target,
           json_get_text(status, "version"), json_get_text(status, "pid"));
    if (json_get_bool(status, "suspended"))
        printf("%-13sby plbctl compare --live; it resumes by itself\n", "Suspended:");
    summary_print(stdout, status);
    print_held(json_get(status, "threads"));
    return true;
}
