/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/unit/check.h"

#include <math.h>

#include "base/file.h"
#include "daemon/service/evidence_file.h"

static const Window steady = {.seconds = 0.08, .run = 0.08, .switches = 4000, .messages = 1000, .bytes = 8000};
static const Criteria batch = {PLAN_CPUS, SIGNAL_MESSAGES, .threads = 2, .max_slowdown = 0.02, {INFINITY, 0}};
static const Criteria server = {PLAN_CPUS, SIGNAL_REQUESTS, true, true, 2, .max_slowdown = 0.02, {INFINITY, 0}};

/* The held window's over the free one's. */
typedef struct {
    double progress, cpu, median, tail;
} Ratios;

static double draw_normal(GRand *random)
{
    return sqrt(-2 * log(1 - g_rand_double(random))) * cos(2 * G_PI * g_rand_double(random));
}

static void test_the_interval_may_be_looked_at_after_every_pair(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int misses = 0;
    for (int round = 0; round < 2000; round++) {
        Sequence sequence = {0};
        bool has_missed = false;
        while (sequence.count < 400 && !has_missed) {
            sequence_add(&sequence, draw_normal(random));
            has_missed = sequence.count >= SEQUENCE_LEAST_PAIRS &&
                         sequence.mean > sequence_width(sequence.count) * sequence_deviation(&sequence);
        }
        misses += has_missed;
    }
    assert_in_range(misses, 30, 100);
}

/* The free window's median is 0.2 ms, and its slowest 3% take 1 ms. */
static void add_requests(Window *window, int count, double median, double tail)
{
    for (int i = 0; i < count; i++) {
        double usec = (i % 100 < 3 ? 1000 * tail : 200 * median) * exp2((i % 11 - 5) / 20.0);
        requests_add(&window->requests, &(RequestSample){1, (uint32_t)usec, 1, 0, true}, &(ThreadSample){0});
    }
}

static void add_pairs(Evidence *evidence, int count, Ratios ratios, const Criteria *criteria)
{
    for (int i = 0; i < count; i++) {
        double noise = i % 2 ? 0.04 : -0.04;
        Window arms[SIDE_COUNT] = {steady, steady};
        arms[SIDE_HELD].run *= ratios.cpu ?: 1;
        add_requests(&arms[SIDE_HELD], 1100, (ratios.median ?: 1) * exp(noise), (ratios.tail ?: 1) * exp(5 * noise));
        add_requests(&arms[SIDE_FREE], 1100, 1, 1);
        evidence_add(evidence, arms, log(ratios.progress) + noise, criteria,
                     finding_is_kept(evidence_conclude(evidence, criteria)));
    }
}

static Finding conclude(int pairs, Ratios ratios, Criteria criteria)
{
    Evidence evidence = {0};
    add_pairs(&evidence, pairs, ratios, &criteria);
    return evidence_conclude(&evidence, &criteria);
}

static void test_the_burden_of_proof_is_on_the_plan(void **state)
{
    Criteria migrating = batch;
    migrating.stock_migrations = 100;
    assert_int_equal(conclude(1, (Ratios){3}, batch), FINDING_UNDECIDED);
    assert_int_equal(conclude(3, (Ratios){3}, batch), FINDING_GAIN);
    assert_int_equal(conclude(10, (Ratios){1}, migrating), FINDING_UNDECIDED);
    assert_int_equal(conclude(100, (Ratios){1}, migrating), FINDING_FEWER_MIGRATIONS);
    assert_int_equal(conclude(100, (Ratios){1}, batch), FINDING_NO_DIFFERENCE);
    assert_int_equal(conclude(100, (Ratios){0.97}, migrating), FINDING_LOSS);
}

static void test_a_server_that_gets_no_more_done_must_gain_with_no_worse_a_tail(void **state)
{
    assert_int_equal(conclude(100, (Ratios){1}, server), FINDING_NO_DIFFERENCE);
    assert_int_equal(conclude(5, (Ratios){1, .median = 0.6, .tail = 0.3}, server), FINDING_UNDECIDED);
    assert_int_equal(conclude(50, (Ratios){1, .median = 0.6}, server), FINDING_LOWER_LATENCY);
    assert_int_equal(conclude(50, (Ratios){1, .cpu = 0.8}, server), FINDING_LESS_CPU);
    assert_int_equal(conclude(400, (Ratios){1, .cpu = 0.8, .median = 0.6, .tail = 1.1}, server), FINDING_LATENCY);
    assert_int_equal(conclude(100, (Ratios){1, .cpu = 0.8, .median = 1.2}, server), FINDING_LATENCY);
    assert_int_equal(conclude(100, (Ratios){0.9, .median = 0.6}, server), FINDING_LOSS);
    assert_int_equal(conclude(100, (Ratios){1.2, .tail = 2}, server), FINDING_LATENCY);
}

