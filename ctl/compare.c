/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "base/proc.h"
#include "base/text.h"
#include "ctl/command.h"
#include "ctl/compare/job.h"
#include "ctl/compare/live.h"
#include "ctl/compare/page.h"
#include "ctl/compare/report.h"
#include "ctl/compare/runs.h"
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
         "Which is better; by default lower for a time, else higher", "higher|lower"},
        {"runs", 0, 0, G_OPTION_ARG_FILENAME, &options->runs,
         "How many pairs to measure (" G_STRINGIFY(DEFAULT_PAIRS) ", and more where they help)", "N"},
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
    *schedule = (Schedule){.pairs = (unsigned)pairs ?: DEFAULT_PAIRS, .is_open_ended = pairs == 0};
    if (!options->duration)
        return true;
    if (!duration_parse(options->duration, &duration_usec, error)) {
        g_prefix_error(error, "--live %.40s ", options->duration);
        return false;
    }
    *schedule = schedule_plan(duration_usec, (unsigned)pairs, options->metric_command != NULL);
    unsigned windows = ARM_COUNT * schedule->pairs;
    return schedule->slot_usec >= MIN_WINDOW_USEC ||
           fail_usage(error, "--live %.40s is too short for %u windows: give at least %gs, or fewer --runs",
                      options->duration, windows, usec_to_seconds(windows * MIN_WINDOW_USEC));
}

/* Before the comparison, which may be long; and an earlier page is not touched. */
static bool check_writable(const char *path, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(path);
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        return fail(error, "cannot write %s: it is a directory", path);
    return access(access(path, F_OK) == 0 ? path : folder, W_OK) == 0 || fail_errno(error, "cannot write %s", path);
}

static char *name_subject(const Subject *subject)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_autofree char *command = subject->command ? g_strjoinv(" ", subject->command) : NULL;
    if (command)
        g_strv_builder_add(builder, command);
    for (int i = 0; i < subject->scope.cgroup_count; i++)
        g_strv_builder_add(builder, subject->scope.cgroups[i]);
    for (int i = 0; i < subject->scope.pid_count; i++) {
        ProcStat root;
        g_strv_builder_add(builder, proc_read_stat(subject->scope.pids[i], &root) ? root.name : "a process");
    }
    g_auto(GStrv) parts = g_strv_builder_end(builder);
    return parts[0] ? g_strjoinv(" + ", parts) : g_strdup("the running service's scope");
}

static bool write_page(const Comparison *comparison, const char *path, GError **error)
{
    g_autofree char *subject = name_subject(&comparison->subject);
    g_autoptr(GString) page = page_render(comparison, subject);
    g_autoptr(FILE) file = fopen(path, "we");
    return (file && fputs(page->str, file) >= 0 && fflush(file) == 0) || fail_errno(error, "cannot write %s", path);
}

bool command_compare(Call *call, GError **error)
{
    g_auto(CompareOptions) options = {.patterns = g_ptr_array_new_with_free_func((GDestroyNotify)metric_pattern_free),
                                      .goals = array_new(GivenGoal)};
    Subject subject = {0};
    Schedule schedule = {0};
    if (!parse_options(call, &options, error) || !choose_schedule(&options, &schedule, error) ||
        !choose_subject(call, &options, &subject, error) ||
        (options.page_path && !check_writable(options.page_path, error)))
        return false;
    g_autoptr(Comparison) comparison = comparison_new(&subject, schedule);
    for (int arm = 0; options.page_path && arm < ARM_COUNT; arm++)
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
    return !options.page_path || write_page(comparison, options.page_path, error);
}
