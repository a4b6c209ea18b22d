/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The figures that load tools print, as plbctl compare reads them. */
#include "tests/unit/check.h"

#include <math.h>

#include "ctl/compare/failures.h"
#include "ctl/compare/metric.h"

/* Unlike assert_float_equal(), it fails for NAN. */
#define assert_near(value, expected) assert_true(fabs((value) - (expected)) < 1e-3)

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
    assert_printed("p99=NaN ops=0", "ops:0 p99:nan");
    assert_printed("a=7\na=1,250\n5\n", "metric:5");
    assert_printed("inf\n-1\n0,1,2\n=3\nx=\n\n", "");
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
    for (const char **name =
             (const char *[]){"timeouts", "errors/s", "failed_ops_per_sec", "migrations/sec", "score", NULL};
         *name; name++)
        assert_int_equal(metric_goal_by_name(*name), GOAL_UNSET);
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
        {"[0-9]+$", "7\n42\n", "metric", 42, GOAL_UNSET},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        MetricPattern *pattern = metric_pattern_new(cases[i].regex, NULL);
        double value = 0;
        assert_true(metric_pattern_find(pattern, cases[i].output, &value, NULL));
        assert_string_equal(pattern->name, cases[i].name);
        assert_near(value, cases[i].value);
        assert_int_equal(pattern->goal, cases[i].goal);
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
    for (const char **output = (const char *[]){"rate 1.2ms", "rate fast", "rate -3", "rate 1,250", "none", NULL};
         *output; output++)
        assert_false(metric_pattern_find(rate, *output, &value, NULL));
    metric_pattern_free(time);
    metric_pattern_free(rate);
}

/* NAN for a refusal. */
static double read_second(const char *regex, const char *first, const char *second, Goal *goal)
{
    MetricPattern *pattern = metric_pattern_new(regex, NULL);
    double value = NAN;
    assert_true(metric_pattern_find(pattern, first, &value, NULL));
    value = metric_pattern_find(pattern, second ?: first, &value, NULL) ? value : NAN;
    *goal = pattern->goal;
    metric_pattern_free(pattern);
    return value;
}

/* The lines are as wrk, ab, hey, sysbench, pgbench, redis-benchmark, fio, iperf3, perf and time lay them out. */
static void test_the_figures_of_load_tools_are_read_as_meant(void **state)
{
    const struct {
        const char *regex, *first, *second;
        double value;
        Goal goal;
    } cases[] = {
        {"99%\\s+([0-9.]+)[mu]?s", "     90%   97.00us\n     99%    2.21ms\n", "     99%  810.00us\n", 0.81,
         GOAL_LOWER},
        {"99%\\s+([0-9.]+)[mu]?s", " 99.000%    2.21ms\n 99.900%    4.00ms\n 99.999%   30.10ms\n", NULL, 2.21,
         GOAL_LOWER},
        {"Req/Sec\\s+([0-9.]+)", "    Req/Sec   950.00    30.10k\n", "    Req/Sec    97.40k    30.10k\n", 97400,
         GOAL_HIGHER},
        {"Transfer/sec:\\s+([0-9.]+)", "Transfer/sec:     11.41MB\n", "Transfer/sec:      0.98GB\n", NAN, GOAL_HIGHER},
        {"Time per request:\\s+([0-9.]+) \\[ms\\] \\(mean\\)", "Time per request:       0.374 [ms] (mean)\n", NULL,
         0.374, GOAL_LOWER},
        {"Requests per second:\\s+([0-9.]+)", "Requests per second:    10693.81 [#/sec] (mean)\n", NULL, 10693.81,
         GOAL_HIGHER},
        {"99%\\s+(\\d+)", "Served within (ms)\n  98%      2\n  99%     14\n 100%     25\n", NULL, 14, GOAL_LOWER},
        {"99%\\s+(\\d+)", "  99%     14\n", NULL, 14, GOAL_UNSET},
        {"Average:\\s+([0-9.]+) secs", "Summary:\n  Average:\t0.0210 secs\n", NULL, 0.021, GOAL_LOWER},
        {"avg:\\s+([0-9.]+)", "Latency (ms):\n         min:   0.18\n         avg:   0.19\n", NULL, 0.19, GOAL_LOWER},
        {"transactions:\\s+\\d+\\s+\\(([0-9.]+) per sec", "    transactions:   5331 (533.10 per sec.)\n", NULL, 533.1,
         GOAL_HIGHER},
        {"errors:\\s+\\d+\\s+\\(([0-9.]+) per sec", "    ignored errors:   0 (0.00 per sec.)\n", NULL, 0, GOAL_UNSET},
        {"p50=([0-9.]+)", "GET: 133333.33 requests per second, p50=0.183 msec\n", NULL, 0.183, GOAL_LOWER},
        {" clat \\(\\w+\\):.*avg=([0-9.]+)", "    clat (nsec): min=940, avg=2480.10, stdev=90\n",
         "    clat (usec): min=2, avg=3.90, stdev=1\n", 3900, GOAL_LOWER},
        {"99.00th=\\[ *(\\d+)", "    clat percentiles (nsec):\n     |  1.00th=[    9],\n     | 99.00th=[ 9200],\n",
         "    clat percentiles (usec):\n     | 99.00th=[   11],\n", 11000, GOAL_LOWER},
        {"BW=([0-9.]+)", "  read: IOPS=9039k, BW=990MiB/s (1038MB/s)\n", "  read: IOPS=9039k, BW=1.5GiB/s\n", 1536,
         GOAL_HIGHER},
        {"([0-9.]+) [GM]bits/sec", "3.99 GBytes  1.05 Gbits/sec  receiver\n", "950 Mbits/sec\n", 0.95, GOAL_HIGHER},
        {"([0-9.]+) seconds time elapsed", "       0.101374509 seconds time elapsed\n", NULL, 0.101, GOAL_LOWER},
        {"([0-9.]+) +context-switches", "        12,345,678      context-switches   #  1.068 K/sec\n", NULL, 12345678,
         GOAL_UNSET},
        {"([0-9.]+)elapsed", "0.1user 0:59.00elapsed", "0.1user 1:05.00elapsed", 65, GOAL_LOWER},
        {"([0-9.]+) requests per second", "GET: 12,100.50 requests per second", NULL, 12100.5, GOAL_HIGHER},
        {"tps = ([0-9.]+)", "tps = 1,9", "tps = 1.1e+06", 1.1e6, GOAL_HIGHER},
        {"tps = ([0-9.]+)", "tps = 950", "tps = 1,250", NAN, GOAL_HIGHER},
        {"^ops,\\d+,(\\d+),", "ops,12,345,6\n", NULL, 345, GOAL_HIGHER},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        Goal goal = GOAL_UNSET;
        double value = read_second(cases[i].regex, cases[i].first, cases[i].second, &goal);
        g_autofree char *found = g_strdup_printf("%s: %.3f, goal %d", cases[i].regex, value, goal);
        g_autofree char *meant = g_strdup_printf("%s: %.3f, goal %d", cases[i].regex, cases[i].value, cases[i].goal);
        assert_string_equal(found, meant);
    }
}

