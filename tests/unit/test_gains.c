/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The ledger, on made-up decisions. */
#include "tests/unit/check.h"

#include <math.h>

#include "base/cleanup.h"
#include "daemon/gains/ledger_file.h"
#include "daemon/gains/report.h"

#define START 1.8e9
#define HOUR 3600.0
#define DAY (24 * HOUR)
#define assert_within(value, expected, margin) assert_true(fabs((value) - (expected)) <= (margin))

/* A server whose free windows have 10,000 requests a second of 200 us each, on one CPU. */
typedef struct {
    const char *name;
    double gain;  /* in progress */
    double run;   /* when held */
    double noise; /* of a pair's gain */
    bool is_on_trial;
} Behaviour;

static Window make_window(double run, double request_seconds, double migrations)
{
    Window window = {0.08, 0.08 * run, .migrations = migrations, .requests.timed = 800};
    for (int i = 0; i < 200; i++)
        histogram_add(&window.requests.times, request_seconds, 4);
    return window;
}

/* A tick every 10 s, each of which ends a pair. Gives the time at the end. */
static double play(Ledger *ledger, Behaviour behaviour, double now, double seconds, GRand *random)
{
    g_autoptr(GArray) pairs = array_new(Pair);
    g_autoptr(GArray) services = array_new(ServiceState);
    bool is_held = !behaviour.is_on_trial;
    ServiceState state = {ledger, behaviour.name, 2, 10, is_held ? PLAN_CPUS : PLAN_STOCK, is_held};
    g_array_append_val(services, state);
    for (int tick = 0; tick * 10 <= seconds; tick++) {
        double error = random ? behaviour.noise * sqrt(6) * (g_rand_double(random) - g_rand_double(random)) : 0;
        Pair pair = {ledger, is_held, false, log(behaviour.gain) + error,
                     .arms = {make_window(behaviour.run, 200e-6 / behaviour.gain, 0), make_window(1, 200e-6, 8)}};
        g_array_append_val(g_array_set_size(pairs, 0), pair);
        ledger_add(ledger, &(Decision){.pairs = pairs, .services = services}, 10, now + 10 * tick);
        ledger_add_own_cost(ledger, ledger->own_cpu_seconds + 0.01, now + 10 * tick);
    }
    ledger_end_holds(ledger, now + seconds);
    return now + seconds;
}

static json_object *first_service(const json_object *report)
{
    return json_at(json_get(report, "services"), 0);
}

static double find_ratio(const json_object *report, const char *key)
{
    const json_object *figure = json_get(first_service(report), key);
    return figure ? json_get_number(figure, "ratio") : NAN;
}

static void test_a_steady_gain_is_reported_with_the_cpu_time_that_it_saved(void **state)
{
    g_autoptr(Ledger) ledger = ledger_new();
    double now = play(ledger, (Behaviour){"db", 2, 0.5}, START, HOUR, NULL);
    g_autoptr(json_object) report = gains_describe(ledger, DAY, false, now);
    const json_object *service = first_service(report);
    assert_within(json_get_number(service, "held_seconds"), HOUR, 1);
    assert_within(find_ratio(report, "progress"), 2, 1e-3);
    assert_within(find_ratio(report, "cpu_per_request"), 0.25, 1e-3);
    assert_within(find_ratio(report, "p50"), 0.5, 1e-3);
    assert_within(json_get_number(json_get(service, "p99"), "free"), 200e-6, 40e-6);
    /* One a second held, against a hundred free. */
    assert_within(find_ratio(report, "migrations"), 0.01, 1e-4);
    /* The work of half a CPU would have taken two. */
    assert_within(json_get_number(report, "cpu_hours_saved"), 1.5, 0.01);
    assert_within(json_get_number(report, "own_cpu_seconds"), 3.6, 0.1);
    assert_false(json_get_bool(service, "loses"));
}

static void test_the_interval_holds_the_truth_however_few_the_pairs(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(PROPERTY_SEED);
    for (int seconds = 30; seconds <= 3000; seconds *= 10) {
        int misses = 0;
        int known = 0;
        for (int round = 0; round < 100; round++) {
            g_autoptr(Ledger) ledger = ledger_new();
            double now = play(ledger, (Behaviour){"db", 1.2, 1, 0.1}, START, seconds, random);
            GainEstimate estimate = period_estimate(
                (Period[]){ledger_sum(ledger, ledger->accounts->pdata[0], 0, INFINITY, now)}, GAIN_PROGRESS);
            misses += estimate.low > 1.2 || estimate.high < 1.2;
            known += estimate.high / estimate.low < (seconds < 3000 ? 100 : 1.06);
        }
        assert_in_range(misses, 0, 5);
        assert_in_range(known, 90, 100);
    }
}

static void test_one_pair_says_nothing(void **state)
{
    g_autoptr(Ledger) ledger = ledger_new();
    double now = play(ledger, (Behaviour){"db", 2, 0.5}, START, 10, NULL);
    g_autoptr(json_object) report = gains_describe(ledger, DAY, false, now);
    assert_within(json_get_number(first_service(report), "held_seconds"), 10, 1e-3);
    assert_true(isnan(find_ratio(report, "progress")) && json_get_number(report, "cpu_hours_saved") == 0);
}

