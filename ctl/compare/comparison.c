/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/comparison.h"

#include <math.h>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"

const char *const arm_names[ARM_COUNT] = {"off", "on"};

static void series_init(Series *series, const char *name, Goal goal, bool counts)
{
    *series = (Series){text_safe(name), goal, counts};
    for (int pair = 0; pair < MAX_PAIRS; pair++)
        series->readings[ARM_OFF][pair] = series->readings[ARM_ON][pair] = NAN;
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
        comparison->first[other] = (Arm)((pair + parity) % ARM_COUNT);
    }
    Series *figures = comparison->figures;
    series_init(&figures[FIGURE_MIGRATIONS], "Migrations", GOAL_UNSET, true);
    series_init(&figures[FIGURE_CROSSINGS], "  across caches", GOAL_UNSET, true);
    series_init(&figures[FIGURE_SECONDS], "Time (s)", GOAL_LOWER, false);
    series_init(&figures[FIGURE_IPC], "IPC", GOAL_UNSET, false);
    series_init(&figures[FIGURE_WAIT], "Run-queue wait (s)", GOAL_UNSET, false);
    series_init(&figures[FIGURE_PROGRESS], "Progress a second", GOAL_HIGHER, false);
    if (comparison_is_live(comparison))
        figures[FIGURE_SECONDS].lack = g_strdup("windows have a fixed length");
    comparison->metrics = g_ptr_array_new_with_free_func(series_free);
    comparison->partner_names = g_string_new(NULL);
    comparison->partner_options = g_string_new(NULL);
    activity_init(&comparison->activity);
    return comparison;
}

void comparison_free(Comparison *comparison)
{
    for (int figure = 0; figure < FIGURE_COUNT; figure++)
        series_clear(&comparison->figures[figure]);
    for (int arm = 0; arm < ARM_COUNT; arm++)
        g_clear_pointer(&comparison->timelines[arm], timeline_free);
    g_ptr_array_unref(comparison->metrics);
    g_string_free(comparison->partner_names, TRUE);
    g_string_free(comparison->partner_options, TRUE);
    activity_clear(&comparison->activity);
    g_free(comparison);
}

Series *comparison_add_metric(Comparison *comparison, const char *name, Goal goal)
{
    Series *series = g_new(Series, 1);
    series_init(series, name, goal ?: metric_goal_by_name(name), false);
    g_ptr_array_add(comparison->metrics, series);
    return series;
}

static bool read_by_patterns(Comparison *comparison, unsigned pair, Arm arm, const char *output, GError **error)
{
    for (guint i = 0; i < comparison->subject.patterns->len; i++) {
        MetricPattern *pattern = comparison->subject.patterns->pdata[i];
        double value = NAN;
        if (!metric_pattern_find(pattern, output, &value, error))
            return false;
        if (i == comparison->metrics->len)
            comparison_add_metric(comparison, pattern->name, metric_pattern_goal(pattern))->unit =
                *pattern->unit ? pattern->unit : NULL;
        ((Series *)comparison->metrics->pdata[i])->readings[arm][pair] = value;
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
    ARRAY_FOREACH (NamedFigure, figure, printed) {
        Goal goal = comparison->metrics->len == 0 ? comparison->subject.printed_goal : GOAL_UNSET;
        Series *series = find_metric(comparison, figure->name) ?: comparison_add_metric(comparison, figure->name, goal);
        series->readings[arm][pair] = figure->value;
    }
    Series *main_metric = comparison->metrics->pdata[0];
    main_metric->goal = main_metric->goal ?: GOAL_HIGHER;
    return !isnan(main_metric->readings[arm][pair]) ||
           fail(error, "the metric command printed %s, and now does not: print it every time", main_metric->name);
}

void comparison_derive_progress(Comparison *comparison)
{
    Work off = {0};
    for (unsigned pair = 0; pair < comparison->schedule.pairs; pair++)
        work_add(&off, &comparison->work[ARM_OFF][pair]);
    comparison->signal = progress_choose_signal(&off);
    for (int arm = 0; arm < ARM_COUNT; arm++)
        for (unsigned pair = 0; pair < comparison->schedule.pairs; pair++)
            comparison->figures[FIGURE_PROGRESS].readings[arm][pair] =
                progress_per_second(&comparison->work[arm][pair], comparison->signal);
}

GPtrArray *comparison_list_deciding(const Comparison *comparison)
{
    GPtrArray *deciding = g_ptr_array_new();
    for (guint i = 0; i < comparison->metrics->len; i++)
        if (((const Series *)comparison->metrics->pdata[i])->goal != GOAL_UNSET)
            g_ptr_array_add(deciding, comparison->metrics->pdata[i]);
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
        for (unsigned turn = 0; turn < ARM_COUNT; turn++) {
            Arm arm = (Arm)((comparison->first[pair] + turn) % ARM_COUNT);
            log_info("pair %u of %u: %s", pair + 1, comparison->schedule.pairs, arm_names[arm]);
            if (!step(comparison, pair, arm, context, error))
                return false;
        }
    }
    return true;
}
