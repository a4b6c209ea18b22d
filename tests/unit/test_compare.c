/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The arithmetic and the parsers of plbctl compare. */
#include <math.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "ctl/compare/judgement.h"
#include "ctl/compare/page.h"
#include "ctl/compare/perf_stat.h"
#include "ctl/compare/report.h"
#include "ctl/units.h"

/* Unlike assert_float_equal(), it fails for NAN. */
#define assert_near(value, expected) assert_true(fabs((value) - (expected)) < 1e-3)

/* Student's sleep data, moved up by 10. For ten pairs with a deviation of 1.230, the margin is 1.227 deviations. */
static void test_the_interval_is_the_confidence_sequences(void **state)
{
    const double off[] = {10.7, 8.4, 9.8, 8.8, 9.9, 13.4, 13.7, 10.8, 10.0, 12.0};
    const double on[] = {11.9, 10.8, 11.1, 10.1, 9.9, 14.4, 15.5, 11.6, 14.6, 13.4};
    Estimate estimate = estimate_paired(off, on, 10, false);
    assert_near(estimate.off, 10.75);
    assert_near(estimate.ratio, 12.33 / 10.75);
    assert_near((estimate.low - 1) * estimate.off, 0.071);
    assert_near((estimate.high - 1) * estimate.off, 3.089);
    assert_int_equal(estimate.shift, SHIFT_UP);
    assert_int_equal(estimate_paired(on, off, 10, false).shift, SHIFT_DOWN);
}

static void test_noise_is_called_a_change_less_than_one_time_in_twenty(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (size_t pairs = 3; pairs <= 48; pairs *= 4) {
        int alarms = 0;
        for (int round = 0; round < 4000; round++) {
            double arms[2][48] = {0};
            for (size_t i = 0; i < 12 * pairs; i++)
                arms[i / pairs % 2][i % pairs] += g_rand_double(random);
            alarms += estimate_paired(arms[0], arms[1], pairs, false).shift != SHIFT_NONE;
        }
        assert_in_range(alarms, 1, 200);
    }
}

static void test_zeroes_and_small_counts_prove_nothing(void **state)
{
    const double none[] = {0, 0, 0};
    Estimate estimate = estimate_paired(none, none, 3, true);
    assert_true(estimate.off == 0 && isnan(estimate.ratio) && isnan(estimate.low));
    assert_int_equal(estimate.shift, SHIFT_NONE);
    assert_int_equal(estimate_paired((double[]){1, 1, 1}, none, 3, true).shift, SHIFT_NONE);
    assert_int_equal(estimate_paired(none, (double[]){90, 99, 95}, 3, true).shift, SHIFT_UP);
    assert_true(estimate_paired((double[]){90, 99, 95}, none, 3, true).low == 0);
}

static void test_one_pair_or_a_missing_reading_gives_no_interval(void **state)
{
    Estimate single = estimate_paired((double[]){4}, (double[]){2}, 1, false);
    assert_true(single.ratio == 0.5 && isnan(single.low) && single.shift == SHIFT_UNKNOWN);
    Estimate holed = estimate_paired((double[]){4, 4}, (double[]){2, NAN}, 2, false);
    assert_true(isnan(holed.off) && isnan(holed.on) && holed.shift == SHIFT_UNKNOWN);
}

static void test_perf_counts_are_read(void **state)
{
    PerfCounts counts = perf_stat_parse("# started on Monday\n\n17;;cpu-migrations;1343384;100.00;0.000;/sec\n"
                                        "3000;;instructions;1;100.00;;\n2000;;cpu-cycles;1;100.00;;\n");
    assert_near(counts.migrations, 17);
    assert_near(counts.ipc, 1.5);
    assert_true(perf_stat_parse("0;;cpu-migrations;web.slice;1;100.00;;").migrations == 0);
}

static void test_hybrid_pmus_are_summed(void **state)
{
    assert_near(perf_stat_parse("500;;cpu_core/instructions/;1\n100;;cpu_atom/instructions/u;1\n"
                                "200;;cpu_core/cycles:u/;1\n100;;cpu_atom/cycles/;1\n")
                    .ipc,
                2);
    assert_near(perf_stat_parse("<not counted>;;cpu_atom/instructions/;0\n500;;cpu_core/instructions/;1\n"
                                "<not counted>;;cpu_atom/cycles/;0\n200;;cpu_core/cycles/;1\n")
                    .ipc,
                2.5);
}

