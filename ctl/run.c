/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "base/log.h"
#include "ctl/command.h"
#include "ctl/session.h"
#include "ctl/summary.h"

static void print_result(FILE *stream, const SessionResult *result, bool as_json, bool with_history)
{
    g_autoptr(json_object) summary = result->status ? json_object_get(result->status) : json_object_new_object();
    if (as_json) {
        json_set_int(summary, "exit_status", result->exit_status);
        json_set_number(summary, "seconds", result->seconds);
        if (with_history)
            json_object_object_add(summary, "history", json_object_get(result->history));
        /* What a dead daemon had counted is not measured, rather than 0. */
        for (const char *const *key = (const char *const[]){"migrations", "leases", "sources", "trials", NULL}; *key;
             key++)
            if (!json_get(summary, *key))
                json_set_text(summary, *key, NULL);
        fprintf(stream, "%s\n", json_pretty(summary));
        return;
    }
    fprintf(stream, "%-13sexit status %d after %.2f s\n", "Command:", result->exit_status, result->seconds);
    if (result->status)
        summary_print(stream, summary);
    else
        fprintf(stream, "%-13snot measured: plbd died\n", "Migrations:");
}

bool command_run(Call *call, GError **error)
{
    g_auto(SettingsOrigin) origin = {0};
    g_autofree char *output_path = NULL;
    g_autofree char *directory = NULL;
    g_auto(ScopeOptions) beside = {0};
    gboolean verbose = FALSE;
    gboolean with_history = FALSE;
    const GOptionEntry entries[] = {
        {"output", 0, 0, G_OPTION_ARG_FILENAME, &output_path, "Write the summary here, not to standard error", "FILE"},
        {"runtime-dir", 0, 0, G_OPTION_ARG_FILENAME, &directory, "A directory for plbctl status to find it by", "DIR"},
        {"verbose", 'v', 0, G_OPTION_ARG_NONE, &verbose, "Log every hold and release", NULL},
        /* This, and the roots below, are for plbctl compare, which claims those roots from a service itself. */
        {"history", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_NONE, &with_history, NULL, NULL},
        {0},
    };
    options_add_roots(call->context, &beside, G_OPTION_FLAG_HIDDEN);
    options_add_settings(call->context, &origin);
    if (!call_parse(call, entries, OPERANDS_ARE_COMMAND, error))
        return false;
    if (call->argc == 0)
        return fail_usage(error, "give a command to run, as in plbctl run -- make -j8");
    /* Whatever is wrong should show before the command has run, and before an earlier summary is lost. */
    g_autoptr(Settings) settings = settings_load(&origin, error);
    if (!settings)
        return false;
    g_autoptr(FILE) output = output_path ? fopen(output_path, "we") : NULL;
    if (output_path && !output)
        return fail_errno(error, "cannot write %s", output_path);

    SessionPlan plan = {{.origin = &origin, .directory = directory, .verbose = verbose}, call->argv};
    g_auto(SessionResult) result = {0};
    if (!scope_options_resolve(&beside, &plan.daemon.scope, error) || !session_run(&plan, &result, error))
        return false;
    call->exit_status = result.exit_status;
    if (result.started)
        print_result(output ?: stderr, &result, call->json, with_history);
    if (output && (fflush(output) != 0 || ferror(output))) {
        log_error("cannot write %s: %s", output_path, g_strerror(errno));
        call->exit_status = call->exit_status ?: PLB_ERROR_FAILED;
    }
    return true;
}
