/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/report.h"

#include <math.h>
#include <stdio.h>

#include "ctl/compare/advice.h"

#define LABEL_WIDTH 12
#define NOTABLE_WAIT_RATIO 1.2

static const char *const figure_keys[FIGURE_COUNT] = {
    [FIGURE_MIGRATIONS] = "migrations",
    [FIGURE_CROSSINGS] = "cross_cache_migrations",
    [FIGURE_SECONDS] = "seconds",
    [FIGURE_IPC] = "ipc",
    [FIGURE_WAIT] = "wait_seconds",
    [FIGURE_PROGRESS] = "progress",
    [FIGURE_REQUESTS] = "requests_per_second",
    [FIGURE_CPU] = "cpu_usec_per_request",
    [FIGURE_P50] = "p50_usec",
    [FIGURE_P99] = "p99_usec",
};

static const char *goal_name(const Series *series)
{
    return series->goal == GOAL_LOWER ? "lower" : series->goal == GOAL_HIGHER ? "higher" : NULL;
}

static bool uses_progress(const Comparison *comparison)
{
    return comparison_is_live(comparison) && comparison->metrics->len == 0;
}

static void set_range(json_object *object, const char *key, double low, double high)
{
    json_object *range = json_set_array(object, key);
    json_object_array_add(range, json_new_number(low));
    json_object_array_add(range, json_new_number(high));
}