static void test_instructions_in_user_mode_are_told_from_all(void **state)
{
    PerfCounts counts = perf_stat_parse("600;;instructions;1\n300;;cycles;1\n200;;instructions:u;1\n");
    assert_true(counts.ipc == 2 && counts.user_instructions == 200);
    counts = perf_stat_parse("200;;instructions:u;1\n100;;cycles:u;1\n200;;instructions:u;1\n");
    assert_true(counts.ipc == 2 && counts.user_instructions == 200);
}

static void test_what_perf_did_not_count_is_never_zero(void **state)
{
    const char *outputs[] = {
        "",
        "Error:\nAccess to performance monitoring is limited.\n",
        "0;;cpu-migrations:u;1\n<not supported>;;instructions:u;0\n<not supported>;;cycles:u;0\n",
        "<not counted>;;cpu-migrations;0\n0;;instructions;1\n0;;cycles;1\n",
        "1,5;;cpu-migrations;1\n5;;instructions;1\n7;",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(outputs); i++) {
        PerfCounts counts = perf_stat_parse(outputs[i]);
        assert_true(isnan(counts.migrations) && isnan(counts.ipc));
    }
}

static void assert_printed(const char *output, const char *expected)
{
    g_autoptr(GArray) figures = metric_parse_lines(output, NULL);
    g_autoptr(GString) found = g_string_new(NULL);
    for (guint i = 0; figures && i < figures->len; i++)
        g_string_append_printf(found, "%s:%.10g ", g_array_index(figures, NamedFigure, i).name,
                               g_array_index(figures, NamedFigure, i).value);
    assert_string_equal(g_strchomp(found->str), expected);
}

static void test_the_last_figure_comes_first_and_every_name_is_kept(void **state)
{
    assert_printed("12\n p99_us = 4.5e2\r\ndone\n", "p99_us:450");
    assert_printed("a=1\nb=2\na=3\nc=4\n", "c:4 b:2 a:3");
    assert_printed("ops=1200, p99_us=480\n", "p99_us:480 ops:1200");
    assert_printed("a=7\na=1,250\n5\n", "metric:5");
    assert_printed("nan\ninf\n-1\n0,1,2\n=3\nx=\n\n", "");
}

static void test_a_figure_is_read_as_its_locale_means_it(void **state)
{
    const struct {
        const char *text;
        double meant;
    } figures[] = {
        {"0,9", 0.9},           {"0,250", 0.25},        {"1250,125", 1250.125},
        {"1,5e3", 1500},        {"1,058.5", 1058.5},    {"1.058,5", 1058.5},
        {"1,250,000", 1250000}, {"12,50,000", 1250000}, {"1\u202f250,125", 1250.125},
        {"1'250.5", 1250.5},    {"1.250", 1.25},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(figures); i++) {
        g_autofree char *output = g_strdup_printf("ops=1\nops=%s\ncaf\u00e9\n", figures[i].text);
        g_autofree char *expected = g_strdup_printf("ops:%.10g", figures[i].meant);
        assert_printed(output, expected);
    }
}

static void test_no_earlier_line_stands_in_for_a_figure_with_two_readings(void **state)
{
    for (const char **output = (const char *[]){"1\n1,250\n", "ops=0\nops=1 250", NULL}; *output; output++) {
        g_autoptr(GError) error = NULL;
        assert_null(metric_parse_lines(*output, &error));
        assert_non_null(strstr(error->message, "250, which can be read in two ways"));
    }
}

static void test_times_are_better_lower_and_rates_higher(void **state)
{
    for (const char **name = (const char *[]){"p99_us", "Latency", "seconds", "p99.9", "run_time", NULL}; *name; name++)
        assert_int_equal(metric_goal_by_name(*name), GOAL_LOWER);
    for (const char **name = (const char *[]){"ops", "ops_per_ms", "req/s", NULL}; *name; name++)
        assert_int_equal(metric_goal_by_name(*name), GOAL_HIGHER);
    assert_int_equal(metric_goal_by_name("timeouts"), GOAL_UNSET);
}