static void test_a_nan_is_no_error_and_no_earlier_figure_stands_in_for_it(void **state)
{
    MetricPattern *pattern = metric_pattern_new("=> (?<p99>[0-9.e+-]+)", NULL);
    for (const char **output = (const char *[]){"{} => NaN @[1.5]", "=> 3\n=> -nan\n", NULL}; *output; output++) {
        double value = 0;
        assert_true(metric_pattern_find(pattern, *output, &value, NULL));
        assert_true(isnan(value));
    }
    metric_pattern_free(pattern);
}

static void test_failed_requests_are_found_in_what_load_tools_print(void **state)
{
    const char *failing[] = {"Non-2xx or 3xx responses: 109079",
                             "Socket errors: connect 0, read 5, write 0, timeout 0",
                             "Failed requests:        7",
                             "[500] 200 responses",
                             "number of failed transactions: 3 (0.010%)",
                             "ignored errors:    12     (1.20 per sec.)",
                             "a: (groupid=0, jobs=1): err= 5: pid=6540",
                             "ops=12 errors=1"};
    for (size_t i = 0; i < G_N_ELEMENTS(failing); i++) {
        g_autofree char *output = g_strdup_printf("first\n  %s\r\nlast\n", failing[i]);
        g_autofree char *line = failures_find(output);
        assert_string_equal(line ?: "", failing[i]);
    }
    assert_null(
        failures_find("Failed requests:        0\nTotal transferred: 154000 bytes\n  [200]\t2000 responses\n"
                      "number of failed transactions: 0 (0.000%)\nignored errors: 0 (0.00 per sec.)\n"
                      "a: (groupid=0, jobs=1): err= 0: pid=6540\nstderr=3 errors=0 ops=12\nerrors=0.0 ops=1\n"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_last_figure_comes_first_and_every_name_is_kept),
        cmocka_unit_test(test_a_figure_is_read_as_its_locale_means_it),
        cmocka_unit_test(test_no_earlier_line_stands_in_for_a_figure_with_two_readings),
        cmocka_unit_test(test_times_are_better_lower_and_rates_higher),
        cmocka_unit_test(test_a_pattern_finds_its_last_match_and_names_itself),
        cmocka_unit_test(test_a_time_keeps_its_first_unit_and_no_other_unit_may_change),
        cmocka_unit_test(test_the_figures_of_load_tools_are_read_as_meant),
        cmocka_unit_test(test_a_nan_is_no_error_and_no_earlier_figure_stands_in_for_it),
        cmocka_unit_test(test_failed_requests_are_found_in_what_load_tools_print),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
