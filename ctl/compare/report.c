/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/report.h"

#include <math.h>
#include <stdio.h>

#include "ctl/compare/advice.h"

#define LABEL_WIDTH 12

static const char *const figure_keys[FIGURE_COUNT] = {
    [FIGURE_MIGRATIONS] = "migrations", [FIGURE_CROSSINGS] = "cross_cache_migrations",
    [FIGURE_SECONDS] = "seconds",       [FIGURE_IPC] = "ipc",
    [FIGURE_WAIT] = "wait_seconds",     [FIGURE_PROGRESS] = "progress",
};

static const char *goal_name(const Series *series)
{
    return series->goal == GOAL_LOWER ? "lower" : series->goal == GOAL_HIGHER ? "higher" : NULL;
}

static bool uses_progress(const Comparison *comparison)
{
    return comparison_is_live(comparison) && comparison->metrics->len == 0;
}

static json_object *describe_series(json_object *object, const Series *series, unsigned pairs)
{
    Estimate result = series_estimate(series, pairs);
    json_set_number(object, "off", result.off);
    json_set_number(object, "on", result.on);
    json_set_number(object, "ratio", result.ratio);
    json_object *interval = json_set_array(object, "interval");
    json_object_array_add(interval, json_new_number(result.low));
    json_object_array_add(interval, json_new_number(result.high));
    if (isnan(result.off))
        json_set_text(object, "not_measured", series_lack(series));
    json_object *readings = json_set_object(object, "readings");
    for (int arm = 0; arm < ARM_COUNT; arm++) {
        json_object *values = json_set_array(readings, arm_names[arm]);
        for (unsigned pair = 0; pair < pairs; pair++)
            json_object_array_add(values, json_new_number(series->readings[arm][pair]));
    }
    return object;
}

static void describe_figures(json_object *report, const Comparison *comparison)
{
    unsigned pairs = comparison->schedule.pairs;
    for (Figure figure = 0; figure < FIGURE_COUNT; figure++)
        if (figure != FIGURE_PROGRESS || uses_progress(comparison))
            describe_series(json_set_object(report, figure_keys[figure]), &comparison->figures[figure], pairs);
    if (uses_progress(comparison))
        json_set_text(json_get(report, "progress"), "signal", comparison->signal);
    json_object *metrics = json_set_array(report, "metrics");
    for (guint i = 0; i < comparison->metrics->len; i++) {
        const Series *series = comparison->metrics->pdata[i];
        json_object *metric = describe_series(json_append_object(metrics), series, pairs);
        json_set_text(metric, "name", series->name);
        json_set_text(metric, "unit", series->unit);
        json_set_text(metric, "goal", goal_name(series));
        if (i == 0)
            json_object_object_add(report, "metric", json_object_get(metric));
    }
    json_object *causes = comparison->has_meter ? json_set_object(report, "migrations_by_cause") : NULL;
    for (int cause = 0; causes && cause < CAUSE_COUNT; cause++) {
        json_object *means = json_set_object(causes, migration_cause_names[cause]);
        for (int arm = 0; arm < ARM_COUNT; arm++)
            json_set_number(means, arm_names[arm], comparison->by_cause[arm][cause] / pairs);
    }
}

static void describe_activity(json_object *report, const Activity *activity)
{
    json_set_int(report, "leases_taken", activity->leases_taken);
    json_set_number(report, "held_share", activity_held_share(activity));
    json_object *trials = json_set_object(report, "trials");
    json_set_int(trials, "run", activity->trials_kept + activity->trials_rejected);
    json_set_int(trials, "kept", activity->trials_kept);
    json_set_int(trials, "rejected", activity->trials_rejected);
    json_object *reasons = json_set_object(report, "reasons");
    for (Reason reason = 0; reason < REASON_COUNT; reason++)
        if (activity->shares[reason] > 0)
            json_set_number(reasons, reason_names[reason], activity_share(activity, reason));
}

json_object *report_describe(const Comparison *comparison)
{
    json_object *report = json_object_new_object();
    describe_figures(report, comparison);
    describe_activity(report, &comparison->activity);
    json_set_int(report, "runs", comparison->schedule.pairs);
    if (comparison_is_live(comparison))
        json_set_number(report, "window_seconds", usec_to_seconds(comparison->schedule.window_usec));
    json_object *first = json_set_array(report, "first");
    for (unsigned pair = 0; pair < comparison->schedule.pairs; pair++)
        json_append_text(first, arm_names[comparison->first[pair]]);

    g_auto(Judgement) judgement = judgement_make(comparison);
    g_auto(Advice) advice = advice_make(comparison, &judgement);
    json_set_text(report, "judged_by",
                  comparison->metrics->len > 0 ? "metrics"
                  : uses_progress(comparison)  ? "progress"
                                               : "seconds");
    json_set_text(report, "verdict", outcome_names[judgement.outcome]);
    json_set_text(report, "reason", judgement.reason);
    json_set_number(report, "runs_needed", judgement.pairs_needed > 0 ? (double)judgement.pairs_needed : NAN);
    json_object *recommendation = json_set_object(report, "recommendation");
    json_set_text(recommendation, "action", advice_names[advice.kind]);
    json_object_object_add(recommendation, "text", json_object_new_string(advice.text->str));
    json_object_object_add(recommendation, "settings",
                           advice.settings ? json_object_new_string(advice.settings) : NULL);
    return report;
}

