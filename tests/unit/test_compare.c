/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The arithmetic and the parsers of plbctl compare. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "ctl/compare/perf_stat.h"
#include "ctl/compare/report.h"
#include "ctl/compare/statistics.h"

/* Unlike assert_float_equal(), it fails for NAN. */
#define assert_near(value, expected) assert_true(fabs((value) - (expected)) < 1e-3)

/* Student's sleep data, moved up by 10: the textbook interval of the difference is 0.700 to 2.460. */
static void test_interval_matches_the_textbook(void **state)
{
    const double off[] = {10.7, 8.4, 9.8, 8.8, 9.9, 13.4, 13.7, 10.8, 10.0, 12.0};
    const double on[] = {11.9, 10.8, 11.1, 10.1, 9.9, 14.4, 15.5, 11.6, 14.6, 13.4};
    Estimate estimate = estimate_paired(off, on, 10, false);
    assert_near(estimate.off, 10.75);
    assert_near(estimate.ratio, 12.33 / 10.75);
    assert_near((estimate.low - 1) * estimate.off, 0.700);
    assert_near((estimate.high - 1) * estimate.off, 2.460);
    assert_int_equal(estimate.shift, SHIFT_UP);
    assert_int_equal(estimate_paired(on, off, 10, false).shift, SHIFT_DOWN);
}

static void test_noise_is_called_a_change_one_time_in_twenty(void **state)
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
        assert_in_range(alarms, 150, 250);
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

static void test_the_metric_is_the_last_figure(void **state)
{
    g_autofree char *name = NULL;
    double value = 0;
    assert_true(metric_parse("12\n p99_us = 4.5e2\r\ndone\n", &name, &value, NULL));
    assert_string_equal(name, "p99_us");
    assert_near(value, 450);
    assert_false(metric_parse("nan\ninf\n-1\n0,1,2\n=3\nx=\n\n", &name, &value, NULL));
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
        g_autofree char *output = g_strdup_printf("ops=1\nops=%s\ncaf\xe9\n", figures[i].text);
        g_autofree char *name = NULL;
        double value = 0;
        assert_true(metric_parse(output, &name, &value, NULL));
        assert_near(value, figures[i].meant);
    }
}

static void test_no_earlier_line_stands_in_for_a_figure_with_two_readings(void **state)
{
    for (const char **output = (const char *[]){"1\n1,250\n", "ops=0\nops=1 250", NULL}; *output; output++) {
        g_autofree char *name = NULL;
        g_autoptr(GError) error = NULL;
        double value = 0;
        assert_false(metric_parse(*output, &name, &value, &error));
        assert_non_null(strstr(error->message, "250, which can be read in two ways"));
    }
}

static void test_times_are_better_lower_and_rates_higher(void **state)
{
    for (const char **name = (const char *[]){"p99_us", "Latency", "seconds", "p99", "run_time", NULL}; *name; name++)
        assert_int_equal(metric_guess_goal(*name), GOAL_LOWER);
    for (const char **name = (const char *[]){"metric", "ops", "ops_per_ms", "req/s", "items", NULL}; *name; name++)
        assert_int_equal(metric_guess_goal(*name), GOAL_HIGHER);
}

static void assert_verdict(double seconds_ratio, double migrations_ratio, const char *verdict)
{
    g_autoptr(Trial) trial = trial_new(4);
    for (unsigned pair = 0; pair < trial->pairs; pair++) {
        trial->readings[FIGURE_SECONDS][ARM_OFF][pair] = 1;
        trial->readings[FIGURE_SECONDS][ARM_ON][pair] = seconds_ratio + (pair % 2 ? 0.01 : -0.01);
        trial->readings[FIGURE_MIGRATIONS][ARM_OFF][pair] = 1000;
        trial->readings[FIGURE_MIGRATIONS][ARM_ON][pair] = 1000 * migrations_ratio;
    }
    g_autoptr(json_object) report = report_describe(trial);
    assert_string_equal(json_get_text(report, "verdict"), verdict);
}

static void test_time_outranks_the_count(void **state)
{
    assert_verdict(1.2, 0.1, "worse");
    assert_verdict(0.8, 3, "better");
    assert_verdict(1, 0.1, "fewer migrations");
    assert_verdict(1, 3, "more migrations");
    assert_verdict(1, 1, "no measurable difference");
    assert_verdict(1, NAN, "no measurable difference");
    assert_verdict(NAN, 0.1, "inconclusive");
}

static void test_each_arm_goes_first_in_half_of_the_pairs(void **state)
{
    g_autoptr(Trial) trial = trial_new(100);
    unsigned on_first = 0;
    for (unsigned pair = 0; pair < trial->pairs; pair++)
        on_first += trial->first[pair] == ARM_ON;
    assert_int_equal(on_first, 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_interval_matches_the_textbook),
        cmocka_unit_test(test_noise_is_called_a_change_one_time_in_twenty),
        cmocka_unit_test(test_zeroes_and_small_counts_prove_nothing),
        cmocka_unit_test(test_one_pair_or_a_missing_reading_gives_no_interval),
        cmocka_unit_test(test_perf_counts_are_read),
        cmocka_unit_test(test_hybrid_pmus_are_summed),
        cmocka_unit_test(test_what_perf_did_not_count_is_never_zero),
        cmocka_unit_test(test_the_metric_is_the_last_figure),
        cmocka_unit_test(test_a_figure_is_read_as_its_locale_means_it),
        cmocka_unit_test(test_no_earlier_line_stands_in_for_a_figure_with_two_readings),
        cmocka_unit_test(test_times_are_better_lower_and_rates_higher),
        cmocka_unit_test(test_time_outranks_the_count),
        cmocka_unit_test(test_each_arm_goes_first_in_half_of_the_pairs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