static void test_a_pattern_finds_its_last_match_and_names_itself(void **state)
{
    const struct {
        const char *regex, *output, *name;
        double value;
        Goal goal;
    } cases[] = {
        {"tps = ([0-9.]+)", "tps = 1.5 (a)\ntps = 812.25 (without)\n", "tps", 812.25, GOAL_HIGHER},
        {"latency average = ([0-9.]+)", "latency average = 0.071 ms\r\n", "latency average", 0.071, GOAL_LOWER},
        {"Requests/sec:\\s+(\\S+)", "Requests/sec:  21,442.50\n", "Requests/sec", 21442.5, GOAL_HIGHER},
        {"^\\s+99%\\s+([0-9.]+)", "  50% 1us\n  99%  812.00us\n", "99%", 812, GOAL_LOWER},
        {"([0-9.]+) requests per second", "GET: 9.5\rGET: 70.5 requests per second", "requests per second", 70.5,
         GOAL_HIGHER},
        {"(GET|SET),(?<p99>[0-9.]+)", "GET,3.5.", "p99", 3.5, GOAL_LOWER},
        {"[0-9]+$", "7\n42\n", "metric", 42, GOAL_HIGHER},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        MetricPattern *pattern = metric_pattern_new(cases[i].regex, NULL);
        double value = 0;
        assert_true(metric_pattern_find(pattern, cases[i].output, &value, NULL));
        assert_string_equal(pattern->name, cases[i].name);
        assert_near(value, cases[i].value);
        assert_int_equal(metric_pattern_goal(pattern), cases[i].goal);
        metric_pattern_free(pattern);
    }
}

static void test_a_time_keeps_its_first_unit_and_no_other_unit_may_change(void **state)
{
    MetricPattern *time = metric_pattern_new("99% ([0-9.]+)", NULL);
    MetricPattern *rate = metric_pattern_new("rate (\\S+)", NULL);
    double value = 0;
    assert_true(metric_pattern_find(time, "99% 900.00us", &value, NULL));
    assert_true(metric_pattern_find(time, "99% 1.20ms", &value, NULL));
    assert_near(value, 1200);
    assert_true(metric_pattern_find(rate, "rate 900 now", &value, NULL));
    for (const char **output = (const char *[]){"rate 1.2k", "rate fast", "rate -3", "rate 1,250", "none", NULL};
         *output; output++)
        assert_false(metric_pattern_find(rate, *output, &value, NULL));
    metric_pattern_free(time);
    metric_pattern_free(rate);
}

static void fill(Series *series, double off, double on, double noise)
{
    for (int pair = 0; pair < MAX_PAIRS; pair++) {
        series->readings[ARM_OFF][pair] = off;
        series->readings[ARM_ON][pair] = on + (pair % 2 ? noise : -noise);
    }
}

/* Of a command whose threads were held. */
static Comparison *held_comparison(unsigned pairs)
{
    static char *command[] = {"job", NULL};
    static const SettingsOrigin origin = {0};
    Comparison *comparison = comparison_new(&(Subject){command, .origin = &origin}, (Schedule){pairs});
    comparison->has_meter = true;
    comparison->activity.leases_taken = 1;
    comparison->activity.shares[REASON_FASTER] = 1;
    fill(&comparison->figures[FIGURE_SECONDS], 10, 10, 0);
    return comparison;
}

static void assert_report(const Comparison *comparison, const char *verdict, const char *action, const char *words)
{
    g_autoptr(json_object) report = report_describe(comparison);
    assert_string_equal(json_get_text(report, "verdict"), verdict);
    assert_string_equal(json_get_text(json_get(report, "recommendation"), "action"), action);
    assert_non_null(strstr(json_compact(report), words));
}

static void assert_verdict(double seconds_ratio, double migrations_ratio, const char *verdict, const char *action)
{
    g_autoptr(Comparison) comparison = held_comparison(4);
    fill(&comparison->figures[FIGURE_SECONDS], 1, seconds_ratio, 0.01);
    fill(&comparison->figures[FIGURE_MIGRATIONS], 1000, 1000 * migrations_ratio, 0);
    assert_report(comparison, verdict, action, "");
}

static void test_time_outranks_the_count(void **state)
{
    assert_verdict(1.2, 0.1, "worse", "leave off");
    assert_verdict(0.8, 3, "better", "enable");
    assert_verdict(1, 0.1, "fewer migrations", "optional");
    assert_verdict(1, 3, "more migrations", "leave off");
    assert_verdict(1, 1, "no measurable difference", "leave off");
    assert_verdict(1, NAN, "no measurable difference", "leave off");
    assert_verdict(NAN, 0.1, "inconclusive", "measure again");
}