static json_object *describe_series(json_object *object, const Series *series, const Schedule *schedule)
{
    unsigned pairs = schedule->pairs;
    Estimate result = series_estimate(series, pairs);
    json_set_number(object, "off", result.off);
    json_set_number(object, "on", result.on);
    json_set_number(object, "ratio", result.ratio);
    set_range(object, "interval", result.low, result.high);
    if (series->may_skip)
        json_set_int(object, "dropped_pairs", (int64_t)(pairs - result.pairs));
    if (schedule->arms > PAIRED_ARMS) {
        Estimate pinned = series_compare(series, pairs, ARM_OFF, ARM_STATIC);
        json_object *entry = json_set_object(object, "static");
        json_set_number(entry, "value", pinned.on);
        json_set_number(entry, "ratio", pinned.ratio);
        set_range(entry, "interval", pinned.low, pinned.high);
    }
    if (isnan(result.off))
        json_set_text(object, "not_measured", series_lack(series));
    json_object *readings = json_set_object(object, "readings");
    for (int arm = 0; arm < schedule->arms; arm++) {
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
        if (figure < FIGURE_PROGRESS ||
            (figure == FIGURE_PROGRESS ? uses_progress(comparison) : comparison->is_judged_by_requests))
            describe_series(json_set_object(report, figure_keys[figure]), &comparison->figures[figure],
                            &comparison->schedule);
    if (uses_progress(comparison))
        json_set_text(json_get(report, "progress"), "signal", comparison->signal);
    json_object *metrics = json_set_array(report, "metrics");
    for (guint i = 0; i < comparison->metrics->len; i++) {
        const Series *series = comparison->metrics->pdata[i];
        json_object *metric = describe_series(json_append_object(metrics), series, &comparison->schedule);
        json_set_text(metric, "name", series->name);
        json_set_text(metric, "unit", series->unit);
        json_set_text(metric, "goal", goal_name(series));
        if (i == 0)
            json_object_object_add(report, "metric", json_object_get(metric));
    }
    json_object *causes = comparison->has_meter ? json_set_object(report, "migrations_by_cause") : NULL;
    for (int cause = 0; causes && cause < CAUSE_COUNT; cause++) {
        json_object *means = json_set_object(causes, migration_cause_names[cause]);
        for (int arm = 0; arm < comparison->schedule.arms; arm++)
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

typedef struct {
    double least, most;
} Range;

/* Of the "off" arm's runs or windows: the CPUs that were busy, or the requests a second. */
static Range find_load(const Comparison *comparison, bool in_requests)
{
    Range range = {NAN, NAN};
    for (unsigned pair = 0; pair < comparison->schedule.pairs; pair++) {
        const Work *work = &comparison->work[ARM_OFF][pair];
        double load = in_requests ? comparison->figures[FIGURE_REQUESTS].readings[ARM_OFF][pair]
                                  : work->run_seconds / work->seconds;
        range = (Range){fmin(range.least, load), fmax(range.most, load)};
    }
    return range;
}

static void describe_load(json_object *load, const Comparison *comparison)
{
    Range cpus = find_load(comparison, false);
    Range requests = comparison->is_judged_by_requests ? find_load(comparison, true) : (Range){NAN, NAN};
    set_range(load, "cpus", cpus.least, cpus.most);
    set_range(load, "requests_per_second", requests.least, requests.most);
}

json_object *report_describe(const Comparison *comparison)
{
    json_object *report = json_object_new_object();
    describe_figures(report, comparison);
    describe_activity(report, &comparison->activity);
    describe_load(json_set_object(report, "load"), comparison);
    json_set_text(report, "server", comparison->is_judged_by_requests ? comparison->server : NULL);
    json_set_text(report, "failures", comparison->failures);
    json_set_int(report, "runs", comparison->schedule.pairs);
    if (comparison_is_live(comparison))
        json_set_number(report, "window_seconds", usec_to_seconds(comparison->schedule.window_usec));
    json_object *first = json_set_array(report, "first");
    for (unsigned pair = 0; pair < comparison->schedule.pairs; pair++)
        json_append_text(first, arm_names[comparison->first[pair]]);

    g_auto(Judgement) judgement = judgement_make(comparison);
    g_auto(Advice) advice = advice_make(comparison, &judgement);
    json_set_text(report, "judged_by",
                  comparison->metrics->len > 0        ? "metrics"
                  : comparison->is_judged_by_requests ? "requests"
                  : uses_progress(comparison)         ? "progress"
                                                      : "seconds");
    json_set_text(report, "verdict", outcome_names[judgement.outcome]);
    json_set_text(report, "reason", judgement.reason);
    json_set_number(report, "runs_needed", judgement.pairs_needed > 0 ? (double)judgement.pairs_needed : NAN);
    if (comparison->subject.static_cpus) {
        json_object *pinned = json_set_object(report, "static");
        json_set_text(pinned, "cpus", comparison->subject.static_cpus);
        json_set_text(pinned, "verdict", outcome_names[judgement.static_outcome]);
        json_set_text(pinned, "reason", judgement.static_reason);
    }
    json_object *recommendation = json_set_object(report, "recommendation");
    json_set_text(recommendation, "action", advice_names[advice.kind]);
    json_object_object_add(recommendation, "text", json_object_new_string(advice.text->str));
    json_object_object_add(recommendation, "settings",
                           advice.settings ? json_object_new_string(advice.settings) : NULL);
    return report;
}

static void append_series(GString *table, const Series *series, unsigned pairs, Arm arm, bool with_goal)
{
    Estimate result = series_compare(series, pairs, ARM_OFF, arm);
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
    if (result.pairs < pairs)
        g_string_append_printf(table, "  (%zu of the pairs dropped, for want of a figure)", pairs - result.pairs);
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

static void append_figures(GString *table, const Comparison *comparison, Arm arm)
{
    unsigned pairs = comparison->schedule.pairs;
    bool is_live = comparison_is_live(comparison);
    g_string_append_printf(table, "%-20s%12s %12s %9s  %s\n", is_live ? "Mean of a window" : "Mean of a run", "off",
                           arm_names[arm], "change", "95% interval");
    for (guint i = 0; i < comparison->metrics->len; i++)
        append_series(table, comparison->metrics->pdata[i], pairs, arm, true);
    for (Figure figure = FIGURE_REQUESTS; comparison->is_judged_by_requests && figure < FIGURE_COUNT; figure++)
        append_series(table, &comparison->figures[figure], pairs, arm, false);
    if (uses_progress(comparison) && !comparison->is_judged_by_requests)
        append_series(table, &comparison->figures[FIGURE_PROGRESS], pairs, arm, false);
    for (Figure figure = 0; figure < FIGURE_PROGRESS; figure++)
        if (figure != FIGURE_SECONDS || !is_live)
            append_series(table, &comparison->figures[figure], pairs, arm, false);
    g_string_append_c(table, '\n');
}

static void append_load(GString *table, const Comparison *comparison)
{
    Range cpus = find_load(comparison, false);
    Range requests = find_load(comparison, true);
    g_autofree char *rates = comparison->is_judged_by_requests
                                 ? g_strdup_printf(" and %.0f to %.0f requests a second", requests.least, requests.most)
                                 : NULL;
    if (!isnan(cpus.least))
        append_entry(table, "Load:", "%.2f to %.2f CPUs%s, with plbd off. Nothing is known of other loads.", cpus.least,
                     cpus.most, rates ?: "");
}

GString *report_table(const Comparison *comparison)
{
    unsigned pairs = comparison->schedule.pairs;
    GString *table = g_string_new(NULL);
    for (Arm arm = ARM_ON; (int)arm < comparison->schedule.arms; arm++)
        append_figures(table, comparison, arm);
    if (comparison_is_live(comparison))
        append_entry(table, "Pairs:", "%u, in windows of %g s", pairs,
                     usec_to_seconds(comparison->schedule.window_usec));
    else
        append_entry(table, "Pairs:", "%u", pairs);
    append_load(table, comparison);
    if (comparison->is_judged_by_requests)
        append_entry(table,
                     "Judged by:", "the requests that %s answers. Their times leave out the network and the client.",
                     comparison->server);
    else if (comparison->signal)
        append_entry(table, "Judged by:", "plbd's own progress signal, as no metric was given: %s",
                     progress_describe(comparison->signal));
    append_activity(table, &comparison->activity);
    if (activity_kept_any(&comparison->activity) &&
        series_estimate(&comparison->figures[FIGURE_WAIT], pairs).ratio > NOTABLE_WAIT_RATIO)
        append_entry(table, "Wait:",
                     "threads that take turns on one CPU count as waiting while a partner runs.\n%*sThat takes the "
                     "place of sleep, so the wait decides nothing.",
                     LABEL_WIDTH + 1, "");
    return table;
}

void report_print(const Comparison *comparison)
{
    g_autoptr(GString) text = report_table(comparison);
    g_auto(Judgement) judgement = judgement_make(comparison);
    g_auto(Advice) advice = advice_make(comparison, &judgement);
    append_entry(text, "Verdict:", "%s (%s)", outcome_names[judgement.outcome], judgement.reason);
    if (judgement.static_reason)
        append_entry(text, "Over static:", "%s (%s)", outcome_names[judgement.static_outcome], judgement.static_reason);
    g_string_append_printf(text, "\nRecommendation: %s\n%s\n", advice_names[advice.kind], advice.text->str);
    printf("%s%s%s", text->str, advice.settings ? "\n" : "", advice.settings ?: "");
}
