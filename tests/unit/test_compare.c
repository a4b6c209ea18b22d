/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The arithmetic, the verdicts and the advice of plbctl compare. */
#include <math.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "ctl/compare/drop_in.h"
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
    Comparison *comparison =
        comparison_new(&(Subject){command, .origin = &origin}, (Schedule){pairs, .arms = PAIRED_ARMS});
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
        assert_true(comparison_read_metrics(comparison, pair, ARM_OFF, "timeouts=40\nops=100\n", NULL));
        assert_true(comparison_read_metrics(comparison, pair, ARM_ON, "timeouts=1\nops=150\n", NULL));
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
            Schedule schedule = schedule_plan(seconds * USEC_PER_SEC, 0, PAIRED_ARMS, has_metric_command);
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
    g_autoptr(GString) page = page_render(comparison);
    assert_non_null(strstr(page->str, ">0</text>"));
    assert_false(g_regex_match_simple(">-[0-9]|=\"-[0-9]", page->str, 0, 0));
}

static void test_a_thread_has_one_row_and_plbds_own_have_none(void **state)
{
    Timeline *timelines[] = {timeline_new(), timeline_new()};
    for (int arm = 0; arm < PAIRED_ARMS; arm++) {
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

/* Gives each run of a comparison of the metric command the output for its arm. */
static void read_all(Comparison *comparison, const char *off, const char *on)
{
    for (unsigned pair = 0; pair < comparison->schedule.pairs; pair++) {
        assert_true(comparison_read_metrics(comparison, pair, ARM_OFF, off, NULL));
        assert_true(comparison_read_metrics(comparison, pair, ARM_ON, on, NULL));
    }
}

static void test_a_pair_without_a_figure_is_dropped_and_counted(void **state)
{
    g_autoptr(Comparison) comparison = held_comparison(5);
    g_autoptr(GPtrArray) no_patterns = g_ptr_array_new();
    comparison->subject.patterns = no_patterns;
    read_all(comparison, "p99_ms=2", "p99_ms=1");
    assert_true(comparison_read_metrics(comparison, 2, ARM_ON, "p99_ms=NaN", NULL));
    assert_report(comparison, "better", "enable", "\"ratio\":0.5,\"interval\":[0.5,0.5],\"dropped_pairs\":1");
    read_all(comparison, "p99_ms=2", "p99_ms=NaN");
    assert_report(comparison, "inconclusive", "measure again", "p99_ms was not measured");
}

static void test_a_goal_is_never_guessed(void **state)
{
    g_autoptr(Comparison) comparison = held_comparison(1);
    g_autoptr(GPtrArray) no_patterns = g_ptr_array_new();
    comparison->subject.patterns = no_patterns;
    g_autoptr(GError) error = NULL;
    assert_false(comparison_read_metrics(comparison, 0, ARM_OFF, "1250", &error));
    assert_non_null(strstr(error->message, "give --metric-goal"));
}

static void test_nothing_is_enabled_on_the_figures_of_failed_requests(void **state)
{
    g_autoptr(Comparison) comparison = held_comparison(4);
    fill(&comparison->figures[FIGURE_SECONDS], 10, 8, 0.01);
    comparison->failures = g_strdup("Failed requests: 7");
    assert_report(comparison, "better", "measure again", "Failed requests: 7");
}

static Comparison *server_comparison(double cpu_ratio, double p99_ratio)
{
    Comparison *comparison = held_comparison(5);
    comparison->schedule.window_usec = comparison->schedule.slot_usec = USEC_PER_SEC;
    comparison->server = g_strdup("nginx");
    for (int pair = 0; pair < 5; pair++) {
        comparison->work[ARM_OFF][pair] = (Work){1, .run_seconds = 0.5, .timed_requests = 1000 + pair};
        comparison->work[ARM_ON][pair] = (Work){1, .run_seconds = 0.5 * cpu_ratio, .timed_requests = 1000 + pair};
    }
    fill(&comparison->figures[FIGURE_P50], 200, 200, 1);
    fill(&comparison->figures[FIGURE_P99], 900, 900 * p99_ratio, 10);
    comparison_derive_progress(comparison);
    return comparison;
}

static void test_a_server_is_judged_by_its_requests(void **state)
{
    g_autoptr(Comparison) cheaper = server_comparison(0.8, 1);
    assert_report(cheaper, "better", "enable", "\"judged_by\":\"requests\"");
    assert_report(cheaper, "better", "enable", "\"load\":{\"cpus\":[0.5,0.5],\"requests_per_second\":[1000,1004]}");
    g_autoptr(Comparison) later = server_comparison(0.8, 1.5);
    assert_report(later, "worse", "leave off", "p99 in server (us) is 50% higher");
}

static void test_where_no_plan_was_kept_a_partner_does_not_call_for_another_run(void **state)
{
    g_autoptr(Comparison) comparison = server_comparison(1, 1);
    comparison->activity = (Activity){.leases_taken = 4, .trials_rejected = 2, .trials = comparison->activity.trials};
    g_string_append(comparison->partner_names, "redis");
    assert_report(comparison, "no measurable difference", "leave off", "talk to redis");
}

static void test_a_static_arm_says_whether_a_daemon_is_needed(void **state)
{
    const struct {
        double seconds;
        const char *words;
    } cases[] = {{8, "taskset needs no daemon"}, {9, "gains too, but less than plbd"}, {12, "showed no gain"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Comparison) comparison = held_comparison(4);
        comparison->schedule.arms = ARM_COUNT;
        comparison->subject.static_cpus = "1";
        fill(&comparison->figures[FIGURE_SECONDS], 10, 8, 0.01);
        for (int pair = 0; pair < 4; pair++)
            comparison->figures[FIGURE_SECONDS].readings[ARM_STATIC][pair] = cases[i].seconds;
        assert_report(comparison, "better", "enable", cases[i].words);
    }
}

static void test_a_rule_names_a_program_in_any_script_and_no_other(void **state)
{
    g_autoptr(Comparison) comparison = held_comparison(1);
    /* The kernel has cut the second name in the middle of a letter. */
    for (const char **name =
             (const char *[]){"\u0441\u0435\u0440\u0432\u0435\u0440", "\u0431\u0430\u0437\xd0", "#*", NULL};
         *name; name++)
        g_ptr_array_add(comparison->programs, g_strdup(*name));
    g_autofree char *settings = drop_in_format(comparison, false, false);
    g_auto(GStrv) parts = g_regex_split_simple("\n\\[rule [\\w-]+]\nprocess = (.*)\nmode = off\n", settings, 0, 0);
    assert_int_equal(g_strv_length(parts), 5);
    assert_string_equal(parts[1], "\u0441\u0435\u0440\u0432\u0435\u0440");
    assert_string_equal(parts[3], "\u0431\u0430\u0437*");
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
        cmocka_unit_test(test_a_pair_without_a_figure_is_dropped_and_counted),
        cmocka_unit_test(test_a_goal_is_never_guessed),
        cmocka_unit_test(test_nothing_is_enabled_on_the_figures_of_failed_requests),
        cmocka_unit_test(test_a_server_is_judged_by_its_requests),
        cmocka_unit_test(test_where_no_plan_was_kept_a_partner_does_not_call_for_another_run),
        cmocka_unit_test(test_a_static_arm_says_whether_a_daemon_is_needed),
        cmocka_unit_test(test_a_rule_names_a_program_in_any_script_and_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