static void test_a_wide_interval_is_inconclusive_and_the_pairs_that_it_asks_for_settle_it(void **state)
{
    g_autoptr(Comparison) comparison = held_comparison(4);
    fill(&comparison->figures[FIGURE_SECONDS], 10, 11, 1.5);
    fill(&comparison->figures[FIGURE_MIGRATIONS], 1000, 10, 0);
    assert_report(comparison, "inconclusive", "measure again", "would settle it: give --runs ");
    g_auto(Judgement) judgement = judgement_make(comparison);
    assert_in_range(judgement.pairs_needed, 70, 120);
    comparison->schedule.pairs = (unsigned)judgement.pairs_needed;
    assert_report(comparison, "worse", "leave off", "");
}

static void test_no_longer_run_is_advised_where_only_the_harm_is_open(void **state)
{
    g_autoptr(Comparison) comparison = held_comparison(4);
    fill(&comparison->figures[FIGURE_SECONDS], 10, 10.4, 0.25);
    assert_report(comparison, "inconclusive", "leave off", "would settle it");
}

static void test_where_nothing_was_held_no_difference_is_plbds(void **state)
{
    g_autoptr(Comparison) comparison = held_comparison(4);
    fill(&comparison->figures[FIGURE_SECONDS], 10, 8, 0.01);
    comparison->activity.shares[REASON_FASTER] = 0;
    comparison->activity.shares[REASON_NO_GAIN] = 1;
    comparison->activity.trials_rejected = 8;
    assert_report(comparison, "better", "leave off", "kept none");
    comparison->activity.trials_kept = 1;
    assert_report(comparison, "better", "enable", "");
    comparison->activity.shares[REASON_TOO_BIG] = 3;
    comparison->activity.leases_taken = 0;
    assert_report(comparison, "plbd held nothing", "leave off", "75% of CPU time was too_big");
    comparison->activity.leases_taken = comparison->activity.leases_on_paper = 5;
    assert_report(comparison, "plbd held nothing", "measure again", "observe mode");
    comparison->activity.leases_taken = comparison->activity.leases_on_paper = 0;
    comparison->activity.shares[REASON_RUNTIME] = 10;
    assert_report(comparison, "plbd held nothing", "leave off", "may not hold most");
    comparison->activity.shares[REASON_OFF] = 100;
    assert_report(comparison, "plbd held nothing", "measure again", "mode=balance");
}

static void test_start_up_does_not_make_a_command_of_fixed_length_worse(void **state)
{
    g_autoptr(Comparison) comparison = held_comparison(4);
    fill(&comparison->figures[FIGURE_SECONDS], 10.02, 10.2, 0.01);
    for (int pair = 0; pair < 4; pair++)
        comparison->own_seconds[ARM_OFF][pair] = comparison->own_seconds[ARM_ON][pair] = 10 + 0.1 * (pair % 2);
    assert_report(comparison, "inconclusive", "measure again", "--metric 'tps");
    comparison->own_seconds[ARM_ON][0] = 10.5;
    assert_report(comparison, "worse", "leave off", "");
}

static void test_a_steady_command_that_runs_by_no_timer_gets_a_verdict(void **state)
{
    g_autoptr(Comparison) comparison = held_comparison(4);
    fill(&comparison->figures[FIGURE_SECONDS], 10.4, 10.6, 0.01);
    fill(&comparison->figures[FIGURE_MIGRATIONS], 1000, 10, 0);
    for (int pair = 0; pair < 4; pair++) {
        comparison->own_seconds[ARM_OFF][pair] = 10.4;
        comparison->own_seconds[ARM_ON][pair] = 10.403;
    }
    assert_report(comparison, "fewer migrations", "optional", "--metric");
    for (int pair = 0; pair < 4; pair++)
        comparison->own_seconds[ARM_ON][pair] = 10.6;
    assert_report(comparison, "worse", "leave off", "time is 1.9% higher");
}

static void test_an_earlier_figure_decides_only_if_its_name_gives_its_goal(void **state)
{
    g_autoptr(Comparison) comparison = held_comparison(3);
    g_autoptr(GPtrArray) no_patterns = g_ptr_array_new();
    comparison->subject.patterns = no_patterns;
    for (unsigned pair = 0; pair < 3; pair++) {
        assert_true(comparison_read_metrics(comparison, pair, ARM_OFF, "timeouts=40\nitems=100\n", NULL));
        assert_true(comparison_read_metrics(comparison, pair, ARM_ON, "timeouts=1\nitems=150\n", NULL));
    }
    assert_report(comparison, "better", "enable", "timeouts");
}

