/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/page.h"

#include <math.h>

#include "ctl/compare/advice.h"
#include "ctl/compare/plots.h"
#include "ctl/compare/report.h"
#include "ctl/summary.h"

#define MAX_TRIAL_ROWS 20

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\"><meta charset=\"utf-8\"><title>plbctl compare</title>"
    "<meta name=\"viewport\" content=\"width=device-width\"><style>"
    "body{font:15px system-ui,sans-serif;color:#222;background:#fff;max-width:76em;margin:1.5em auto;padding:0 1em}"
    "h1{font-size:1.5em}h2{font-size:1.15em}pre{overflow-x:auto}svg{width:100%}p{white-space:pre-line}"
    "table{border-collapse:collapse}td,th{padding:.15em 1.2em .15em 0;text-align:left}th{border-bottom:1px solid #999}"
    ".pair{display:grid;grid-template-columns:repeat(auto-fit,minmax(26em,1fr));gap:0 2em}</style>\n";

/* Its lines stay lines. */
static void add_element(GString *page, const char *tag, const char *text)
{
    g_autofree char *trimmed = g_strchomp(g_strdup(text));
    g_auto(GStrv) lines = g_strsplit(trimmed, "\n", 0);
    g_string_append_printf(page, "<%s>", tag);
    for (char **line = lines; *line; line++) {
        g_string_append(page, line == lines ? "" : "\n");
        html_append_text(page, *line);
    }
    g_string_append_printf(page, "</%s>", tag);
}

static void add_lack(GString *page, const Series *series)
{
    g_autofree char *text = g_strconcat("Not measured: ", series_lack(series), NULL);
    add_element(page, "p", text);
}

static void add_plots(GString *page, const Comparison *comparison)
{
    g_string_append(page, "<div class=\"pair\">");
    g_autoptr(GPtrArray) deciding = comparison_list_deciding(comparison);
    for (guint i = 0; i < deciding->len; i++) {
        const Series *series = deciding->pdata[i];
        g_autofree char *title = g_strconcat(series->name, ": readings, mean and interval", NULL);
        g_string_append(page, "<div>");
        add_element(page, "h2", title);
        if (isnan(series_estimate(series, comparison->schedule.pairs).off))
            add_lack(page, series);
        else
            plot_readings(page, series, comparison->schedule.pairs);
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

/* Groups that share the CPUs are tried together, and get one result. */
static bool share_a_result(const json_object *first, const json_object *second)
{
    for (const char *const *key = (const char *const[]){"pair", "gain", "finding", NULL}; *key; key++)
        if (!json_object_equal(json_get(first, *key), json_get(second, *key)))
            return false;
    return true;
}

/* Returns the index of the next row's first trial. */
static size_t add_trial_row(GString *page, const json_object *trials, size_t start)
{
    const json_object *trial = json_at(trials, start);
    size_t end = start;
    int64_t threads = 0;
    bool has_one_home = true;
    for (const json_object *other; (other = json_at(trials, end)) && share_a_result(trial, other); end++) {
        threads += json_get_int(other, "size");
        has_one_home &= json_object_equal(json_get(trial, "home"), json_get(other, "home"));
    }
    g_string_append_printf(page, "<tr><td>%s</td><td>", json_get_text(trial, "pair"));
    html_append_text(page, json_get_text(trial, "name"));
    if (end - start > 1)
        g_string_append_printf(page, " and %zu more", end - start - 1);
    g_string_append_printf(page, "</td><td>%" G_GINT64_FORMAT "</td>", threads);
    g_autofree char *gain = summary_format_gain(trial);
    g_autofree char *result =
        g_strconcat(json_get_bool(trial, "kept") ? "kept: " : "rejected: ", json_get_text(trial, "finding"), NULL);
    add_element(page, "td", has_one_home ? json_get_text(trial, "home") : "several");
    add_element(page, "td", json_get_text(trial, "signal"));
    add_element(page, "td", gain);
    add_element(page, "td", result);
    return end;
}

static void add_trials(GString *page, const json_object *trials)
{
    g_string_append(page, "\n<h2>Trials</h2>");
    if (json_length(trials) == 0) {
        add_element(page, "p", "plbd ran none.");
        return;
    }
    g_string_append(page, "<table><tr><th>Pair<th>Group<th>Threads<th>Home<th>Signal<th>Gain<th>Result");
    size_t shown = 0;
    for (int row = 0; row < MAX_TRIAL_ROWS && shown < json_length(trials); row++)
        shown = add_trial_row(page, trials, shown);
    g_string_append(page, "</table>");
    if (shown < json_length(trials))
        g_string_append_printf(page, "<p>These are the first %zu of %zu.</p>", shown, json_length(trials));
}

GString *page_render(const Comparison *comparison, const char *subject)
{
    g_auto(Judgement) judgement = judgement_make(comparison);
    g_auto(Advice) advice = advice_make(comparison, &judgement);
    g_autoptr(GString) table = report_table(comparison);
    GString *page = g_string_new(head);
    g_string_append_printf(page, "<h1>Verdict: %s</h1><p>", outcome_names[judgement.outcome]);
    add_element(page, "code", subject);
    g_string_append(page, ": ");
    html_append_text(page, judgement.reason);
    g_string_append(page, ".</p>\n");
    add_element(page, "pre", table->str);
    add_plots(page, comparison);
    g_string_append_printf(page, "\n<h2>Recommendation: %s</h2>", advice_names[advice.kind]);
    add_element(page, "p", advice.text->str);
    if (advice.settings)
        add_element(page, "pre", advice.settings);
    add_trials(page, comparison->activity.trials);
    return g_string_append(page, "\n</html>\n");
}