static void test_a_loss_comes_first_and_trials_have_their_cost(void **state)
{
    g_autoptr(Ledger) ledger = ledger_new();
    double now = play(ledger, (Behaviour){"winner", 2, 1}, START, HOUR, NULL);
    now = play(ledger, (Behaviour){"loser", 0.5, 1}, now, 100, NULL);
    now = play(ledger, (Behaviour){"loser", 0.5, 1, .is_on_trial = true}, now, 90, NULL);
    g_autoptr(json_object) report = gains_describe(ledger, DAY, false, now + 1);
    const json_object *service = first_service(report);
    assert_string_equal(json_get_text(service, "name"), "loser");
    assert_true(json_get_bool(service, "loses"));
    assert_within(json_get_number(json_get(service, "cpu_hours_saved"), "value"), -50 / HOUR, 1e-4);
    assert_within(json_get_number(json_get(service, "trials"), "lost_seconds"), 0.4, 1e-3);
    assert_within(json_get_number(report, "trial_cpu_seconds"), 0.4, 1e-3);
}

static void test_any_time_of_the_last_week_can_be_asked_for_and_the_rest_is_dropped(void **state)
{
    g_autoptr(Ledger) ledger = ledger_new();
    double now = play(ledger, (Behaviour){"db", 3, 1}, START, 9 * DAY, NULL);
    now = play(ledger, (Behaviour){"db", 1.5, 1}, now, HOUR, NULL);
    assert_in_range(((Account *)ledger->accounts->pdata[0])->periods->len, 50, 100);
    for (int seconds = 100; seconds < 20 * DAY; seconds *= 4) {
        g_autoptr(json_object) report = gains_describe(ledger, seconds, true, now);
        double kept = MIN(seconds, 7 * DAY);
        double ratio = 1.5 * pow(2, MAX(kept - HOUR, 0) / kept);
        assert_within(json_get_number(first_service(report), "held_seconds"), kept, 10 + kept / 50);
        assert_within(find_ratio(report, "progress"), ratio, ratio / 20);
    }
}

static void test_many_services_and_a_clock_that_jumps_leave_it_bounded(void **state)
{
    g_autoptr(Ledger) ledger = ledger_new();
    double now = play(ledger, (Behaviour){"main", 2, 1}, START, HOUR, NULL);
    for (int i = 0; i < 300; i++) {
        g_autofree char *name = g_strdup_printf("job%d", i);
        now = play(ledger, (Behaviour){name, 2, 1}, now, 20, NULL);
    }
    g_autoptr(json_object) report = gains_describe(ledger, DAY, false, now);
    double held = 0;
    JSON_FOREACH (service, json_get(report, "services"))
        held += json_get_number(service, "held_seconds");
    assert_int_equal(json_length(json_get(report, "services")), MAX_ACCOUNTS + 1);
    assert_within(held, HOUR + 300 * 20, 1);
    assert_string_equal(json_get_text(json_at(json_get(report, "services"), 1), "name"), "main");
    for (int i = 0; i < 1000; i++)
        play(ledger, (Behaviour){"main", 2, 1}, now - 100 * i, 20, NULL);
    assert_in_range(ledger_find_account(ledger, "main", now)->periods->len, 1, MAX_PERIODS);
}

static void test_it_is_read_back_whole(void **state)
{
    g_autoptr(Ledger) ledger = ledger_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(PROPERTY_SEED);
    double now = play(ledger, (Behaviour){"caf\u00e9", 1.2, 0.8, 0.1}, START, HOUR, random);
    g_autoptr(json_object) stored = ledger_to_json(ledger);
    const char *text = json_compact(stored);
    g_autoptr(Ledger) read = ledger_parse(text, strlen(text), now, NULL);
    g_autoptr(json_object) before = gains_describe(ledger, DAY, false, now);
    g_autoptr(json_object) after = gains_describe(read, DAY, false, now);
    assert_string_equal(json_compact(before), json_compact(after));
}

static void test_the_version_1_sample_keeps_opening_and_damage_is_borne(void **state)
{
    g_autofree char *text = read_sample("gains-v1.json");
    double now = 1798895548;
    g_autoptr(Ledger) ledger = ledger_parse(text, strlen(text), now, NULL);
    g_autoptr(json_object) report = gains_describe(ledger, DAY, false, now);
    assert_string_equal(json_get_text(first_service(report), "name"), "node + redis-server");
    assert_within(find_ratio(report, "progress"), 1.2, 0.01);
    g_autoptr(GRand) random = g_rand_new_with_seed(PROPERTY_SEED);
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        g_autoptr(GString) damaged = mutated(random, text);
        g_autoptr(GError) error = NULL;
        g_autoptr(Ledger) read = ledger_parse(damaged->str, damaged->len, now, &error);
        assert_true((read == NULL) == (error != NULL));
        if (read)
            json_object_put(gains_describe(read, DAY, true, now));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_steady_gain_is_reported_with_the_cpu_time_that_it_saved),
        cmocka_unit_test(test_the_interval_holds_the_truth_however_few_the_pairs),
        cmocka_unit_test(test_one_pair_says_nothing),
        cmocka_unit_test(test_a_loss_comes_first_and_trials_have_their_cost),
        cmocka_unit_test(test_any_time_of_the_last_week_can_be_asked_for_and_the_rest_is_dropped),
        cmocka_unit_test(test_many_services_and_a_clock_that_jumps_leave_it_bounded),
        cmocka_unit_test(test_it_is_read_back_whole),
        cmocka_unit_test(test_the_version_1_sample_keeps_opening_and_damage_is_borne),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