static void test_one_worse_metric_outweighs_a_better_one(void **state)
{
    g_autoptr(Comparison) comparison = held_comparison(4);
    fill(comparison_add_metric(comparison, "tps", GOAL_UNSET), 100, 150, 1);
    Series *p99 = comparison_add_metric(comparison, "p99_us", GOAL_UNSET);
    fill(p99, 100, 130, 1);
    assert_report(comparison, "worse", "leave off", "tps is 50% higher with plbd; p99_us is 30% higher");
    fill(p99, 100, 100, 30);
    assert_report(comparison, "better", "enable", "still open");
}

static void test_the_advice_says_that_the_service_leaves_a_pinned_process_alone(void **state)
{
    cpu_set_t original, one;
    assert_int_equal(sched_getaffinity(0, sizeof original, &original), 0);
    if (CPU_COUNT(&original) < 2) {
        print_message("pinning needs two CPUs\n");
        skip();
    }
    g_autoptr(Comparison) comparison = held_comparison(4);
    comparison->subject.scope = scope_of_process(getpid());
    fill(&comparison->figures[FIGURE_SECONDS], 10, 8, 0.01);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_report(comparison, "better", "enable", "has a CPU mask of its own");
    sched_setaffinity(0, sizeof original, &original);
}

static void test_windows_are_whole_seconds_and_fill_the_time(void **state)
{
    for (uint64_t seconds = 8; seconds <= 4000; seconds += 1 + seconds / 20) {
        for (int has_metric_command = 0; has_metric_command <= 1; has_metric_command++) {
            Schedule schedule = schedule_plan(seconds * USEC_PER_SEC, 0, has_metric_command);
            assert_true(schedule.window_usec >= USEC_PER_SEC && schedule.window_usec % USEC_PER_SEC == 0);
            uint64_t now_usec = 0;
            for (unsigned slot = 0; slot < 2 * schedule.pairs; slot++)
                now_usec =
                    schedule_window_start(&schedule, 0, slot, now_usec + 100 * USEC_PER_MSEC) + schedule.window_usec;
            assert_in_range(now_usec, seconds * USEC_PER_SEC - 100, seconds * USEC_PER_SEC);
        }
    }
}

static void test_progress_is_messages_then_instructions_then_user_time(void **state)
{
    const Work silent = {10, 50, 8, NAN};
    const Work counted = {10, 50, 8, 3e9};
    const Work talking = {10, 50000, 8, 3e9};
    assert_near(progress_per_second(&silent, progress_choose_signal(&silent)), 0.8);
    assert_near(progress_per_second(&counted, progress_choose_signal(&counted)), 3e8);
    assert_near(progress_per_second(&talking, progress_choose_signal(&talking)), 5000);
}

static void test_no_axis_of_the_page_is_negative(void **state)
{
    g_autoptr(Comparison) comparison = held_comparison(2);
    comparison->has_meter = false;
    fill(&comparison->figures[FIGURE_SECONDS], 1, 5, 4.9);
    g_autoptr(GString) page = page_render(comparison, "job");
    assert_non_null(strstr(page->str, ">0</text>"));
    assert_false(g_regex_match_simple(">-[0-9]|=\"-[0-9]", page->str, 0, 0));
}

static void test_a_thread_has_one_row_and_plbds_own_have_none(void **state)
{
    Timeline *timelines[] = {timeline_new(), timeline_new()};
    for (int arm = 0; arm < ARM_COUNT; arm++) {
        const ThreadSighting seen[] = {{10, .name = "server"},       {10, .name = "server"},
                                       {20 + arm, .name = "client"}, {30 + arm, .name = "perf"},
                                       {40, .name = "plbd"},         {50 + arm, .name = "plbctl"}};
        g_array_append_vals(timelines[arm]->after, seen, G_N_ELEMENTS(seen));
        ARRAY_FOREACH (ThreadSighting, sighting, timelines[arm]->after)
            sighting->run_ns = 1000;
        timelines[arm]->perf = 30 + arm;
    }
    guint total = 0;
    g_autoptr(GArray) rows = timelines_pair_busiest(timelines, 10, &total);
    assert_int_equal(total, 2);
    assert_string_equal(g_array_index(rows, LanePair, 0).label, "client #1");
    assert_int_equal(g_array_index(rows, LanePair, 0).lanes[ARM_ON].last.tid, 21);
    assert_string_equal(g_array_index(rows, LanePair, 1).label, "server 10");
    timeline_free(timelines[0]);
    timeline_free(timelines[1]);
}