static void test_efficiency_spends_the_tail_only_up_to_its_limit(void **state)
{
    const Ratios saving = {1, .cpu = 0.8, .tail = 1.5};
    const struct {
        LatencyLimit limit;
        Finding finding;
    } cases[] = {{{INFINITY, 1}, FINDING_LESS_CPU},
                 {{INFINITY, 0.3}, FINDING_LATENCY},
                 {{2e-3, INFINITY}, FINDING_LESS_CPU},
                 {{1.3e-3, INFINITY}, FINDING_LATENCY}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        Criteria efficient = server;
        efficient.max_latency = cases[i].limit;
        assert_int_equal(conclude(50, saving, efficient), cases[i].finding);
        assert_int_equal(conclude(50, (Ratios){1, .cpu = 1.1, .median = 0.6, .tail = 1.5}, efficient), FINDING_LATENCY);
    }
}

static void test_a_plan_that_lengthens_the_tail_is_held_for_too_little_of_the_time_to_spoil_a_p99(void **state)
{
    Evidence evidence = {0};
    add_pairs(&evidence, 4, (Ratios){1, .cpu = 0.8, .tail = 2}, &server);
    assert_true(steady.seconds / evidence_rest_seconds(&evidence, &server) < 0.005);
    evidence = (Evidence){0};
    add_pairs(&evidence, 10, (Ratios){1, .cpu = 0.8, .tail = 1.08}, &server);
    assert_true(steady.seconds / evidence_rest_seconds(&evidence, &server) < 0.05);
    evidence = (Evidence){0};
    add_pairs(&evidence, 4, (Ratios){1, .cpu = 0.8, .median = 0.9, .tail = 0.9}, &server);
    assert_true(evidence_rest_seconds(&evidence, &server) == 0);
}

static void test_one_stall_of_the_host_puts_off_a_proof_only_for_seconds(void **state)
{
    Evidence evidence = {0};
    add_pairs(&evidence, 1, (Ratios){1, .cpu = 0.8, .median = 0.7, .tail = 5}, &server);
    assert_true(evidence_rest_seconds(&evidence, &server) < 10);
    assert_false(finding_is_kept(evidence_conclude(&evidence, &server)));
}

static void test_stalls_that_few_windows_have_count_against_the_tail(void **state)
{
    Evidence evidence = {0};
    for (int i = 0; i < 10; i++) {
        add_pairs(&evidence, 1, (Ratios){1, .median = 10, .tail = 3}, &server);
        evidence.tests[MEASURE_MEDIAN] = evidence.tests[MEASURE_TAIL] = (Test){0};
    }
    add_pairs(&evidence, 100, (Ratios){1, .median = 0.6, .tail = 0.6}, &server);
    assert_true(evidence_interval(&evidence, MEASURE_TAIL).low > 1);
    assert_int_equal(evidence_conclude(&evidence, &server), FINDING_LATENCY);
    assert_true(evidence_rest_seconds(&evidence, &server) > 1);
}

static void test_windows_with_few_requests_are_pooled_until_they_have_a_tail(void **state)
{
    Evidence evidence = {0};
    Window arms[SIDE_COUNT] = {steady, steady};
    for (Side side = 0; side < SIDE_COUNT; side++)
        add_requests(&arms[side], 25, 1, 1);
    for (int i = 0; i < 9; i++)
        evidence_add(&evidence, arms, 0, &server, false);
    assert_int_equal(evidence.tests[MEASURE_TAIL].pairs.count, 2);
}

static void test_a_histogram_gives_quantiles_within_a_few_percent(void **state)
{
    Histogram times = {0};
    assert_true(isnan(histogram_quantile(&times, 0.5)));
    for (int i = 0; i < 10000; i++)
        histogram_add(&times, -1e-3 * log(1 - (i + 0.5) / 10000), 3);
    assert_float_equal(histogram_quantile(&times, 0.5), 1e-3 * log(2), 0.02e-3);
    assert_float_equal(histogram_quantile(&times, 0.99), 1e-3 * log(100), 0.1e-3);
    assert_float_equal(histogram_tail(&times, 0.02), 4.83e-3, 0.1e-3);
    assert_float_equal(histogram_share_above(&times, 3e-3), exp(-3), 0.003);
    histogram_add(&times, 1e9, 1e6);
    assert_true(histogram_quantile(&times, 0.5) > 3);
}

