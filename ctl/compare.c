/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "base/proc.h"
#include "base/text.h"
#include "ctl/command.h"
#include "ctl/compare/job.h"
#include "ctl/compare/live.h"
#include "ctl/compare/page.h"
#include "ctl/compare/report.h"
#include "ctl/compare/runs.h"
#include "ctl/html.h"
#include "ctl/priority.h"
#include "ctl/units.h"
#include "daemon/settings/value.h"

typedef struct {
    Goal goal;
    guint patterns_before;
} GivenGoal;

typedef struct {
    SettingsOrigin origin;
    ScopeOptions roots;
    char **units;
    char *runs;
    char *duration;
    char *metric_command;
    GPtrArray *patterns; /* MetricPattern */
    GArray *goals;       /* GivenGoal */
    char *directory;
    char *page_path;
    char *static_cpus;
} CompareOptions;

static void compare_options_clear(CompareOptions *options)
{
    settings_origin_clear(&options->origin);
    scope_options_clear(&options->roots);
    g_strfreev(options->units);
    g_free(options->runs);
    g_free(options->duration);
    g_free(options->metric_command);
    g_ptr_array_unref(options->patterns);
    g_array_unref(options->goals);
    g_free(options->directory);
    g_free(options->page_path);
    g_free(options->static_cpus);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CompareOptions, compare_options_clear)

static gboolean add_pattern(const char *name, const char *text, gpointer options, GError **error)
{
    MetricPattern *pattern = metric_pattern_new(text, error);
    if (pattern)
        g_ptr_array_add(((CompareOptions *)options)->patterns, pattern);
    return pattern != NULL;
}

static gboolean add_goal(const char *name, const char *text, gpointer context, GError **error)
{
    CompareOptions *options = context;
    Goal goal = g_str_equal(text, "higher") ? GOAL_HIGHER : g_str_equal(text, "lower") ? GOAL_LOWER : GOAL_UNSET;
    g_array_append_vals(options->goals, &(GivenGoal){goal, options->patterns->len}, 1);
    return goal != GOAL_UNSET || fail_usage(error, "--metric-goal %.40s is not a goal: give higher or lower", text);
}

static bool parse_options(Call *call, CompareOptions *options, GError **error)
{
    const GOptionEntry entries[] = {
        {"live", 0, 0, G_OPTION_ARG_FILENAME, &options->duration,
         "Switch plbd off and on for what is running, for this long in all", "DURATION"},
        {"unit", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options->units, "A systemd unit", "NAME"},
        {"metric", 0, G_OPTION_FLAG_FILENAME, G_OPTION_ARG_CALLBACK, add_pattern,
         "Judge by the number that this finds in the output; may be repeated", "REGEX"},
        {"metric-command", 0, 0, G_OPTION_ARG_FILENAME, &options->metric_command,
         "With --live, run this in each window; it prints NAME=NUMBER, or what --metric finds", "CMD"},
        {"metric-goal", 0, G_OPTION_FLAG_FILENAME, G_OPTION_ARG_CALLBACK, add_goal,
         "Which is better; needed unless the figure is a time or a throughput", "higher|lower"},
        {"runs", 0, 0, G_OPTION_ARG_FILENAME, &options->runs,
         "How many pairs to measure (" G_STRINGIFY(DEFAULT_PAIRS) ", and more where they help)", "N"},
        {"static", 0, 0, G_OPTION_ARG_FILENAME, &options->static_cpus, "Add a third arm, pinned to these as by taskset",
         "CPUS"},
        {"html", 0, 0, G_OPTION_ARG_FILENAME, &options->page_path, "Write a page with plots too", "FILE"},
        {0},
    };
    g_option_context_set_main_group(call->context, g_option_group_new(NULL, NULL, NULL, options, NULL));
    options_add_roots(call->context, &options->roots, 0);
    options_add_settings(call->context, &options->origin);
    options_add_runtime_dir(call->context, &options->directory);
    if (!call_parse(call, entries, OPERANDS_ARE_COMMAND, error))
        return false;
    bool has_scope = options->units || scope_options_are_given(&options->roots);
    if ((call->argc > 0) == (options->duration != NULL))
        return fail_usage(error, "give one thing to compare: a command after --, or --live DURATION%s",
                          call->argc > 0 && options->roots.pids ? "; several pids need quotes or commas" : "");
    if (!options->duration && options->metric_command)
        return fail_usage(error,
                          "--metric-command goes only with --live: --metric finds a figure in a command's output");
    if (options->duration && options->patterns->len > 0 && !options->metric_command)
        return fail_usage(error, "with --live, --metric needs --metric-command, whose output it searches");
    if (options->duration && !has_scope && (options->origin.file || options->origin.overrides))
        return fail_usage(error, "the service has its own settings: to try others, give --pid, --unit or --cgroup");
    if (options->goals->len > 0 && !options->metric_command && options->patterns->len == 0)
        return fail_usage(error, "--metric-goal goes only with --metric or --metric-command");
    return true;
}

