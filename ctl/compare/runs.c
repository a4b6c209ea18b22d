/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/runs.h"

#include "base/cleanup.h"
#include "base/error.h"
#include "base/words.h"
#include "ctl/client.h"
#include "ctl/compare/claim.h"
#include "ctl/compare/drop_in.h"
#include "ctl/compare/instruments.h"
#include "ctl/compare/judgement.h"
#include "ctl/private_daemon.h"
#include "daemon/lease/runtime.h"
#include "daemon/settings/options.h"

#define SUMMARY_FILE "summary"

typedef struct {
    Instruments *instruments;
    char **commands[ARM_COUNT];
    Comparison *comparison;
    const Claim *roots;
    Arm arm;                      /* that is running */
    int beats;                    /* since it began; at the first, the command has not started yet */
    const char *pinner_directory; /* of a plbd that has pinned the roots for this run; or NULL */
} Runs;

/* A whole plbctl run is measured, so that the daemon's start, work and stop all count against it. */
static char **balanced_command(const Instruments *instruments, const char *self, const Subject *subject)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    g_autofree char *summary = instruments_path(instruments, SUMMARY_FILE);
    words_add(words, self, "run", "--json", "--history", "--output", summary);
    options_add_settings_words(subject->origin, words);
    if (!scope_is_system(&subject->scope))
        scope_add_words(&subject->scope, words);
    g_strv_builder_add(words, "--");
    words_add_all(words, (const char **)subject->command);
    return g_strv_builder_end(words);
}

static char **pinned_command(const Subject *subject)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    words_add(words, "taskset", "-c", subject->static_cpus);
    words_add_all(words, (const char **)subject->command);
    return g_strv_builder_end(words);
}

static bool attend(void *context, GError **error)
{
    Runs *runs = context;
    /* The first word of the command can be a wrapper, such as env. */
    if (runs->arm == ARM_OFF && runs->beats++ > 0)
        drop_in_note_programs(runs->comparison->programs, runs->instruments->jobs.latest, false);
    const char *cpus = runs->comparison->subject.static_cpus;
    g_autoptr(json_object) status = runs->pinner_directory ? client_suspend(runs->pinner_directory, cpus, error) : NULL;
    return (status || !runs->pinner_directory) && claim_renew(runs->roots, error);
}

static bool take_summary(const Runs *runs, Comparison *comparison, unsigned pair, GError **error)
{
    g_autoptr(GString) text = instruments_take_file(runs->instruments, SUMMARY_FILE, NULL);
    g_autoptr(json_object) summary = text ? json_parse_object(text->str, text->len, NULL) : NULL;
    if (!json_get(summary, "leases"))
        return fail(error, "plbd did not start, or died, in pair %u, so there is no result", pair + 1);
    activity_add_counts(&comparison->activity, summary, NULL);
    activity_add_reading(&comparison->activity, pair, summary, json_get(summary, "history"));
    comparison->own_seconds[ARM_ON][pair] = json_get_number(summary, "seconds");
    if (pair == 0 && comparison->timelines[ARM_ON])
        timeline_add_leases(comparison->timelines[ARM_ON], json_get(json_get(summary, "history"), "actions"));
    return true;
}

static bool measure(Runs *runs, unsigned pair, int *exit_status, GError **error)
{
    runs->beats = 0;
    return instruments_measure(runs->instruments, runs->comparison, pair, runs->arm, runs->commands[runs->arm],
                               exit_status, error);
}

static bool measure_pinned(Runs *runs, unsigned pair, int *exit_status, GError **error)
{
    const Subject *subject = &runs->comparison->subject;
    auto_close int lock = -1;
    g_autofree char *directory = runtime_make_private(&lock, error);
    if (!directory)
        return false;
    PrivateDaemon pinner = {.report = -1};
    runs->pinner_directory = directory;
    bool has_run = private_daemon_start(&pinner, &(DaemonPlan){subject->scope, subject->origin, directory}, error) &&
                   attend(runs, error) && measure(runs, pair, exit_status, error);
    runs->pinner_directory = NULL;
    private_daemon_stop(&pinner, directory);
    runtime_remove_private(directory);
    return has_run;
}

static bool run_once(Comparison *comparison, unsigned pair, Arm arm, void *context, GError **error)
{
    Runs *runs = context;
    runs->arm = arm;
    bool pins_roots = arm == ARM_STATIC && !scope_is_system(&comparison->subject.scope);
    int exit_status = 0;
    if (!(pins_roots ? measure_pinned : measure)(runs, pair, &exit_status, error) ||
        (arm == ARM_ON && !take_summary(runs, comparison, pair, error)))
        return false;
    return exit_status == 0 ||
           fail(error,
                "%s failed with exit status %d in pair %u, in the arm \"%s\": only runs that succeed can be compared",
                runs->commands[ARM_OFF][0], exit_status, pair + 1, arm_names[arm]);
}

/* The test may be looked at after every pair. */
static bool add_pair_if_needed(Comparison *comparison)
{
    g_auto(Judgement) judgement = judgement_make(comparison);
    if (!comparison->schedule.is_open_ended || judgement.outcome != OUTCOME_INCONCLUSIVE ||
        judgement.pairs_needed == 0 || judgement.pairs_needed > MAX_DEFAULT_PAIRS)
        return false;
    comparison->first[comparison->schedule.pairs++] = g_random_boolean() ? ARM_ON : ARM_OFF;
    return true;
}

bool runs_compare(Comparison *comparison, GError **error)
{
    const Subject *subject = &comparison->subject;
    g_autoptr(Topology) topology = comparison_review_settings(comparison, error);
    g_autofree char *self = topology ? g_file_read_link("/proc/self/exe", error) : NULL;
    Scope measured = subject->scope;
    g_auto(Claim) roots = {0};
    if (!self || !scope_add_pid(&measured, getpid(), error) ||
        !claim_file(&roots, subject->service_directory, &subject->scope, &comparison->service_runs, error))
        return false;
    /* A claim that cannot be filed matters only if a service is there to heed it. */
    g_autoptr(GError) cause = NULL;
    g_autofree char *claim = runtime_claim(subject->service_directory ?: runtime_default_directory(), &cause);
    if (cause && comparison->service_runs)
        return fail(error, "%s; it would balance the \"off\" runs too, so use sudo, or stop it", cause->message);

    g_autoptr(json_object) domains = topology_to_json(topology);
    g_auto(Instruments) instruments = {0};
    bool compared = instruments_open(&instruments, comparison, &measured, domains, error);
    g_auto(GStrv) balanced = compared ? balanced_command(&instruments, self, subject) : NULL;
    g_auto(GStrv) pinned = subject->static_cpus ? pinned_command(subject) : NULL;
    Runs runs = {&instruments, {subject->command, balanced, pinned}, comparison, &roots};
    instruments.jobs = (Jobs){.heartbeat = attend, .context = &runs};
    do
        compared = compared && comparison_run(comparison, run_once, &runs, error);
    while (compared && add_pair_if_needed(comparison));
    if (claim)
        unlink(claim);
    return compared;
}
