/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/unit/check.h"

#include <math.h>

#include "daemon/policy/progress.h"

#define TOLERANCE 0.02

static const Window steady = {
    .seconds = 0.08, .run = 0.08, .weighed_run = 0.08, .messages = 1000, .bytes = 8000, .user = 0.08, .migrations = 5};

/* Looks after each pair, as a trial does. */
static TrialResult conclude_for(const Windows *windows, bool serves)
{
    for (int pairs = 1;; pairs++) {
        TrialResult result = {.pairs = pairs,
                              .serves = serves,
                              .cpus = 1,
                              .delay = windows_estimate_delay(windows, pairs),
                              .signal = windows_choose_signal(windows, pairs),
                              .arms = {windows_sum(windows, pairs, ARM_HELD), windows_sum(windows, pairs, ARM_FREE)}};
        result.gain = windows_estimate_gain(windows, pairs, result.signal);
        result.finding = windows_conclude(windows, &result, TOLERANCE);
        if (result.finding != FINDING_COUNT)
            return result;
    }
}

static TrialResult conclude(const Windows *windows)
{
    return conclude_for(windows, false);
}

static TrialResult try_against_steady(Window held)
{
    Windows windows;
    for (int pair = 0; pair < TRIAL_MAX_PAIRS; pair++) {
        windows.pairs[pair][ARM_HELD] = held;
        windows.pairs[pair][ARM_FREE] = steady;
    }
    return conclude(&windows);
}

static void test_each_finding(void **state)
{
    Window held = steady;
    assert_int_equal(try_against_steady(held).finding, FINDING_NO_DIFFERENCE);
    held.migrations = 0;
    assert_int_equal(try_against_steady(held).finding, FINDING_FEWER_MIGRATIONS);
    held.wait = 0.02;
    assert_int_equal(try_against_steady(held).finding, FINDING_WAITING);
    held.messages = 500;
    assert_int_equal(try_against_steady(held).finding, FINDING_LOSS);
    held.messages = 2000;
    assert_int_equal(try_against_steady(held).finding, FINDING_GAIN);
    assert_float_equal(try_against_steady(held).gain.ratio, 2, 1e-6);
    held.bytes = 4000;
    assert_int_equal(try_against_steady(held).finding, FINDING_DISAGREEMENT);
}

/* The first 40 ms on a full CPU. */
static bool shows_backlog(double free_messages, double gain, double stranded_share, double queue)
{
    Windows windows = {
        .pairs[0][ARM_FREE] = {.seconds = 0.08, .run = 0.16, .wait = 0.16 * (queue - 1), .messages = free_messages}};
    windows.first_hold =
        (Window){.seconds = 0.04, .run = 0.04, .stranded = 0.04 * stranded_share, .messages = gain * free_messages / 2};
    return windows_show_backlog(&windows, 1);
}

static void test_a_first_hold_that_strands_threads_must_gain(void **state)
{
    assert_true(shows_backlog(10000, 0.7, 0.6, 1));
    assert_true(shows_backlog(10000, 1, 0.6, 1));
    assert_false(shows_backlog(10000, 1.1, 0.6, 1));
    /* With no CPU idle, the loss may be another group's gain. */
    assert_false(shows_backlog(10000, 0.7, 0.05, 1));
    /* Twenty threads for each CPU take longer than this to have a turn each. */
    assert_false(shows_backlog(10000, 0.7, 0.6, 20));
    /* So few messages differ that much by chance. */
    assert_false(shows_backlog(40, 0.7, 0.6, 1));
    assert_false(shows_backlog(0, 1, 0.6, 1));
}

static TrialResult try_serving(double run, double delay_ratio, double message_ratio)
{
    Windows windows;
    for (int pair = 0; pair < TRIAL_MAX_PAIRS; pair++) {
        Window *arms = windows.pairs[pair];
        arms[ARM_FREE] = steady;
        arms[ARM_FREE].run = run * steady.seconds;
        arms[ARM_FREE].squared_responses = 1e-6;
        arms[ARM_HELD] = arms[ARM_FREE];
        arms[ARM_HELD].squared_responses *= delay_ratio;
        arms[ARM_HELD].messages *= message_ratio;
        arms[ARM_HELD].migrations = 0;
    }
    return conclude_for(&windows, true);
}