static void test_no_amount_of_past_gain_excuses_a_loss(void **state)
{
    Evidence evidence = {0};
    add_pairs(&evidence, 1000, (Ratios){3}, &batch);
    add_pairs(&evidence, 1, (Ratios){0.7}, &batch);
    assert_int_equal(evidence_conclude(&evidence, &batch), FINDING_LOSS);

    evidence = (Evidence){0};
    add_pairs(&evidence, 1000, (Ratios){1.1}, &batch);
    add_pairs(&evidence, 1, (Ratios){0.95}, &batch);
    assert_true(evidence_is_doubted(&evidence, &batch));
    add_pairs(&evidence, 2, (Ratios){0.95}, &batch);
    assert_false(finding_is_kept(evidence_conclude(&evidence, &batch)));
}

static void test_more_messages_count_only_with_more_bytes(void **state)
{
    Window held = steady;
    held.messages *= 2;
    held.bytes /= 2;
    assert_float_equal(windows_log_gain(&held, &steady, SIGNAL_MESSAGES), log(0.5), 1e-6);
}

static void test_a_thread_that_holds_up_a_barrier_counts_for_all(void **state)
{
    const Window free = {.seconds = 1, .run = 4, .weighed_run = 4, .slowest_run = 1};
    const Window held = {.seconds = 1, .run = 3.8, .weighed_run = 3.8, .slowest_run = 0.8};
    assert_float_equal(windows_log_gain(&held, &free, SIGNAL_USER_TIME), log(0.8), 1e-6);
}

static void test_the_bands_are_bounded_and_those_in_use_stay(void **state)
{
    Bands bands;
    bands_init(&bands);
    Band band = {2, window_load(&steady), .signal = SIGNAL_MESSAGES};
    for (int i = 0; i < MAX_BANDS + 5; i++) {
        g_autofree char *name = g_strdup_printf("%d", i);
        band.used = i == 0 ? MAX_BANDS * UINT64_C(2) : bands.clock++;
        assert_non_null(bands_add(&bands, name, &band));
    }
    assert_int_equal(bands.count, MAX_BANDS);
    assert_int_equal(g_hash_table_size(bands.by_service), MAX_BANDS);
    assert_non_null(bands_find(&bands, "0", 2, &steady));
    assert_null(bands_find(&bands, "5", 2, &steady));
    assert_non_null(bands_find(&bands, "6", 2, &steady));
    assert_null(bands_find(&bands, "6", 4, &steady));
    bands.clock = 0;
    assert_null(bands_add(&bands, "one more", &band));
    bands_clear(&bands);
}

static void test_the_largest_file_opens_again_unchanged(void **state)
{
    Bands bands;
    bands_init(&bands);
    Band band = {2, window_load(&steady), .signal = SIGNAL_MESSAGES};
    for (Plan plan = 0; plan < PLAN_STOCK; plan++)
        add_pairs(&band.plans[plan], 7, (Ratios){1.2345678, .tail = 0.987654}, &server);
    g_autofree char *name = g_strnfill(1000, 'n');
    for (Plan plan = 0; plan < PLAN_STOCK; plan++)
        for (int i = 0; i < 2 * HISTOGRAM_BUCKETS; i++)
            band.plans[plan].arms[i % 2].times.counts[i / 2] += 1e5F;
    for (int i = 0; i < MAX_BANDS; i++)
        bands_add(&bands, name, &band);
    g_autoptr(json_object) before = evidence_to_json(&bands);
    const char *text = json_compact(before);
    assert_true(strlen(text) < EVIDENCE_MAX_BYTES);
    assert_true(evidence_parse(text, strlen(text), &bands, NULL));
    const Evidence *stored = &bands_find(&bands, name, 2, &steady)->plans[PLAN_CACHES];
    for (Measure measure = 0; measure < MEASURE_COUNT; measure++)
        assert_true(evidence_interval(stored, measure).low == evidence_interval(&band.plans[PLAN_CACHES], measure).low);
    g_autoptr(json_object) after = evidence_to_json(&bands);
    assert_true(json_object_equal(before, after));
    bands_clear(&bands);
}

