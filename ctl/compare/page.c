/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/page.h"

#include <math.h>

#include "ctl/compare/advice.h"
#include "ctl/compare/plots.h"
#include "ctl/compare/report.h"
#include "ctl/html.h"
#include "ctl/summary.h"

#define MAX_TRIAL_ROWS 20

static void add_lack(GString *page, const Series *series)
{
    g_autofree char *text = g_strconcat("Not measured: ", series_lack(series), NULL);
    html_add_element(page, "p", text);
}

static void add_plots(GString *page, const Comparison *comparison)
{
    html_add_element(page, "p", "Each dot is a reading. The line is their mean, and the band its 95% interval.");
    g_string_append(page, "<div class=\"pair\">");
    g_autoptr(GPtrArray) deciding = comparison_list_deciding(comparison);
    for (guint i = 0; i < deciding->len; i++) {
        const Series *series = deciding->pdata[i];
        g_autofree char *title =
            g_strdup_printf("%s: %s is better", series->name, series->goal == GOAL_LOWER ? "lower" : "higher");
        g_string_append(page, "<div>");
        html_add_element(page, "h2", title);
        if (isnan(series_estimate(series, comparison->schedule.pairs).off))
            add_lack(page, series);
        else
            plot_readings(page, series, &comparison->schedule);
        g_string_append(page, "</div>");
    }
    g_string_append(page, "<div><h2>Migrations by cause</h2>");
    if (comparison->has_meter)
        plot_causes(page, comparison);
    else
        add_lack(page, &comparison->figures[FIGURE_CROSSINGS]);
    g_string_append(page, "</div></div>\n<h2>Each thread's CPU and leases, in the first pair</h2>");
    if (comparison->has_meter)
        plot_timelines(page, comparison->timelines);
    else
        add_lack(page, &comparison->figures[FIGURE_CROSSINGS]);
}

static void add_trial_row(GString *page, const json_object *trial)
{
    g_autofree char *gain = summary_format_gain(trial);
    g_autofree char *result = summary_format_result(trial);
    g_string_append(page, "<tr>");
    for (const char *const *key = (const char *const[]){"pair", "service", "size", "plan", "home", "signal", NULL};
         *key; key++)
        html_add_element(page, "td", json_get_text(trial, *key));
    html_add_element(page, "td", gain);
    html_add_element(page, "td", result);
}

static void add_trials(GString *page, const json_object *trials)
{
    g_string_append(page, "\n<h2>Trials</h2>");
    if (json_length(trials) == 0) {
        html_add_element(page, "p", "plbd ran none.");
        return;
    }
    g_string_append(page, "<table><tr><th>Pair<th>Service<th>Threads<th>Plan<th>Home<th>Signal<th>Gain<th>Result");
    size_t shown = MIN(json_length(trials), MAX_TRIAL_ROWS);
    for (size_t row = 0; row < shown; row++)
        add_trial_row(page, json_at(trials, row));
    g_string_append(page, "</table>");
    if (shown < json_length(trials))
        g_string_append_printf(page, "<p>These are the first %zu of %zu.</p>", shown, json_length(trials));
}

static void add_verdict(GString *page, const char *label, Outcome outcome, const char *reason)
{
    g_autoptr(GString) lines = g_string_new(reason);
    g_string_replace(lines, "; ", "\n", 0);
    g_string_append_printf(page, "<h2>%s: %s</h2>", label, outcome_names[outcome]);
    html_add_element(page, "p", lines->str);
}

GString *page_render(const Comparison *comparison)
{
    g_auto(Judgement) judgement = judgement_make(comparison);
    g_auto(Advice) advice = advice_make(comparison, &judgement);
    g_autoptr(GString) table = report_table(comparison);
    GString *page = html_begin("plbctl compare");
    g_string_append_printf(page, "<h1>Recommendation: %s</h1>", advice_names[advice.kind]);
    html_add_element(page, "p", advice.text->str);
    if (advice.settings)
        html_add_element(page, "pre", advice.settings);
    html_add_origin(page);
    add_verdict(page, "Verdict", judgement.outcome, judgement.reason);
    if (judgement.static_reason)
        add_verdict(page, "Over static", judgement.static_outcome, judgement.static_reason);
    html_add_element(page, "pre", table->str);
    add_plots(page, comparison);
    add_trials(page, comparison->activity.trials);
    return page;
}
