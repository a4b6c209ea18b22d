/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/gains/report.h"

#include <math.h>

#include "base/cleanup.h"

#define HOUR_SECONDS 3600
#define HEADLINE_SECONDS (24 * HOUR_SECONDS)
#define MAX_SLICES 24
/* About three control pairs, which are the fewest that give an interval. */
#define SHORTEST_SLICE_SECONDS 30

static void set_interval(json_object *object, double low, double high)
{
    json_object *interval = json_set_array(object, "interval");
    json_object_array_add(interval, json_new_number(low));
    json_object_array_add(interval, json_new_number(high));
}

/* A slice's ratio is drawn even without an interval. */
static void describe_figures(json_object *object, const Period *period, bool needs_interval)
{
    json_set_number(object, "held_seconds", period->held_seconds);
    for (GainFigure figure = 0; figure < GAIN_FIGURES; figure++) {
        GainEstimate estimate = period_estimate(period, figure);
        if (!isfinite(needs_interval ? estimate.low : estimate.ratio)) {
            json_set_text(object, gain_figure_names[figure], NULL);
            continue;
        }
        json_object *entry = json_set_object(object, gain_figure_names[figure]);
        json_set_number(entry, "ratio", estimate.ratio);
        set_interval(entry, estimate.low, estimate.high);
        if (figure != GAIN_PROGRESS && figure != GAIN_CPU) {
            json_set_number(entry, "held", estimate.held);
            json_set_number(entry, "free", estimate.free);
        }
    }
}

/* Where the held arm has this ratio of the CPU time for its progress. Only the time that has samples counts. */
static double find_hours_saved(const Period *period, double ratio)
{
    return period->figures[GAIN_CPU].over * (1 / ratio - 1) / HOUR_SECONDS;
}

/* 0 while it is not known. */
static double find_known_hours_saved(const Period *period)
{
    GainEstimate cpu = period_estimate(period, GAIN_CPU);
    return cpu.low > 0 ? find_hours_saved(period, cpu.ratio) : 0;
}

static bool shows_loss(const Period *period)
{
    bool loses = period_estimate(period, GAIN_PROGRESS).high < 1;
    for (GainFigure figure = GAIN_CPU; figure <= GAIN_P99; figure++)
        loses |= period_estimate(period, figure).low > 1;
    return loses;
}

static void describe_service(json_object *entry, const Account *account, const Period *period)
{
    json_set_text(entry, "name", account->name);
    describe_figures(entry, period, true);
    json_set_bool(entry, "loses", shows_loss(period));
    json_set_bool(entry, "timed", period->figures[GAIN_P50].weight > 0);
    GainEstimate cpu = period_estimate(period, GAIN_CPU);
    json_set_text(entry, "cpu_hours_saved", NULL);
    if (cpu.low > 0) {
        json_object *saved = json_set_object(entry, "cpu_hours_saved");
        json_set_number(saved, "value", find_hours_saved(period, cpu.ratio));
        set_interval(saved, find_hours_saved(period, cpu.high), find_hours_saved(period, cpu.low));
    }
    json_object *trials = json_set_object(entry, "trials");
    json_set_number(trials, "seconds", period->trials.seconds);
    json_set_number(trials, "lost_seconds", period->trials.seconds - period->trials.stock_seconds);
    json_set_number(trials, "cpu_seconds", period->trials.cpu_seconds - period->trials.stock_cpu_seconds);
}

static void describe_slices(json_object *array, const Ledger *ledger, const Account *account, double from, double now)
{
    int count = (int)CLAMP((now - from) / SHORTEST_SLICE_SECONDS, 1, MAX_SLICES);
    for (int i = 0; i < count; i++) {
        double began = from + (now - from) * i / count;
        double ended = from + (now - from) * (i + 1) / count;
        Period slice = ledger_sum(ledger, account, began, i + 1 < count ? ended : INFINITY, now);
        json_object *entry = json_append_object(array);
        json_set_number(entry, "seconds", ended - began);
        describe_figures(entry, &slice, false);
    }
}

/* Losses first, and then those held longest. */
static int compare_services(const void *left, const void *right)
{
    const json_object *first = *(json_object *const *)left;
    const json_object *second = *(json_object *const *)right;
    double longer = json_get_number(second, "held_seconds") - json_get_number(first, "held_seconds");
    return json_get_bool(second, "loses") - json_get_bool(first, "loses") ?: (longer > 0) - (longer < 0);
}