static void append_series(GString *table, const Series *series, unsigned pairs, bool with_goal)
{
    Estimate result = series_estimate(series, pairs);
    g_autofree char *label = series->unit ? g_strdup_printf("%s (%s)", series->name, series->unit) : NULL;
    g_string_append_printf(table, "%-20s", label ?: series->name);
    if (isnan(result.off)) {
        g_string_append_printf(table, "not measured: %s\n", series_lack(series));
        return;
    }
    int decimals = result.off >= 10000 ? 0 : series->counts || result.off >= 100 ? 1 : 3;
    g_string_append_printf(table, "%12.*f %12.*f", decimals, result.off, decimals, result.on);
    if (isfinite(result.ratio))
        g_string_append_printf(table, " %+8.1f%%", 100 * (result.ratio - 1));
    if (isfinite(result.low))
        g_string_append_printf(table, "  %+.1f%% to %+.1f%%", 100 * (result.low - 1), 100 * (result.high - 1));
    if (with_goal && series->goal != GOAL_UNSET)
        g_string_append_printf(table, "  (%s is better)", goal_name(series));
    else if (with_goal)
        g_string_append(table, "  (not judged)");
    g_string_append_c(table, '\n');
}

G_GNUC_PRINTF(3, 4) static void append_entry(GString *table, const char *label, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_string_append_printf(table, "%-*s ", LABEL_WIDTH, label);
    g_string_append_vprintf(table, format, arguments);
    g_string_append_c(table, '\n');
    va_end(arguments);
}

static void append_activity(GString *table, const Activity *activity)
{
    append_entry(table, "Leases:", "%" G_GINT64_FORMAT " taken%s, holding %.0f%% of the CPU time",
                 activity->leases_taken, activity->leases_taken > 0 && !activity_held_any(activity) ? " on paper" : "",
                 100 * activity_held_share(activity));
    g_autofree char *findings = activity_format_findings(activity);
    if (activity->trials_kept + activity->trials_rejected > 0)
        append_entry(table, "Trials:", "%" G_GINT64_FORMAT " kept, %" G_GINT64_FORMAT " rejected (%s)",
                     activity->trials_kept, activity->trials_rejected, findings);
    g_autoptr(GArray) reasons = activity_main_reasons(activity);
    for (guint i = 0; activity_held_any(activity) && i < reasons->len; i++) {
        Reason reason = g_array_index(reasons, Reason, i);
        append_entry(table, i ? "" : "CPU time:", "%.0f%% %s (%s)", 100 * activity_share(activity, reason),
                     reason_names[reason], reason_meanings[reason]);
    }
}

GString *report_table(const Comparison *comparison)
{
    unsigned pairs = comparison->schedule.pairs;
    bool is_live = comparison_is_live(comparison);
    GString *table = g_string_new(NULL);
    g_string_append_printf(table, "%-20s%12s %12s %9s  %s\n", is_live ? "Mean of a window" : "Mean of a run", "off",
                           "on", "change", "95% interval");
    for (guint i = 0; i < comparison->metrics->len; i++)
        append_series(table, comparison->metrics->pdata[i], pairs, true);
    if (uses_progress(comparison))
        append_series(table, &comparison->figures[FIGURE_PROGRESS], pairs, false);
    for (Figure figure = 0; figure < FIGURE_PROGRESS; figure++)
        if (figure != FIGURE_SECONDS || !is_live)
            append_series(table, &comparison->figures[figure], pairs, false);
    g_string_append_c(table, '\n');
    if (is_live)
        append_entry(table, "Pairs:", "%u, in windows of %g s", pairs,
                     usec_to_seconds(comparison->schedule.window_usec));
    else
        append_entry(table, "Pairs:", "%u", pairs);
    if (comparison->signal)
        append_entry(table, "Judged by:", "plbd's own progress signal, as no metric was given: %s",
                     progress_describe(comparison->signal));
    append_activity(table, &comparison->activity);
    return table;
}

void report_print(const Comparison *comparison)
{
    g_autoptr(GString) text = report_table(comparison);
    g_auto(Judgement) judgement = judgement_make(comparison);
    g_auto(Advice) advice = advice_make(comparison, &judgement);
    append_entry(text, "Verdict:", "%s (%s)", outcome_names[judgement.outcome], judgement.reason);
    g_string_append_printf(text, "\nRecommendation: %s\n%s\n", advice_names[advice.kind], advice.text->str);
    printf("%s%s%s", text->str, advice.settings ? "\n" : "", advice.settings ?: "");
}