static void test_a_units_short_name_finds_it_or_suggests_it(void **state)
{
    const char *const units[] = {
        "redis-server.service", "postgresql@15-main.service", "php-fpm.service", "php-job.service",
        "nginx.service",        "nginx-exporter.service",     "system.slice",    NULL};
    const char *const found[][2] = {{"redis", "redis-server.service"},
                                    {"Redis.service", "redis-server.service"},
                                    {"postgresql", "postgresql@15-main.service"},
                                    {"nginx", "nginx.service"},
                                    {"system.slice", "system.slice"}};
    const char *const suggested[][2] = {{"php", "php-fpm.service or php-job.service"},
                                        {"postgres", "postgresql@15-main.service"},
                                        {"ngnix", "nginx.service"},
                                        {"system", "system.slice"}};
    for (size_t i = 0; i < G_N_ELEMENTS(found); i++)
        assert_string_equal(units_match(found[i][0], units, NULL), found[i][1]);
    for (size_t i = 0; i < G_N_ELEMENTS(suggested); i++) {
        g_autoptr(GError) error = NULL;
        assert_null(units_match(suggested[i][0], units, &error));
        assert_non_null(strstr(error->message, suggested[i][1]));
    }
}

static void test_each_arm_goes_first_in_half_of_the_pairs(void **state)
{
    g_autoptr(Comparison) comparison = held_comparison(100);
    unsigned on_first = 0;
    for (unsigned pair = 0; pair < 100; pair++)
        on_first += comparison->first[pair] == ARM_ON;
    assert_int_equal(on_first, 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_interval_is_the_confidence_sequences),
        cmocka_unit_test(test_noise_is_called_a_change_less_than_one_time_in_twenty),
        cmocka_unit_test(test_zeroes_and_small_counts_prove_nothing),
        cmocka_unit_test(test_one_pair_or_a_missing_reading_gives_no_interval),
        cmocka_unit_test(test_perf_counts_are_read),
        cmocka_unit_test(test_hybrid_pmus_are_summed),
        cmocka_unit_test(test_instructions_in_user_mode_are_told_from_all),
        cmocka_unit_test(test_what_perf_did_not_count_is_never_zero),
        cmocka_unit_test(test_the_last_figure_comes_first_and_every_name_is_kept),
        cmocka_unit_test(test_a_figure_is_read_as_its_locale_means_it),
        cmocka_unit_test(test_no_earlier_line_stands_in_for_a_figure_with_two_readings),
        cmocka_unit_test(test_times_are_better_lower_and_rates_higher),
        cmocka_unit_test(test_a_pattern_finds_its_last_match_and_names_itself),
        cmocka_unit_test(test_a_time_keeps_its_first_unit_and_no_other_unit_may_change),
        cmocka_unit_test(test_time_outranks_the_count),
        cmocka_unit_test(test_a_wide_interval_is_inconclusive_and_the_pairs_that_it_asks_for_settle_it),
        cmocka_unit_test(test_no_longer_run_is_advised_where_only_the_harm_is_open),
        cmocka_unit_test(test_where_nothing_was_held_no_difference_is_plbds),
        cmocka_unit_test(test_start_up_does_not_make_a_command_of_fixed_length_worse),
        cmocka_unit_test(test_a_steady_command_that_runs_by_no_timer_gets_a_verdict),
        cmocka_unit_test(test_an_earlier_figure_decides_only_if_its_name_gives_its_goal),
        cmocka_unit_test(test_one_worse_metric_outweighs_a_better_one),
        cmocka_unit_test(test_the_advice_says_that_the_service_leaves_a_pinned_process_alone),
        cmocka_unit_test(test_windows_are_whole_seconds_and_fill_the_time),
        cmocka_unit_test(test_progress_is_messages_then_instructions_then_user_time),
        cmocka_unit_test(test_no_axis_of_the_page_is_negative),
        cmocka_unit_test(test_a_thread_has_one_row_and_plbds_own_have_none),
        cmocka_unit_test(test_a_units_short_name_finds_it_or_suggests_it),
        cmocka_unit_test(test_each_arm_goes_first_in_half_of_the_pairs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
