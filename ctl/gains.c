/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "base/clock.h"
#include "ctl/client.h"
#include "ctl/command.h"
#include "ctl/gains/page.h"
#include "ctl/gains/text.h"
#include "ctl/html.h"
#include "daemon/settings/value.h"

static void print_report(const json_object *report)
{
    g_autoptr(GString) summary = gains_format_summary(report);
    fputs(summary->str, stdout);
    JSON_FOREACH (service, json_get(report, "services")) {
        g_autoptr(GString) lines = gains_format_service(service);
        printf("\n%s\n%s", json_get_text(service, "name"), lines->str);
    }
    if (json_length(json_get(report, "services")) > 0)
        puts("\nRatios are held over free, with 95% intervals.");
}

bool command_gains(Call *call, GError **error)
{
    g_autofree char *directory = NULL;
    g_autofree char *since = NULL;
    g_autofree char *path = NULL;
    const GOptionEntry entries[] = {
        {"since", 0, 0, G_OPTION_ARG_FILENAME, &since, "Of the last TIME (24h); a week is kept", "TIME"},
        {"html", 0, 0, G_OPTION_ARG_FILENAME, &path, "Write a page that draws them over time too", "FILE"},
        {0},
    };
    options_add_runtime_dir(call->context, &directory);
    if (!call_parse(call, entries, 0, error))
        return false;
    uint64_t within_usec = 0;
    if (!duration_parse(since ?: "24h", &within_usec, error)) {
        g_prefix_error(error, "--since %.40s ", since);
        return false;
    }
    g_autoptr(json_object) request = client_request("gains");
    json_set_number(request, "seconds", usec_to_seconds(within_usec));
    json_set_bool(request, "slices", path != NULL);
    g_autoptr(json_object) report = client_send(directory, request, error);
    if (!report)
        return false;
    if (call->json)
        puts(json_pretty(report));
    else
        print_report(report);
    g_autoptr(GString) page = path ? gains_render_page(report) : NULL;
    return !page || html_write(page, path, error);
}
