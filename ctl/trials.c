/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "base/pod.h"
#include "ctl/client.h"
#include "ctl/command.h"
#include "ctl/summary.h"

static void print_group(const json_object *group)
{
    const json_object *arms = json_get(group, "arms");
    g_autofree char *gain = summary_format_gain(group);
    g_autofree char *result = summary_format_result(group);
    printf("%8s %-15s %7zu  %-9s %-12s %9.3g %9.3g  %-21s %5.0f s  %s\n", json_get_text(group, "group"),
           json_get_text(group, "name"), json_length(json_get(group, "threads")), json_get_text(group, "home"),
           json_get_text(group, "signal"), json_get_number(json_get(arms, "held"), "progress"),
           json_get_number(json_get(arms, "free"), "progress"), gain, json_get_number(group, "seconds_ago"), result);
    if (json_get(group, "tail"))
        printf("%8s plan %s: CPU x%.2f; in the server, median x%.2f and tail x%.2f\n", "", json_get_text(group, "plan"),
               json_get_number(group, "cpu"), json_get_number(group, "delay"), json_get_number(group, "tail"));
    JSON_FOREACH (container, json_get(group, "containers")) {
        g_autofree char *name = pod_format(container);
        printf("%8s in %s\n", "", name);
    }
}

bool command_trials(Call *call, GError **error)
{
    g_autofree char *directory = NULL;
    options_add_runtime_dir(call->context, &directory);
    g_autoptr(json_object) reply = call_parse(call, NULL, 0, error) ? client_ask(directory, "trials", error) : NULL;
    if (!reply)
        return false;
    const json_object *groups = json_get(reply, "groups");
    if (call->json) {
        puts(json_pretty(reply));
    } else if (json_length(groups) == 0) {
        puts("No active service has had a trial. Lone CPU-bound threads need none, and observe mode runs none;\n"
             "plbctl status shows why other threads are left alone.");
    } else {
        printf("%8s %-15s %7s  %-9s %-12s %9s %9s  %-21s %7s  %s\n", "GROUP", "NAME", "THREADS", "HOME", "SIGNAL",
               "HELD/S", "FREE/S", "GAIN", "AGE", "RESULT");
        for (size_t i = 0; i < json_length(groups); i++)
            print_group(json_object_array_get_idx(groups, i));
    }
    return true;
}