static void test_version_1_opens_and_a_damaged_copy_changes_nothing(void **state)
{
    g_autoptr(GString) sample = file_read(SAMPLES_DIRECTORY "/evidence-v1.json", EVIDENCE_MAX_BYTES, NULL);
    Bands bands;
    bands_init(&bands);
    assert_true(evidence_parse(sample->str, sample->len, &bands, NULL));
    guint count = bands.count;
    const Window one_caller = {.seconds = 1, .run = 0.9, .switches = 33000, .lacks_wakes = true};
    const Band *band = bands_find(&bands, "load + node + redis-server", 2, &one_caller);
    assert_non_null(band);
    assert_int_equal(evidence_conclude(&band->plans[PLAN_CPUS], &batch), FINDING_GAIN);

    const char *const damages[][3] = {{"\"version\":1", "\"version\":3", "version 3"},
                                      {"plbd-evidence", "plbd-model", "format"},
                                      {"\"messages\"", "\"other\"", "signal"},
                                      {"\"gain_pairs\":", "\"gain_pairs\":-", "gain_pairs"},
                                      {"\"turn\":", "\"x\":", "turn"}};
    for (size_t i = 0; i < G_N_ELEMENTS(damages); i++) {
        g_autoptr(GString) text = g_string_new(sample->str);
        g_autoptr(GError) error = NULL;
        assert_int_equal(g_string_replace(text, damages[i][0], damages[i][1], 1), 1);
        assert_false(evidence_parse(text->str, text->len, &bands, &error));
        assert_non_null(strstr(error->message, damages[i][2]));
        assert_int_equal(bands.count, count);
    }
    bands_clear(&bands);
}

static void test_version_2_opens_with_its_tail_and_its_times(void **state)
{
    g_autoptr(GString) sample = file_read(SAMPLES_DIRECTORY "/evidence-v2.json", EVIDENCE_MAX_BYTES, NULL);
    Bands bands;
    bands_init(&bands);
    assert_true(evidence_parse(sample->str, sample->len, &bands, NULL));
    const GPtrArray *own = g_hash_table_lookup(bands.by_service, "node + redis-server");
    const Evidence *evidence = &((const Band *)own->pdata[0])->plans[PLAN_CPUS];
    assert_int_equal(evidence_conclude(evidence, &server), FINDING_LOWER_LATENCY);
    assert_in_range(1e6 * histogram_quantile(&evidence->arms[SIDE_HELD].times, 0.5), 100, 200);
    g_autoptr(json_object) again = evidence_to_json(&bands);
    g_autoptr(json_object) stored = json_parse_object(sample->str, sample->len, NULL);
    assert_true(json_object_equal(again, stored));

    g_autoptr(GError) error = NULL;
    g_string_replace(sample, "\"held_times\":[", "\"held_times\":[79,", 1);
    assert_false(evidence_parse(sample->str, sample->len, &bands, &error));
    assert_non_null(strstr(error->message, "held_times"));
    bands_clear(&bands);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_interval_may_be_looked_at_after_every_pair),
        cmocka_unit_test(test_the_burden_of_proof_is_on_the_plan),
        cmocka_unit_test(test_a_server_that_gets_no_more_done_must_gain_with_no_worse_a_tail),
        cmocka_unit_test(test_efficiency_spends_the_tail_only_up_to_its_limit),
        cmocka_unit_test(test_a_plan_that_lengthens_the_tail_is_held_for_too_little_of_the_time_to_spoil_a_p99),
        cmocka_unit_test(test_one_stall_of_the_host_puts_off_a_proof_only_for_seconds),
        cmocka_unit_test(test_stalls_that_few_windows_have_count_against_the_tail),
        cmocka_unit_test(test_windows_with_few_requests_are_pooled_until_they_have_a_tail),
        cmocka_unit_test(test_a_histogram_gives_quantiles_within_a_few_percent),
        cmocka_unit_test(test_no_amount_of_past_gain_excuses_a_loss),
        cmocka_unit_test(test_more_messages_count_only_with_more_bytes),
        cmocka_unit_test(test_a_thread_that_holds_up_a_barrier_counts_for_all),
        cmocka_unit_test(test_the_bands_are_bounded_and_those_in_use_stay),
        cmocka_unit_test(test_the_largest_file_opens_again_unchanged),
        cmocka_unit_test(test_version_1_opens_and_a_damaged_copy_changes_nothing),
        cmocka_unit_test(test_version_2_opens_with_its_tail_and_its_times),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
