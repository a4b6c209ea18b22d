/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/gains/page.h"

#include <math.h>

#include "ctl/gains/text.h"
#include "ctl/html.h"

#define WIDTH 560
#define LEFT 50
#define SPAN 490
#define TOP 8
#define HEIGHT 110
/* Of the scale, on either side of no change. */
#define LEAST_REACH 1.25
#define MOST_REACH 10
#define DAY_SECONDS (24 * 3600)

static void add_time_axis(GString *page, const json_object *report)
{
    static const char *const anchors[] = {"start", "middle", "end"};
    double seconds = json_get_number(report, "seconds");
    for (int i = 0; i < 3; i++) {
        g_autoptr(GDateTime) time = g_date_time_new_from_unix_local(
            json_get_int(report, "since_usec") / G_USEC_PER_SEC + llround(seconds * i / 2));
        g_autofree char *label = time ? g_date_time_format(time, seconds < DAY_SECONDS ? "%T" : "%m-%d %R") : NULL;
        svg_add_text(page, LEFT + SPAN * i / 2.0, TOP + HEIGHT + 16, anchors[i], 11, label ?: "");
    }
}

static void add_level(GString *page, double y, const char *label)
{
    svg_add_box(page, LEFT, y, SPAN, 0.5, COLOUR_AXIS);
    svg_add_text(page, LEFT - 6, y + 4, "end", 11, label);
}

static void plot_held(GString *page, const json_object *slices)
{
    double width = (double)SPAN / (double)json_length(slices);
    for (size_t i = 0; i < json_length(slices); i++) {
        const json_object *slice = json_at(slices, i);
        double height = HEIGHT * fmin(json_get_number(slice, "held_seconds") / json_get_number(slice, "seconds"), 1);
        svg_add_box(page, LEFT + width * (double)i + 1, TOP + HEIGHT - height, width - 2, height, COLOUR_PLBD);
    }
    add_level(page, TOP, "100%");
    add_level(page, TOP + HEIGHT, "0%");
}

/* The scale is logarithmic, so that half and double are equally far from no change. */
static double place(double ratio, double reach)
{
    return TOP + HEIGHT / 2.0 * (1 - log(CLAMP(ratio, 1 / reach, reach)) / log(reach));
}

static void plot_ratios(GString *page, const json_object *slices, const GainRow *row)
{
    double reach = LEAST_REACH;
    JSON_FOREACH (slice, slices) {
        double ratio = json_get(slice, row->key) ? json_get_number(json_get(slice, row->key), "ratio") : 1;
        reach = CLAMP(LEAST_REACH * MAX(ratio, 1 / ratio), reach, MOST_REACH);
    }
    double width = (double)SPAN / (double)json_length(slices);
    for (size_t i = 0; i < json_length(slices); i++) {
        const json_object *figure = json_get(json_at(slices, i), row->key);
        const json_object *interval = json_get(figure, "interval");
        double x = LEFT + width * (double)i + 1;
        double top = place(json_object_get_double(json_at(interval, 1)), reach);
        if (json_at(interval, 0))
            svg_add_box(page, x, top, width - 2, place(json_object_get_double(json_at(interval, 0)), reach) - top,
                        COLOUR_INTERVAL);
        if (figure)
            svg_add_box(page, x, place(json_get_number(figure, "ratio"), reach) - 1.5, width - 2, 3,
                        gains_find_direction(row, figure) < 0 ? COLOUR_LOSS : COLOUR_PLBD);
    }
    for (int power = -1; power <= 1; power++) {
        g_autofree char *label = g_strdup_printf("x%.2g", pow(reach, power));
        add_level(page, place(pow(reach, power), reach), label);
    }
}

/* `row` is NULL for the time held. */
static void add_plot(GString *page, const json_object *report, const json_object *slices, const GainRow *row)
{
    g_autofree char *title =
        row ? g_strdup_printf("%s: %s is better", row->label, row->is_higher_better ? "higher" : "lower")
            : g_strdup("Share of the time held");
    g_string_append(page, "<div>");
    html_add_element(page, "h3", title);
    svg_begin(page, WIDTH, TOP + HEIGHT + 22, title);
    if (row)
        plot_ratios(page, slices, row);
    else
        plot_held(page, slices);
    add_time_axis(page, report);
    g_string_append(page, "</svg></div>");
}

static void add_service(GString *page, const json_object *report, const json_object *service)
{
    g_autoptr(GString) table = gains_format_service(service);
    const json_object *slices = json_get(service, "slices");
    html_add_element(page, "h2", json_get_text(service, "name"));
    html_add_element(page, "pre", table->str);
    if (json_get_number(service, "held_seconds") <= 0)
        return;
    g_string_append(page, "<div class=\"pair\">");
    add_plot(page, report, slices, NULL);
    for (const GainRow *row = gain_rows; row->key; row++)
        if (!row->is_time || json_get_bool(service, "timed"))
            add_plot(page, report, slices, row);
    g_string_append(page, "</div>\n");
}

GString *gains_render_page(const json_object *report)
{
    int losing = 0;
    JSON_FOREACH (service, json_get(report, "services"))
        losing += json_get_bool(service, "loses");
    g_autofree char *saving = gains_format_saving(json_get_number(report, "cpu_hours_saved"));
    g_autofree char *headline =
        losing ? g_strdup_printf("%s, and a loss for %d of the services", saving, losing) : NULL;
    g_autoptr(GString) summary = gains_format_summary(report);
    GString *page = html_begin("plbctl gains");
    html_add_element(page, "h1", headline ?: saving);
    html_add_origin(page);
    html_add_element(page, "pre", summary->str);
    html_add_element(
        page, "p",
        "Each figure is held over free, for the time that the service was held. In a plot, a line is such a "
        "ratio, and is red for a loss. The band is its 95% interval; a line without one is not yet known. "
        "Requests' times are those in the server, so a client gains the microseconds, and not the ratio.");
    JSON_FOREACH (service, json_get(report, "services"))
        add_service(page, report, service);
    return page;
}
