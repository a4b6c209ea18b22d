/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/plots.h"

#include <math.h>

#include "ctl/compare/statistics.h"
#include "ctl/html.h"

#define WIDTH 560
#define LEFT 120
#define SPAN 380
#define WIDE_WIDTH 1150
#define WIDE_LEFT 170
#define LANE_SPAN 460
#define LANE_GAP 40
#define MAX_LANES 40
#define LANES_HEIGHT 480
#define MAX_LANE_HEIGHT 24
#define MAX_LEGEND_CPUS 16
#define AXIS_STEPS 5

typedef struct {
    double left, span; /* on the page */
    double low, high, step;
} Axis;

static const char *const arm_colours[ARM_COUNT] = {COLOUR_STOCK, COLOUR_PLBD, COLOUR_STATIC};

/* 1, 2 or 5 times a power of ten. */
static double round_step(double range)
{
    double power = pow(10, floor(log10(range / AXIS_STEPS)));
    double ratio = range / AXIS_STEPS / power;
    return power * (ratio > 5 ? 10 : ratio > 2 ? 5 : ratio > 1 ? 2 : 1);
}

static double axis_place(const Axis *axis, double value)
{
    return axis->left + axis->span * (CLAMP(value, axis->low, axis->high) - axis->low) / (axis->high - axis->low);
}

static void add_axis(GString *page, const Axis *axis, int y, const char *unit)
{
    svg_add_box(page, axis->left, y, axis->span, 1, COLOUR_AXIS);
    double scale = axis->high >= 1e10 ? 1e9 : axis->high >= 1e7 ? 1e6 : axis->high >= 1e4 ? 1e3 : 1;
    const char *prefix = scale == 1e9 ? "G" : scale == 1e6 ? "M" : scale == 1e3 ? "k" : "";
    for (int tick = 0; axis->low + tick * axis->step <= axis->high + axis->step / 100; tick++) {
        double value = axis->low + tick * axis->step;
        g_autofree char *label = g_strdup_printf("%g%s%s", value / scale, value > 0 ? prefix : "", unit);
        svg_add_box(page, axis_place(axis, value), y, 1, 4, COLOUR_AXIS);
        svg_add_text(page, axis_place(axis, value), y + 16, "middle", 11, label);
    }
}

void plot_causes(GString *page, const Comparison *comparison)
{
    g_autoptr(GString) bars = g_string_new(NULL);
    int arms = comparison->schedule.arms;
    double most = 0;
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        for (int arm = 0; arm < arms; arm++)
            most = MAX(most, comparison->by_cause[arm][cause]);
    int y = 0;
    for (int cause = 0; cause < CAUSE_COUNT; cause++) {
        if (comparison->by_cause[ARM_OFF][cause] + comparison->by_cause[ARM_ON][cause] == 0)
            continue;
        svg_add_text(bars, LEFT - 8, y + 17, "end", 12, migration_cause_names[cause]);
        for (int arm = 0; arm < arms; arm++) {
            double length = SPAN * comparison->by_cause[arm][cause] / most;
            double mean = comparison->by_cause[arm][cause] / comparison->schedule.pairs;
            g_autofree char *label = g_strdup_printf("%.*f %s", mean < 10, mean, arm_names[arm]);
            svg_add_box(bars, LEFT, y + arm * 13, length, 12, arm_colours[arm]);
            svg_add_text(bars, LEFT + 4 + length, y + arm * 13 + 10, "start", 11, label);
        }
        y += 6 + 13 * arms;
    }
    if (y == 0) {
        g_string_append(page, "<p>There were none.</p>");
        return;
    }
    svg_begin(page, WIDTH, y, "Migrations by cause");
    g_string_append_printf(page, "%s</svg>", bars->str);
}

/* No reading is negative, though an interval may reach below zero. */
static Axis fit_axis(const Series *series, const Schedule *schedule, const Mean means[ARM_COUNT])
{
    double low = INFINITY;
    double high = 0;
    for (int arm = 0; arm < schedule->arms; arm++) {
        low = fmin(low, means[arm].value - means[arm].margin);
        high = fmax(high, means[arm].value + means[arm].margin);
        for (unsigned pair = 0; pair < schedule->pairs; pair++) {
            low = fmin(low, series->readings[arm][pair]);
            high = fmax(high, series->readings[arm][pair]);
        }
    }
    low = MAX(low, 0);
    high = high > 0 ? MAX(high, low * 1.001) : 1;
    double step = round_step(high - low);
    return (Axis){LEFT, SPAN, floor(low / step) * step, ceil(high / step) * step, step};
}

void plot_readings(GString *page, const Series *series, const Schedule *schedule)
{
    unsigned pairs = schedule->pairs;
    int bottom = 8 + 42 * schedule->arms;
    Mean means[ARM_COUNT];
    for (int arm = 0; arm < schedule->arms; arm++)
        means[arm] = estimate_mean(series->readings[arm], pairs);
    Axis axis = fit_axis(series, schedule, means);
    svg_begin(page, WIDTH, bottom + 22, "Readings, with their mean and its interval");
    for (int arm = 0; arm < schedule->arms; arm++) {
        int y = 22 + 42 * arm;
        svg_add_text(page, LEFT - 12, y + 4, "end", 12, arm_names[arm]);
        if (isfinite(means[arm].margin)) {
            double start = axis_place(&axis, means[arm].value - means[arm].margin);
            svg_add_box(page, start, y - 10, axis_place(&axis, means[arm].value + means[arm].margin) - start, 20,
                        COLOUR_INTERVAL);
        }
        for (unsigned pair = 0; pair < pairs; pair++)
            if (!isnan(series->readings[arm][pair]))
                g_string_append_printf(page, "<circle cx=\"%.1f\" cy=\"%d\" r=\"4\" fill=\"%s\"/>",
                                       axis_place(&axis, series->readings[arm][pair]), y, arm_colours[arm]);
        svg_add_box(page, axis_place(&axis, means[arm].value) - 1, y - 14, 2, 28, "#222");
    }
    add_axis(page, &axis, bottom, "");
    g_string_append(page, "</svg>");
}

