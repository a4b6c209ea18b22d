/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/runs.h"

#include "base/error.h"
#include "ctl/client.h"
#include "daemon/lease/runtime.h"

#define SUMMARY_FILE "summary"

typedef struct {
    char **commands[ARM_COUNT];
} Runs;

/* A whole plbctl run goes under perf, so that the daemon's start, work and stop all count against it. */
static char **balanced_command(const Trial *trial, const char *self, char **command, const SettingsOrigin *origin)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    g_autofree char *summary = trial_path(trial, SUMMARY_FILE);
    g_strv_builder_add_many(words, self, "run", "--json", "--output", summary, NULL);
    if (origin->file)
        g_strv_builder_add_many(words, "--config", origin->file, NULL);
    for (char **override = origin->overrides; override && *override; override++)
        g_strv_builder_add_many(words, "--set", *override, NULL);
    g_strv_builder_add(words, "--");
    g_strv_builder_addv(words, (const char **)command);
    return g_strv_builder_end(words);
}

static bool run_once(Trial *trial, unsigned pair, Arm arm, void *context, GError **error)
{
    const Runs *runs = context;
    int exit_status = 0;
    if (!trial_measure(trial, pair, arm, NULL, runs->commands[arm], &exit_status, error))
        return false;
    if (arm == ARM_ON) {
        g_autoptr(GString) text = trial_take_file(trial, SUMMARY_FILE, NULL);
        g_autoptr(json_object) summary = text ? json_parse_object(text->str, text->len, NULL) : NULL;
        if (!json_get(summary, "leases"))
            return fail(error, "plbd did not start, or died, in pair %u, so there is no result", pair + 1);
        trial->leases_taken += json_get_int(json_get(summary, "leases"), "taken");
    }
    return exit_status == 0 ||
           fail(error, "%s failed with exit status %d in pair %u, with plbd %s: only runs that succeed can be compared",
                runs->commands[ARM_OFF][0], exit_status, pair + 1, arm_names[arm]);
}

/* A claim that cannot be filed matters only if a service is there to heed it. */
static bool claim_from_service(const char *directory, char **claim, GError **error)
{
    g_autoptr(GError) cause = NULL;
    *claim = runtime_claim(directory, &cause);
    g_autoptr(json_object) status = cause ? client_ask(directory, "status", NULL) : NULL;
    return !status || fail(error, "%s; it would balance the \"off\" runs too, so use sudo, or stop it", cause->message);
}

bool runs_compare(Trial *trial, char **command, const SettingsOrigin *origin, const char *directory, GError **error)
{
    g_autoptr(Settings) settings = settings_load(origin, error);
    g_autoptr(Topology) topology = settings ? topology_load(NULL, &settings->topology, error) : NULL;
    g_autofree char *self = topology ? g_file_read_link("/proc/self/exe", error) : NULL;
    g_autofree char *claim = NULL;
    if (!self || !claim_from_service(directory ?: runtime_default_directory(), &claim, error))
        return false;

    g_autoptr(json_object) domains = topology_to_json(topology);
    bool compared = trial_prepare(trial, &(Scope){.kind = SCOPE_PID, .pid = getpid()}, NULL, domains, error);
    g_auto(GStrv) balanced = compared ? balanced_command(trial, self, command, origin) : NULL;
    compared = compared && trial_run(trial, run_once, &(Runs){{command, balanced}}, error);
    if (claim)
        unlink(claim);
    return compared;
}