static void test_at_equal_progress_a_server_is_judged_by_its_delay(void **state)
{
    assert_int_equal(try_serving(0.4, 0.3, 1).finding, FINDING_LOWER_LATENCY);
    assert_int_equal(try_serving(0.4, 0.9, 1).finding, FINDING_FEWER_MIGRATIONS);
    assert_int_equal(try_serving(0.4, 1.1, 1).finding, FINDING_LATENCY);
    assert_int_equal(try_serving(0.4, 1.1, 1).pairs, 1);
    /* A full CPU hides its queue in the clients. */
    assert_int_equal(try_serving(0.95, 0.3, 1).finding, FINDING_LATENCY);
    assert_int_equal(try_serving(0.4, 0.3, 0.9).finding, FINDING_LOSS);
    assert_int_equal(try_serving(0.95, 3, 1.5).finding, FINDING_GAIN);
}

static void test_a_lead_that_chance_explains_does_not_prolong_a_servers_trial(void **state)
{
    /* Two windows of 1,000 messages differ by up to 9% by chance. */
    assert_int_equal(try_serving(0.4, 1.5, 1.07).pairs, 1);
    assert_true(try_serving(0.4, 1.5, 1.2).pairs > 1);
}

static void test_a_home_that_saves_no_migrations_is_given_up_once_it_is_behind(void **state)
{
    Windows windows;
    for (int pair = 0; pair < TRIAL_MAX_PAIRS; pair++) {
        windows.pairs[pair][ARM_HELD] = windows.pairs[pair][ARM_FREE] = steady;
        windows.pairs[pair][ARM_HELD].messages *= pair % 2 ? 1.04 : 0.95;
    }
    assert_int_equal(conclude(&windows).pairs, 2);
    assert_int_equal(conclude(&windows).finding, FINDING_NO_DIFFERENCE);
    for (int pair = 0; pair < TRIAL_MAX_PAIRS; pair++)
        windows.pairs[pair][ARM_HELD].migrations = 0;
    assert_int_equal(conclude(&windows).finding, FINDING_FEWER_MIGRATIONS);
}

static void test_more_messages_for_less_work_are_no_gain(void **state)
{
    Window held = steady;
    held.messages = 2000;
    held.user = held.system = 0.04;
    assert_int_equal(try_against_steady(held).finding, FINDING_DISAGREEMENT);
}

static void test_free_windows_without_work_are_no_gain(void **state)
{
    Windows windows;
    for (int pair = 0; pair < TRIAL_MAX_PAIRS; pair++) {
        windows.pairs[pair][ARM_HELD] = steady;
        windows.pairs[pair][ARM_FREE] = (Window){.seconds = 0.08};
    }
    assert_int_equal(conclude(&windows).finding, FINDING_NO_DIFFERENCE);
}

static void test_instructions_count_only_if_most_of_the_run_was_counted(void **state)
{
    Windows windows = {0};
    for (Arm arm = 0; arm < ARM_COUNT; arm++)
        windows.pairs[0][arm] = (Window){.seconds = 0.1, .run = 0.1, .instructions = 800, .counted_run = 0.08};
    assert_int_equal(windows_choose_signal(&windows, 1), SIGNAL_INSTRUCTIONS);
    assert_float_equal(window_progress(&windows.pairs[0][ARM_HELD], SIGNAL_INSTRUCTIONS), 10000, 1e-3);
    windows.pairs[0][ARM_FREE].counted_run = 0.05;
    assert_int_equal(windows_choose_signal(&windows, 1), SIGNAL_USER_TIME);
}

static void test_user_time_on_a_slow_core_is_less_progress(void **state)
{
    g_autoptr(GArray) places = array_new(CpuPlace);
    g_array_append_vals(places, (CpuPlace[]){{.speed = 1}, {.speed = 0.7F}}, 2);
    Windows windows = {0};
    for (int window = 0; window < 2 * TRIAL_MAX_PAIRS; window++) {
        ThreadSample thread = {.cpu = window % 2 == ARM_HELD, .run_ns = 80000000, .user_ns = 80000000};
        windows.pairs[window / 2][window % 2].seconds = 0.08;
        window_add_thread(&windows.pairs[window / 2][window % 2], &thread, &(Topology){.places = places});
    }
    TrialResult result = conclude(&windows);
    assert_int_equal(result.signal, SIGNAL_USER_TIME);
    assert_int_equal(result.finding, FINDING_LOSS);
    assert_float_equal(result.gain.ratio, 0.7, 1e-6);
}