/* Where there are as many goals as patterns, they go in order. Else each is for the pattern before it. */
static void assign_goals(const CompareOptions *options, Subject *subject)
{
    for (guint i = 0; i < options->goals->len; i++) {
        const GivenGoal *given = &g_array_index(options->goals, GivenGoal, i);
        guint index = options->goals->len == options->patterns->len ? i : MAX(given->patterns_before, 1) - 1;
        if (options->patterns->len > 0)
            ((MetricPattern *)options->patterns->pdata[index])->goal = given->goal;
        subject->printed_goal = given->goal;
    }
}

static bool choose_subject(const Call *call, const CompareOptions *options, Subject *subject, GError **error)
{
    *subject = (Subject){
        .command = call->argc > 0 ? call->argv : NULL,
        .origin = &options->origin,
        .service_directory = options->directory,
        .metric_command = options->metric_command,
        .patterns = options->patterns,
    };
    assign_goals(options, subject);
    for (char **unit = options->units; unit && *unit; unit++)
        if (!units_add_to_scope(&subject->scope, *unit, error))
            return false;
    return scope_options_resolve(&options->roots, &subject->scope, error);
}

static bool choose_schedule(const CompareOptions *options, Schedule *schedule, GError **error)
{
    uint64_t pairs = 0;
    uint64_t duration_usec = 0;
    if (options->runs && (!text_to_u64(options->runs, MAX_PAIRS, &pairs) || pairs == 0))
        return fail_usage(error, "--runs %.40s is out of range: give 1 to %d", options->runs, MAX_PAIRS);
    int arms = PAIRED_ARMS + (options->static_cpus != NULL);
    *schedule = (Schedule){.pairs = (unsigned)pairs ?: DEFAULT_PAIRS, .is_open_ended = pairs == 0, .arms = arms};
    if (!options->duration)
        return true;
    if (!duration_parse(options->duration, &duration_usec, error)) {
        g_prefix_error(error, "--live %.40s ", options->duration);
        return false;
    }
    *schedule = schedule_plan(duration_usec, (unsigned)pairs, arms, options->metric_command != NULL);
    unsigned windows = (unsigned)arms * schedule->pairs;
    return schedule->slot_usec >= MIN_WINDOW_USEC ||
           fail_usage(error, "--live %.40s is too short for %u windows: give at least %gs, or fewer --runs",
                      options->duration, windows, usec_to_seconds(windows * MIN_WINDOW_USEC));
}

/* Spelt as the kernel does, for taskset. */
static bool check_static_cpus(CompareOptions *options, const Subject *subject, GError **error)
{
    CpuSet cpus = {0};
    CpuSet online = {0};
    if (subject_is_service(subject))
        return fail_usage(error, "--static would pin the whole machine: give --pid, --unit or --cgroup");
    if (!cpuset_parse(options->static_cpus, &cpus, error)) {
        g_prefix_error(error, "--static %.40s ", options->static_cpus);
        return false;
    }
    proc_read_online_cpus(&online);
    if (!cpuset_overlaps(&cpus, &online))
        return fail_usage(error, "--static %.40s names no CPU that is online", options->static_cpus);
    g_free(options->static_cpus);
    options->static_cpus = cpuset_format(&cpus);
    return true;
}

bool command_compare(Call *call, GError **error)
{
    g_auto(CompareOptions) options = {.patterns = g_ptr_array_new_with_free_func((GDestroyNotify)metric_pattern_free),
                                      .goals = array_new(GivenGoal)};
    Subject subject = {0};
    Schedule schedule = {0};
    if (!parse_options(call, &options, error) || !choose_schedule(&options, &schedule, error) ||
        !choose_subject(call, &options, &subject, error) ||
        (options.static_cpus && !check_static_cpus(&options, &subject, error)) ||
        (options.page_path && !html_check_writable(options.page_path, error)))
        return false;
    subject.static_cpus = options.static_cpus;
    g_autoptr(Comparison) comparison = comparison_new(&subject, schedule);
    for (int arm = 0; options.page_path && arm < PAIRED_ARMS; arm++)
        comparison->timelines[arm] = timeline_new();
    priority_raise();
    jobs_begin();
    if (!(options.duration ? live_compare : runs_compare)(comparison, error))
        return false;
    g_autoptr(json_object) report = call->json ? report_describe(comparison) : NULL;
    if (report)
        puts(json_pretty(report));
    else
        report_print(comparison);
    g_autoptr(GString) page = options.page_path ? page_render(comparison) : NULL;
    return !page || html_write(page, options.page_path, error);
}
