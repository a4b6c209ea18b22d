/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/error.h"
#include "base/log.h"
#include "daemon/lease/runtime.h"
#include "daemon/service/service.h"
#include "daemon/settings/options.h"

#define OUR_NICE (-20)
/* The shortest that the kernel grants. */
#define OUR_SLICE_NS 100000

/* The first version of struct sched_attr, which only the newest C libraries declare. */
typedef struct {
    uint32_t size;
    uint32_t policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime_ns;
    uint64_t deadline_ns;
    uint64_t period_ns;
} SchedulingAttributes;

/* We run for microseconds, but a held thread waits for as long as we do. Where it is not allowed, we do without. */
static void ask_for_prompt_turns(void)
{
    if (getpriority(PRIO_PROCESS, 0) == 0)
        setpriority(PRIO_PROCESS, 0, OUR_NICE);
    /* From 6.12, a thread that wakes need not wait out the running one's slice if its own is shorter. */
    SchedulingAttributes attributes = {.size = sizeof attributes,
                                       .policy = SCHED_OTHER,
                                       .nice = getpriority(PRIO_PROCESS, 0),
                                       .runtime_ns = OUR_SLICE_NS};
    if (sched_getscheduler(0) == SCHED_OTHER)
        syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static bool run(int argc, char **argv, GError **error)
{
    g_auto(ScopeOptions) scope = {0};
    g_auto(SettingsOrigin) origin = {0};
    g_autofree char *directory = NULL;
    g_autofree char *state_directory = NULL;
    g_autofree char *trace = NULL;
    g_autofree char *decisions = NULL;
    gboolean version = FALSE;
    gboolean verbose = FALSE;
    ServiceOptions options = {.origin = &origin, .report_descriptor = -1};
    const GOptionEntry entries[] = {
        {"record", 0, 0, G_OPTION_ARG_FILENAME, &trace, "Only observe, and write a trace", "TRACE"},
        {"decisions", 0, 0, G_OPTION_ARG_FILENAME, &decisions, "With --record, write the load balancer's decisions too",
         "FILE"},
        {"state-dir", 0, 0, G_OPTION_ARG_FILENAME, &state_directory,
         "Keep what is learned here, and a pause and loaded models (the run-time directory)", "DIR"},
        {"observe-after-crashes", 0, 0, G_OPTION_ARG_INT, &options.crash_limit,
         "Only observe after this many crashes in ten minutes", "N"},
        {"watch-config", 0, 0, G_OPTION_ARG_NONE, &options.watches_settings, "Reload when the settings files change",
         NULL},
        {"public-totals", 0, 0, G_OPTION_ARG_NONE, &options.has_public_totals,
         "Show every user the totals of each unit and container", NULL},
        {"verbose", 'v', 0, G_OPTION_ARG_NONE, &verbose, "Log every hold and release", NULL},
        {"version", 0, 0, G_OPTION_ARG_NONE, &version, "Print the version", NULL},
        /* Between plbctl and the plbd beside it. */
        {"report-fd", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_INT, &options.report_descriptor, NULL, NULL},
        {0},
    };
    g_autoptr(GOptionContext) context = g_option_context_new("(--system | --pid PID | --cgroup PATH)");
    g_option_context_set_summary(context,
                                 "Keeps busy threads beside their caches and beside the threads they talk to.");
    g_option_context_set_description(context, "Example:\n  plbd --pid 4711 --set balancer.mode=observe\n");
    options_add_scope(context, &scope);
    options_add_settings(context, &origin);
    options_add_runtime_dir(context, &directory);
    g_option_context_add_main_entries(context, entries, NULL);
    if (!g_option_context_parse(context, &argc, &argv, error))
        return false;
    if (version)
        return puts("plbd " PLBD_VERSION) >= 0;
    if (argc > 1)
        return fail_usage(error, "\"%.40s\" is not an option: to balance one command, use plbctl run", argv[1]);
    if (options.crash_limit < 0)
        return fail_usage(error, "--observe-after-crashes needs a count, or 0 for never");
    if (decisions && !trace)
        return fail_usage(error, "--decisions goes only with --record");
    if (state_directory && !g_file_test(state_directory, G_FILE_TEST_IS_DIR))
        return fail_usage(error, "--state-dir %s is not a directory: make it first", state_directory);
    if (!scope_options_are_given(&scope))
        return fail_usage(error, "give a scope: --system, --pid PID or --cgroup PATH");
    if (!scope_options_resolve(&scope, &options.scope, error))
        return false;

    log_set_threshold(verbose ? LOG_DEBUG : options.report_descriptor >= 0 ? LOG_WARNING : LOG_INFO);
    options.runtime_directory = directory ?: runtime_default_directory();
    /* plbctl is told this path, and has another working directory. */
    g_autofree char *state_path = g_canonicalize_filename(state_directory ?: options.runtime_directory, NULL);
    options.state_directory = state_path;
    options.keeps_learned = state_directory != NULL;
    options.trace_path = trace;
    options.decisions_path = decisions;
    origin.only_observe = trace != NULL;
    ask_for_prompt_turns();
    return service_run(&options, error);
}

int main(int argc, char **argv)
{
    options_set_locale();
    g_autoptr(GError) error = NULL;
    return run(argc, argv, &error) ? 0 : error_report(error);
}
