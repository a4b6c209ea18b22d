/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/comparison.h"

#include <math.h>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "daemon/policy/progress.h"

const char *const arm_names[ARM_COUNT] = {"off", "on", "static"};

static void series_init(Series *series, const char *name, Goal goal, bool counts)
{
    *series = (Series){text_safe(name), goal, counts};
    for (int arm = 0; arm < ARM_COUNT; arm++)
        for (int pair = 0; pair < MAX_PAIRS; pair++)
            series->readings[arm][pair] = NAN;
}

static void series_clear(Series *series)
{
    g_free(series->name);
    g_free(series->lack);
}

static void series_free(gpointer series)
{
    series_clear(series);
    g_free(series);
}

Comparison *comparison_new(const Subject *subject, Schedule schedule)
{
    Comparison *comparison = g_new0(Comparison, 1);
    comparison->subject = *subject;
    comparison->schedule = schedule;
    unsigned parity = g_random_boolean();
    for (unsigned pair = 0; pair < schedule.pairs; pair++) {
        int other = g_random_int_range(0, (int)pair + 1);
        comparison->first[pair] = comparison->first[other];
        comparison->first[other] = (Arm)((pair + parity) % PAIRED_ARMS);
    }
    Series *figures = comparison->figures;
    series_init(&figures[FIGURE_MIGRATIONS], "Migrations", GOAL_UNSET, true);
    series_init(&figures[FIGURE_CROSSINGS], "  across caches", GOAL_UNSET, true);
    series_init(&figures[FIGURE_SECONDS], "Time (s)", GOAL_LOWER, false);
    series_init(&figures[FIGURE_IPC], "IPC", GOAL_UNSET, false);
    series_init(&figures[FIGURE_WAIT], "Run-queue wait (s)", GOAL_UNSET, false);
    series_init(&figures[FIGURE_PROGRESS], "Progress a second", GOAL_HIGHER, false);
    series_init(&figures[FIGURE_REQUESTS], "Requests a second", GOAL_HIGHER, false);
    series_init(&figures[FIGURE_CPU], "CPU a request (us)", GOAL_LOWER, false);
    series_init(&figures[FIGURE_P50], "p50 in server (us)", GOAL_LOWER, false);
    series_init(&figures[FIGURE_P99], "p99 in server (us)", GOAL_LOWER, false);
    figures[FIGURE_CPU].may_skip = figures[FIGURE_P50].may_skip = figures[FIGURE_P99].may_skip = true;
    if (comparison_is_live(comparison))
        figures[FIGURE_SECONDS].lack = g_strdup("windows have a fixed length");
    comparison->metrics = g_ptr_array_new_with_free_func(series_free);
    comparison->programs = g_ptr_array_new_with_free_func(g_free);
    comparison->partner_names = g_string_new(NULL);
    comparison->partner_options = g_string_new(NULL);
    activity_init(&comparison->activity);
    return comparison;
}

void comparison_free(Comparison *comparison)
{
    for (int figure = 0; figure < FIGURE_COUNT; figure++)
        series_clear(&comparison->figures[figure]);
    for (int arm = 0; arm < PAIRED_ARMS; arm++)
        g_clear_pointer(&comparison->timelines[arm], timeline_free);
    g_ptr_array_unref(comparison->metrics);
    g_ptr_array_unref(comparison->programs);
    g_free(comparison->server);
    g_free(comparison->failures);
    g_string_free(comparison->partner_names, TRUE);
    g_string_free(comparison->partner_options, TRUE);
    activity_clear(&comparison->activity);
    g_free(comparison);
}

Series *comparison_add_metric(Comparison *comparison, const char *name, Goal goal)
{
    Series *series = g_new(Series, 1);
    series_init(series, name, goal ?: metric_goal_by_name(name), false);
    series->may_skip = true;
    g_ptr_array_add(comparison->metrics, series);
    return series;
}

/* A guess would turn a gain into a loss. */
static bool check_goal(const Series *series, GError **error)
{
    return series->goal != GOAL_UNSET ||
           fail_usage(error, "nothing says whether the figure \"%.40s\" is better higher or lower: give --metric-goal",
                      series->name);
}

static bool read_by_patterns(Comparison *comparison, unsigned pair, Arm arm, const char *output, GError **error)
{
    for (guint i = 0; i < comparison->subject.patterns->len; i++) {
        MetricPattern *pattern = comparison->subject.patterns->pdata[i];
        double value = NAN;
        if (!metric_pattern_find(pattern, output, &value, error))
            return false;
        Series *series = i < comparison->metrics->len ? comparison->metrics->pdata[i]
                                                      : comparison_add_metric(comparison, pattern->name, pattern->goal);
        series->readings[arm][pair] = value;
        /* A NaN shows neither. */
        if (isnan(value))
            continue;
        series->unit = *pattern->unit ? pattern->unit : NULL;
        series->goal = pattern->goal;
        if (!check_goal(series, error))
            return false;
    }
    return true;
}

static Series *find_metric(const Comparison *comparison, const char *name)
{
    for (guint i = 0; i < comparison->metrics->len; i++)
        if (g_str_equal(((Series *)comparison->metrics->pdata[i])->name, name))
            return comparison->metrics->pdata[i];
    return NULL;
}