/* Neither blue, grey nor red, which have other meanings. The first few can be told apart with any colour vision. */
static char *cpu_colour(int cpu)
{
    static const char *const first[] = {"#e69f00", "#009e73", "#cc79a7", "#f0e442"};
    return cpu < (int)G_N_ELEMENTS(first)
               ? g_strdup(first[cpu])
               : g_strdup_printf("hsl(%d,60%%,%d%%)", 40 + cpu * 47 % 120, 30 + cpu % 4 * 15);
}

static void add_lane(GString *page, const Timeline *timeline, const Lane *lane, const Axis *axis, int y, int height,
                     CpuSet *seen)
{
    int cpus[LANE_SPAN];
    guint steps = (guint)(axis_place(axis, usec_to_seconds(timeline->ended_usec - timeline->began_usec)) - axis->left);
    int lease_height = height / 4;
    int cpu_height = height - lease_height - 3;
    timeline_sample(timeline, lane, cpus, steps);
    for (guint start = 0, end = 0; start < steps; start = end) {
        while (end < steps && cpus[end] == cpus[start])
            end++;
        if (cpus[start] < 0)
            continue;
        g_autofree char *colour = cpu_colour(cpus[start]);
        svg_add_box(page, axis->left + start, y, end - start, cpu_height, colour);
        cpuset_add(seen, cpus[start]);
    }
    ARRAY_FOREACH (LeaseSpan, lease, timeline->leases) {
        double start = axis_place(axis, usec_to_seconds(lease->from_usec - timeline->began_usec));
        double end =
            axis_place(axis, usec_to_seconds(MIN(lease->until_usec, lane->last.time_usec) - timeline->began_usec));
        if (lease->tid == lane->last.tid && end > start)
            svg_add_box(page, start, y + cpu_height, MAX(end - start, 0.5), lease_height, COLOUR_PLBD);
    }
}

static void add_legend(GString *page, const CpuSet *seen)
{
    int listed = 0;
    CPUSET_FOREACH (cpu, seen) {
        g_autofree char *colour = cpu_colour(cpu);
        if (listed++ < MAX_LEGEND_CPUS)
            g_string_append_printf(page, "<span style=\"color:%s\">&#9632;</span> CPU %d &nbsp; ", colour, cpu);
    }
    if (listed > MAX_LEGEND_CPUS)
        g_string_append_printf(page, "and %d more &nbsp; ", listed - MAX_LEGEND_CPUS);
    g_string_append(page, "<span style=\"color:" COLOUR_PLBD "\">&#9644;</span> held by plbd");
}

void plot_timelines(GString *page, Timeline *const timelines[PAIRED_ARMS])
{
    guint total = 0;
    g_autoptr(GArray) rows = timelines_pair_busiest(timelines, MAX_LANES, &total);
    if (rows->len == 0) {
        g_string_append(page, "<p>No thread was busy.</p>");
        return;
    }
    double seconds = 1e-3;
    for (int arm = 0; arm < PAIRED_ARMS; arm++)
        seconds = MAX(seconds, usec_to_seconds(timelines[arm]->ended_usec - timelines[arm]->began_usec));
    int top = 22;
    int height = MIN(LANES_HEIGHT / (int)rows->len, MAX_LANE_HEIGHT);
    int bottom = top + height * (int)rows->len;
    CpuSet seen = {0};
    svg_begin(page, WIDE_WIDTH, bottom + 22, "The CPU and the leases of each thread over time");
    for (Arm arm = 0; arm < PAIRED_ARMS; arm++) {
        Axis axis = {WIDE_LEFT + arm * (LANE_SPAN + LANE_GAP), LANE_SPAN, 0, seconds, round_step(seconds)};
        g_autofree char *title = g_strdup_printf(
            "plbd %s%s", arm_names[arm], timelines[arm]->incomplete ? " (too many migrations to record them all)" : "");
        svg_add_text(page, axis.left, 14, "start", 13, title);
        for (guint i = 0; i < rows->len; i++) {
            const LanePair *row = &g_array_index(rows, LanePair, i);
            int y = top + height * (int)i;
            if (arm == ARM_OFF)
                svg_add_text(page, WIDE_LEFT - 8, y + height * 0.6, "end", MIN(height - 2, 12), row->label);
            if (row->lanes[arm].last.tid != 0)
                add_lane(page, timelines[arm], &row->lanes[arm], &axis, y, height, &seen);
        }
        add_axis(page, &axis, bottom + 2, " s");
    }
    g_string_append(page, "</svg><p>");
    add_legend(page, &seen);
    if (total > rows->len)
        g_string_append_printf(page, " &nbsp; These are the busiest %u of %u threads.", rows->len, total);
    g_string_append(page, "</p>");
}