json_object *gains_describe(const Ledger *ledger, double seconds, bool has_slices, double now)
{
    double from = now - MIN(seconds, GAINS_KEEP_SECONDS);
    Period own = periods_sum(ledger->own_periods, from, INFINITY);
    double first = CLAMP(own.began, from, now);
    json_object *report = json_object_new_object();
    json_object *services = json_set_array(report, "services");
    double hours_saved = 0;
    double trial_cpu_seconds = 0;
    POINTERS_FOREACH (const Account, account, ledger->accounts) {
        Period period = ledger_sum(ledger, account, from, INFINITY, now);
        if (period.held_seconds + period.trials.seconds <= 0)
            continue;
        json_object *entry = json_append_object(services);
        describe_service(entry, account, &period);
        if (has_slices)
            describe_slices(json_set_array(entry, "slices"), ledger, account, first, now);
        hours_saved += find_known_hours_saved(&period);
        trial_cpu_seconds += period.trials.cpu_seconds - period.trials.stock_cpu_seconds;
    }
    json_object_array_sort(services, compare_services);
    json_set_int(report, "since_usec", llround(first * 1e6));
    json_set_number(report, "seconds", now - first);
    json_set_number(report, "cpu_hours_saved", hours_saved);
    json_set_number(report, "trial_cpu_seconds", trial_cpu_seconds);
    json_set_number(report, "own_cpu_seconds", own.own_cpu_seconds);
    return report;
}

void gains_describe_headline(json_object *object, const Ledger *ledger, double now)
{
    int held = 0;
    int losing = 0;
    double hours_saved = 0;
    POINTERS_FOREACH (const Account, account, ledger->accounts) {
        Period period = ledger_sum(ledger, account, now - HEADLINE_SECONDS, INFINITY, now);
        held += period.held_seconds > 0;
        losing += shows_loss(&period);
        hours_saved += find_known_hours_saved(&period);
    }
    json_set_int(object, "held_services", held);
    json_set_int(object, "losing_services", losing);
    json_set_number(object, "cpu_hours_saved", hours_saved);
}

/* In full, as a rate is taken from the small difference of two large counts. */
static void set_count(json_object *object, const char *key, double value)
{
    json_object_object_add(object, key, json_object_new_double(value));
}

static void describe_arm(json_object *entry, const ArmTotals *totals)
{
    set_count(entry, "seconds", totals->seconds);
    set_count(entry, "progress", totals->progress);
    set_count(entry, "cpu_seconds", totals->cpu_seconds);
    set_count(entry, "migrations", totals->migrations);
    if (totals->requests <= 0)
        return;
    json_object *times = json_set_object(entry, "times");
    set_count(times, "count", totals->requests);
    set_count(times, "sum", totals->request_seconds);
    json_object *buckets = json_set_object(times, "buckets");
    for (int i = 0; i < TIME_BOUNDS; i++) {
        char bound[G_ASCII_DTOSTR_BUF_SIZE];
        set_count(buckets, g_ascii_formatd(bound, sizeof bound, "%.7g", ldexp(LEAST_BOUND_SECONDS, i)),
                  MIN(totals->within[i], totals->requests));
    }
    set_count(buckets, "+Inf", totals->requests);
}

void gains_list_totals(json_object *services, json_object *arms, const Ledger *ledger)
{
    POINTERS_FOREACH (const Account, account, ledger->accounts) {
        const ServiceTotals *totals = &account->totals;
        if (totals->held_seconds + totals->trials.seconds <= 0)
            continue;
        json_object *entry = json_append_object(services);
        json_set_text(entry, "service", account->name);
        set_count(entry, "held_seconds", totals->held_seconds);
        set_count(entry, "cpu_seconds", totals->cpu_seconds);
        set_count(entry, "stock_cpu_seconds", totals->stock_cpu_seconds);
        set_count(entry, "trial_seconds", totals->trials.seconds);
        set_count(entry, "trial_stock_seconds", totals->trials.stock_seconds);
        set_count(entry, "trial_cpu_seconds", totals->trials.cpu_seconds);
        set_count(entry, "trial_stock_cpu_seconds", totals->trials.stock_cpu_seconds);
        for (Side side = 0; side < SIDE_COUNT; side++) {
            json_object *arm = json_append_object(arms);
            json_set_text(arm, "service", account->name);
            json_set_text(arm, "arm", side == SIDE_HELD ? "held" : "free");
            describe_arm(arm, &totals->arms[side]);
        }
    }
}
