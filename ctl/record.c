/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "base/log.h"
#include "ctl/command.h"
#include "ctl/session.h"
#include "daemon/settings/value.h"

bool command_record(Call *call, GError **error)
{
    g_auto(SettingsOrigin) origin = {0};
    g_auto(ScopeOptions) scope = {0};
    g_autofree char *path = NULL;
    g_autofree char *decisions = NULL;
    g_autofree char *duration = NULL;
    const GOptionEntry entries[] = {
        {"output", 0, 0, G_OPTION_ARG_FILENAME, &path, "The trace to write", "TRACE"},
        {"decisions", 0, 0, G_OPTION_ARG_FILENAME, &decisions, "Write the load balancer's decisions here too", "FILE"},
        {"duration", 0, 0, G_OPTION_ARG_FILENAME, &duration, "Without a command, stop after this, not at Ctrl-C",
         "TIME"},
        {0},
    };
    options_add_scope(call->context, &scope);
    options_add_settings(call->context, &origin);
    if (!call_parse(call, entries, OPERANDS_ARE_COMMAND, error))
        return false;
    if (!path)
        return fail_usage(error, "give the trace to write with --output");
    if (scope_options_are_given(&scope) == (call->argc > 0))
        return fail_usage(error, "give one thing to record: a command after --, or --pid, --cgroup or --system");
    if (duration && call->argc > 0)
        return fail_usage(error, "--duration does not go with a command: put timeout before the command");

    SessionPlan plan = {
        .daemon = {.origin = &origin, .trace_path = path, .decisions_path = decisions},
        .command = call->argc ? call->argv : NULL,
    };
    if (!scope_options_resolve(&scope, &plan.daemon.scope, error))
        return false;
    if (duration && !duration_parse(duration, &plan.duration_usec, error)) {
        g_prefix_error(error, "--duration %.40s ", duration);
        return false;
    }
    if (duration && plan.duration_usec == 0)
        return fail_usage(error, "--duration must be more than zero");
    g_auto(SessionResult) result = {0};
    if (!session_run(&plan, &result, error))
        return false;
    call->exit_status = result.exit_status ?: result.daemon_failed;
    if (result.status && call->json)
        fprintf(stderr, "%s\n", json_pretty(result.status));
    else if (result.status && !result.daemon_failed)
        log_info("recorded %s ticks and %s migrations in %s", json_get_text(result.status, "ticks"),
                 json_get_text(json_get(result.status, "migrations"), "total"), path);
    int64_t unrecorded = json_get_int(json_get(result.status, "sources"), "unrecorded_decisions");
    if (unrecorded > 0)
        log_warning("%" G_GINT64_FORMAT " decisions came too fast to be recorded: give a shorter balancer.interval",
                    unrecorded);
    return true;
}
