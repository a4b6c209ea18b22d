/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/unit/check.h"

#include <math.h>

#include "base/file.h"
#include "daemon/service/evidence_file.h"

static const Window steady = {
    .seconds = 0.08, .run = 0.08, .switches = 4000, .messages = 1000, .bytes = 8000, .squared_responses = 1e-5};
static const Criteria batch = {PLAN_CPUS, false, 2, 0.02};
static const Criteria server = {PLAN_CPUS, true, 2, 0.02, .stock_migrations = 100};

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

static void add_pairs(Evidence *evidence, int count, double gain, double delay, const Criteria *criteria)
{
    Window arms[SIDE_COUNT] = {steady, steady};
    arms[SIDE_HELD].squared_responses *= delay;
    for (int i = 0; i < count; i++)
        evidence_add(evidence, arms, log(gain) + (i % 2 ? 0.04 : -0.04), SIGNAL_MESSAGES, criteria->serves,
                     finding_is_kept(evidence_conclude(evidence, criteria)));
}

static Finding conclude(int pairs, double gain, double delay, Criteria criteria)
{
    Evidence evidence = {0};
    add_pairs(&evidence, pairs, gain, delay, &criteria);
    return evidence_conclude(&evidence, &criteria);
}

static void test_the_burden_of_proof_is_on_the_plan(void **state)
{
    Criteria migrating = batch;
    migrating.stock_migrations = 100;
    assert_int_equal(conclude(1, 3, 1, batch), FINDING_UNDECIDED);
    assert_int_equal(conclude(3, 3, 1, batch), FINDING_GAIN);
    assert_int_equal(conclude(10, 1, 1, migrating), FINDING_UNDECIDED);
    assert_int_equal(conclude(100, 1, 1, migrating), FINDING_FEWER_MIGRATIONS);
    assert_int_equal(conclude(100, 1, 1, batch), FINDING_NO_DIFFERENCE);
    assert_int_equal(conclude(100, 0.97, 1, migrating), FINDING_LOSS);
}

static void test_a_server_that_gets_no_more_done_must_answer_sooner(void **state)
{
    assert_int_equal(conclude(100, 1, 1, server), FINDING_LATENCY);
    assert_int_equal(conclude(4, 1, 0.3, server), FINDING_LOWER_LATENCY);
    assert_int_equal(conclude(100, 0.9, 0.3, server), FINDING_LOSS);
    assert_int_equal(conclude(4, 2, 5, server), FINDING_GAIN);
}

static void test_no_amount_of_past_gain_excuses_a_loss(void **state)
{
    Evidence evidence = {0};
    add_pairs(&evidence, 1000, 3, 1, &batch);
    add_pairs(&evidence, 1, 0.7, 1, &batch);
    assert_int_equal(evidence_conclude(&evidence, &batch), FINDING_LOSS);

    evidence = (Evidence){0};
    add_pairs(&evidence, 1000, 1.1, 1, &batch);
    add_pairs(&evidence, 1, 0.95, 1, &batch);
    assert_true(evidence_is_doubted(&evidence, &batch));
    add_pairs(&evidence, 2, 0.95, 1, &batch);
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
    Band band = {2, window_load(&steady)};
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
    Band band = {2, window_load(&steady)};
    for (Plan plan = 0; plan < PLAN_STOCK; plan++)
        add_pairs(&band.plans[plan], 7, 1.2345678, 0.987654, &batch);
    g_autofree char *name = g_strnfill(1000, 'n');
    for (int i = 0; i < MAX_BANDS; i++)
        bands_add(&bands, name, &band);
    g_autoptr(json_object) before = evidence_to_json(&bands);
    const char *text = json_compact(before);
    assert_true(strlen(text) < EVIDENCE_MAX_BYTES);
    assert_true(evidence_parse(text, strlen(text), &bands, NULL));
    const Evidence *stored = &bands_find(&bands, name, 2, &steady)->plans[PLAN_CACHES];
    assert_true(evidence_gain(stored).low == evidence_gain(&band.plans[PLAN_CACHES]).low);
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

    const char *const damages[][3] = {{"\"version\":1", "\"version\":2", "version 2"},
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_interval_may_be_looked_at_after_every_pair),
        cmocka_unit_test(test_the_burden_of_proof_is_on_the_plan),
        cmocka_unit_test(test_a_server_that_gets_no_more_done_must_answer_sooner),
        cmocka_unit_test(test_no_amount_of_past_gain_excuses_a_loss),
        cmocka_unit_test(test_more_messages_count_only_with_more_bytes),
        cmocka_unit_test(test_a_thread_that_holds_up_a_barrier_counts_for_all),
        cmocka_unit_test(test_the_bands_are_bounded_and_those_in_use_stay),
        cmocka_unit_test(test_the_largest_file_opens_again_unchanged),
        cmocka_unit_test(test_version_1_opens_and_a_damaged_copy_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