/* Silent threads, whose user time wanders from pair to pair as it does when it is sampled. */
static TrialResult try_silent(double free_run, double user_gain, uint32_t sleeps, uint32_t preemptions)
{
    static const double sampling[] = {0.6, 1.2, 1.5, 0.9};
    g_autoptr(GArray) places = g_array_append_vals(array_new(CpuPlace), &(CpuPlace){.speed = 1}, 1);
    Windows windows = {0};
    for (int window = 0; window < 2 * TRIAL_MAX_PAIRS; window++) {
        bool held = window % 2 == ARM_HELD;
        ThreadSample thread = {.run_ns = (uint64_t)(8e7 * (held ? 1 : free_run)),
                               .user_ns = (uint64_t)(3e7 * (held ? user_gain * sampling[window / 2 % 4] : 1)),
                               .switches = held ? sleeps + preemptions : 1000,
                               .preemptions = held ? preemptions : 0};
        thread.system_ns = thread.run_ns - thread.user_ns;
        windows.pairs[window / 2][window % 2] = (Window){.seconds = 0.08, .stranded = held ? 0.02 : 0};
        window_add_thread(&windows.pairs[window / 2][window % 2], &thread, &(Topology){.places = places});
    }
    return conclude(&windows);
}

static void test_handoffs_confirm_a_rise_in_cpu_time_and_make_none(void **state)
{
    assert_int_equal(try_silent(1, 1.15, 1000, 0).finding, FINDING_WAITING);
    TrialResult confirmed = try_silent(1, 1.15, 3000, 1000);
    assert_int_equal(confirmed.finding, FINDING_GAIN);
    assert_int_equal(confirmed.signal, SIGNAL_HANDOFFS);
    assert_float_equal(confirmed.gain.ratio, 2, 1e-6);
    assert_int_equal(try_silent(0.7, 0.9, 3000, 1000).finding, FINDING_GAIN);
    /* Sleeps that preemptions explain; and spinning that has turned into sleeping. */
    assert_int_equal(try_silent(1, 1.15, 3000, 2000).finding, FINDING_WAITING);
    assert_false(trial_result_is_kept((TrialResult[]){try_silent(1, 0.7, 3000, 0)}));
}

static void test_equal_arms_claim_a_gain_in_under_one_trial_of_twenty(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int gains = 0;
    for (int trial = 0; trial < 20000; trial++) {
        Windows windows;
        for (int window = 0; window < 2 * TRIAL_MAX_PAIRS; window++) {
            double normal = sqrt(-2 * log(1 - g_rand_double(random))) * cos(2 * M_PI * g_rand_double(random));
            windows.pairs[window / 2][window % 2] = steady;
            windows.pairs[window / 2][window % 2].messages *= exp(0.3 * normal);
        }
        gains += conclude(&windows).finding == FINDING_GAIN;
    }
    print_message("%d of 20000 claimed a gain\n", gains);
    assert_in_range(gains, 1, 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_finding),
        cmocka_unit_test(test_a_first_hold_that_strands_threads_must_gain),
        cmocka_unit_test(test_a_lead_that_chance_explains_does_not_prolong_a_servers_trial),
        cmocka_unit_test(test_a_home_that_saves_no_migrations_is_given_up_once_it_is_behind),
        cmocka_unit_test(test_more_messages_for_less_work_are_no_gain),
        cmocka_unit_test(test_free_windows_without_work_are_no_gain),
        cmocka_unit_test(test_instructions_count_only_if_most_of_the_run_was_counted),
        cmocka_unit_test(test_at_equal_progress_a_server_is_judged_by_its_delay),
        cmocka_unit_test(test_user_time_on_a_slow_core_is_less_progress),
        cmocka_unit_test(test_handoffs_confirm_a_rise_in_cpu_time_and_make_none),
        cmocka_unit_test(test_equal_arms_claim_a_gain_in_under_one_trial_of_twenty),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