bool comparison_read_metrics(Comparison *comparison, unsigned pair, Arm arm, const char *output, GError **error)
{
    if (comparison->subject.patterns->len > 0)
        return read_by_patterns(comparison, pair, arm, output, error);
    g_autoptr(GArray) printed = metric_parse_lines(output, error);
    if (!printed)
        return false;
    bool has_main = false;
    ARRAY_FOREACH (NamedFigure, figure, printed) {
        Goal goal = comparison->metrics->len == 0 ? comparison->subject.printed_goal : GOAL_UNSET;
        Series *series = find_metric(comparison, figure->name) ?: comparison_add_metric(comparison, figure->name, goal);
        series->readings[arm][pair] = figure->value;
        has_main |= series == comparison->metrics->pdata[0];
    }
    const Series *main_metric = comparison->metrics->pdata[0];
    return has_main
               ? check_goal(main_metric, error)
               : fail(error, "the metric command printed %s, and now does not: print it every time", main_metric->name);
}

void comparison_derive_progress(Comparison *comparison)
{
    Work off = {0};
    for (unsigned pair = 0; pair < comparison->schedule.pairs; pair++)
        work_add(&off, &comparison->work[ARM_OFF][pair]);
    comparison->signal = progress_choose_signal(&off);
    comparison->is_judged_by_requests = window_serves(
        &(Window){off.seconds, .requests = {.timed = off.timed_requests, .untimed = off.untimed_requests}});
    Series *figures = comparison->figures;
    for (int arm = 0; arm < comparison->schedule.arms; arm++) {
        for (unsigned pair = 0; pair < comparison->schedule.pairs; pair++) {
            const Work *work = &comparison->work[arm][pair];
            double requests = work->timed_requests + work->untimed_requests;
            figures[FIGURE_PROGRESS].readings[arm][pair] = progress_per_second(work, comparison->signal);
            figures[FIGURE_REQUESTS].readings[arm][pair] = requests / work->seconds;
            figures[FIGURE_CPU].readings[arm][pair] = requests > 0 ? 1e6 * work->run_seconds / requests : NAN;
        }
    }
}

GPtrArray *comparison_list_deciding(const Comparison *comparison)
{
    GPtrArray *deciding = g_ptr_array_new();
    for (guint i = 0; i < comparison->metrics->len; i++)
        if (((const Series *)comparison->metrics->pdata[i])->goal != GOAL_UNSET)
            g_ptr_array_add(deciding, comparison->metrics->pdata[i]);
    for (Figure figure = FIGURE_REQUESTS; comparison->is_judged_by_requests && figure < FIGURE_COUNT; figure++)
        g_ptr_array_add(deciding, (gpointer)&comparison->figures[figure]);
    Figure speed = comparison_is_live(comparison) ? FIGURE_PROGRESS : FIGURE_SECONDS;
    if (deciding->len == 0)
        g_ptr_array_add(deciding, (gpointer)&comparison->figures[speed]);
    return deciding;
}

void comparison_note_mode(Comparison *comparison, const char *mode, bool some_rule_balances)
{
    if (g_str_equal(mode, mode_names[MODE_BALANCE]))
        return;
    const Subject *subject = &comparison->subject;
    bool is_service = subject_is_service(subject);
    comparison->idle_mode = some_rule_balances ? NULL : g_intern_string(mode);
    log_warning("%s in %s mode, so it will hold %s; to try it all the same, give %s--set balancer.mode=balance",
                is_service ? "the service is" : "the settings put plbd", mode,
                some_rule_balances ? "only the threads of rules with mode = balance" : "nothing",
                is_service ? "--unit NAME " : "");
}

Topology *comparison_review_settings(Comparison *comparison, GError **error)
{
    g_autoptr(Settings) settings = settings_load(comparison->subject.origin, error);
    if (!settings)
        return NULL;
    bool some_rule_balances = false;
    ARRAY_FOREACH (Rule, rule, settings->rules)
        some_rule_balances |= rule->profile.mode == MODE_BALANCE;
    comparison_note_mode(comparison, mode_names[settings->profile.mode], some_rule_balances);
    return topology_load(NULL, &settings->topology, error);
}

bool comparison_run(Comparison *comparison, ComparisonStep *step, void *context, GError **error)
{
    for (; comparison->pairs_run < comparison->schedule.pairs; comparison->pairs_run++) {
        unsigned pair = comparison->pairs_run;
        /* The static arm goes before the pair and after it by turns, so that the pair stays together. */
        bool begins_static = comparison->schedule.arms > PAIRED_ARMS && pair % 2 == 1;
        for (int turn = -begins_static; turn < comparison->schedule.arms - begins_static; turn++) {
            Arm arm = turn < 0 || turn == PAIRED_ARMS ? ARM_STATIC
                                                      : (Arm)(((int)comparison->first[pair] + turn) % PAIRED_ARMS);
            log_info("pair %u of %u: %s", pair + 1, comparison->schedule.pairs, arm_names[arm]);
            if (!step(comparison, pair, arm, context, error))
                return false;
        }
    }
    return true;
}
