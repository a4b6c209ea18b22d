/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <string.h>

#include "base/text.h"
#include "ctl/command.h"

static const struct {
    const char *name;
    Command *run;
    const char *operands;
    const char *summary;
    const char *example;
} commands[] = {
    {"doctor", command_doctor, "", "See what this machine offers, and which running work plbd may help",
     "sudo plbctl doctor"},
    {"run", command_run, "-- COMMAND...", "Run one command under a balancer of its own",
     "perf stat -e cpu-migrations plbctl run -- hackbench -p -T -g 2"},
    {"compare", command_compare, "(-- COMMAND... | --live DURATION)",
     "Measure a workload with and without plbd, and recommend", "sudo plbctl compare --live 2min --unit redis"},
    {"status", command_status, "", "Show what a running plbd sees and holds", "plbctl status --json"},
    {"gains", command_gains, "", "Show what holding has gained or lost for each service",
     "sudo plbctl gains --since 7d"},
    {"top", command_top, "", "Watch its domains and threads", "sudo plbctl top --sort migrations"},
    {"explain", command_explain, "(TID | NAME)", "Say why a thread, a process, a unit or a pod is or is not held",
     "sudo plbctl explain redis-server"},
    {"trials", command_trials, "", "Show what it has tried, and what it kept", "sudo plbctl trials"},
    {"history", command_history, "", "List what it has done, and to whom",
     "sudo plbctl history --since 10min --unit redis"},
    {"metrics", command_metrics, "", "Print or serve its figures for Prometheus",
     "sudo plbctl metrics --output /var/lib/prometheus/node-exporter/plbd.prom"},
    {"pause", command_pause, "", "Release everything and detach the probes, until resume", "sudo plbctl pause"},
    {"resume", command_resume, "", "End a pause", "sudo plbctl resume"},
    {"model", command_model, "(show | load FILE | reset)", "Show or swap its model",
     "sudo plbctl model load mine.json"},
    {"reload", command_reload, "", "Have a running plbd read its settings again", "sudo plbctl reload"},
    {"restore", command_restore, "", "Give back the masks that a killed plbd left narrowed", "sudo plbctl restore"},
    {"topology", command_topology, "", "Show the cache domains", "plbctl topology --input \"l3:2 core:4 pu:2\""},
    {"check-config", command_check_config, "[FILE]", "Check the settings, and show those in effect",
     "plbctl check-config ./plbd.conf"},
    {"record", command_record, "--output TRACE (-- COMMAND... | --pid PID | --cgroup PATH | --system)",
     "Record a trace to train on, and change nothing", "plbctl record --output build.csv -- make -j8"},
    {"replay", command_replay, "TRACE", "Show what the policy would do with a recorded trace",
     "plbctl replay --set thresholds.risk=0.2 build.csv"},
};

bool call_parse(Call *call, const GOptionEntry *entries, int max_operands, GError **error)
{
    const GOptionEntry shared[] = {{"json", 0, 0, G_OPTION_ARG_NONE, &call->json, "Print JSON", NULL}, {0}};
    if (entries)
        g_option_context_add_main_entries(call->context, entries, NULL);
    g_option_context_add_main_entries(call->context, shared, NULL);
    g_option_context_set_strict_posix(call->context, max_operands == OPERANDS_ARE_COMMAND);
    if (!g_option_context_parse(call->context, &call->argc, &call->argv, error))
        return false;
    call->argv[call->argc] = NULL;
    /* GLib keeps the "--" if an operand after it looks like an option. */
    int skipped = call->argc > 1 && g_str_equal(call->argv[1], "--") ? 2 : 1;
    call->argv += skipped;
    call->argc -= skipped;
    return max_operands == OPERANDS_ARE_COMMAND || call->argc <= max_operands ||
           fail_usage(error, "\"%.40s\" is one argument too many: see %s --help", call->argv[max_operands],
                      g_get_prgname());
}

static void print_usage(FILE *stream)
{
    fputs("Usage: plbctl COMMAND [OPTION...]\n\nCommands:\n", stream);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        fprintf(stream, "  %-13s %s\n", commands[i].name, commands[i].summary);
    fputs("\nplbctl COMMAND --help shows a command's options and an example.\n", stream);
}

static bool dispatch(Call *call, GError **error)
{
    const char *names[G_N_ELEMENTS(commands) + 1] = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        names[i] = commands[i].name;
        if (!g_str_equal(call->argv[0], names[i]))
            continue;
        g_autofree char *program = g_strconcat("plbctl ", names[i], NULL);
        g_autofree char *example = g_strconcat("Example:\n  ", commands[i].example, "\n", NULL);
        g_autoptr(GOptionContext) context = call->context = g_option_context_new(commands[i].operands);
        g_set_prgname(program);
        g_option_context_set_summary(context, commands[i].summary);
        g_option_context_set_description(context, example);
        return commands[i].run(call, error) &&
               ((fflush(stdout) == 0 && !ferror(stdout)) || fail_errno(error, "cannot write to standard output"));
    }
    return fail_usage(error, "there is no command \"%.40s\": did you mean %s? See plbctl --help", call->argv[0],
                      text_nearest(call->argv[0], names));
}

int main(int argc, char **argv)
{
    options_set_locale();
    if (argc < 2) {
        print_usage(stderr);
        return PLB_ERROR_USAGE;
    }
    if (g_strv_contains((const char *const[]){"--help", "-h", "help", NULL}, argv[1])) {
        print_usage(stdout);
        return 0;
    }
    if (g_str_equal(argv[1], "--version")) {
        puts("plbctl " PLBD_VERSION);
        return 0;
    }
    Call call = {.argc = argc - 1, .argv = argv + 1};
    g_autoptr(GError) error = NULL;
    return dispatch(&call, &error) ? call.exit_status : error_report(error);
}
