/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/unit/check.h"

#include <math.h>

#include "model/history.h"
#include "model/inference.h"

static Risk predict(const Model *model, const FeatureRow *row)
{
    Risk risk;
    model_predict(model, &row, 1, &risk);
    return risk;
}

static void test_version_1_opens_and_computes(void **state)
{
    g_autofree char *text = read_sample("model-v1.json");
    g_autoptr(Model) model = model_parse(text, strlen(text), NULL);
    assert_non_null(model);
    FeatureRow row = {.values = {[FEATURE_WAIT] = 1, [FEATURE_MIGRATION_RATE] = 3}};
    /* The inputs are 1 and 2, the hidden units 2.5 and nothing, and the logits -2 and 1.5. */
    Risk risk = predict(model, &row);
    assert_float_equal(risk.forced, 0.11920292, 1e-6);
    assert_float_equal(risk.any, 0.81757448, 1e-6);
}

static void test_version_2_opens_and_computes(void **state)
{
    g_autofree char *text = read_sample("model-v2.json");
    g_autoptr(Model) model = model_parse(text, strlen(text), NULL);
    assert_non_null(model);
    /* A value at a threshold goes left. The leaves are the third, 0.5, and the last, 1. */
    Risk risk = predict(model, &(FeatureRow){.values = {[FEATURE_WAIT] = 0.5F, [FEATURE_MIGRATION_RATE] = 3}});
    assert_float_equal(risk.forced, 0.81757448, 1e-6);
    assert_float_equal(risk.any, 0.88079708, 1e-6);
}

static void test_refusals_name_the_cause(void **state)
{
    static const char *const cases[][3] = {
        {"\"version\": 1", "\"version\": 3", "version 3"},
        {"plbd-model", "other", "not of the format"},
        {"\"wait\"", "\"pid\"", "no feature \"pid\""},
        {"[0.5, 1]", "[0.5]", "mean should have 2 numbers"},
        {"[0.5, 1]", "[0.5, NaN]", "mean holds something other than a number"},
        {"[0.5, 1]", "[0.5, \"1\"]", "mean holds something other than a number"},
        {"\"scale\": [0.5,", "\"scale\": [0,", "positive"},
        {"\"any\"", "\"all\"", "network any"},
    };
    g_autofree char *original = read_sample("model-v1.json");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GString) text = g_string_new(original);
        g_autoptr(GError) error = NULL;
        assert_int_equal(g_string_replace(text, cases[i][0], cases[i][1], 1), 1);
        assert_null(model_parse(text->str, text->len, &error));
        assert_mentions(error->message, cases[i][2]);
    }
}

static void test_a_damaged_model_is_refused_or_still_gives_chances(void **state)
{
    g_autofree char *original = read_sample("model-v1.json");
    g_autoptr(GRand) random = g_rand_new_with_seed(PROPERTY_SEED);
    int accepted = 0;
    for (int round = 0; round < 5 * PROPERTY_ROUNDS; round++) {
        g_autoptr(GString) text = mutated(random, original);
        g_autoptr(GError) error = NULL;
        g_autoptr(Model) model = model_parse(text->str, text->len, &error);
        assert_true((model == NULL) == (error != NULL));
        if (!model)
            continue;
        accepted++;
        FeatureRow row = {.values = {[FEATURE_WAIT] = round % 2 ? INFINITY : 0.3F, [FEATURE_MIGRATION_RATE] = -1e30F}};
        Risk risk = predict(model, &row);
        assert_true(risk.any >= 0 && risk.any <= 1 && risk.forced >= 0 && risk.forced <= 1);
    }
    assert_in_range(accepted, 1, 5 * PROPERTY_ROUNDS - 1);
}

static const float *tick(History *history, Snapshot *snapshot, ThreadSample thread)
{
    CpuSet online = cpus_of("0");
    snapshot_begin(snapshot, snapshot->time_usec + 50000);
    g_array_append_val(snapshot->threads, thread);
    return history_update(history, snapshot, &online)->values;
}

static void test_history_follows_the_thread_and_pauses_while_it_is_held(void **state)
{
    g_autoptr(History) history = history_new();
    g_autoptr(Snapshot) snapshot = snapshot_new(1);
    snapshot->traced = true;
    ThreadSample moving = {
        .id = {7, 100}, .run_ns = 25000000, .migrations = {[CAUSE_FORCED] = 1, [CAUSE_AFFINITY] = 5}};
    const float *row = tick(history, snapshot, moving);
    assert_float_equal(row[FEATURE_RUN], 0.5, 1e-5);
    assert_float_equal(row[FEATURE_MIGRATION_RATE], logf(21), 1e-4);
    assert_float_equal(row[FEATURE_HAS_IPC], 0, 0);

    row = tick(history, snapshot, (ThreadSample){.id = {7, 100}, .narrowed = true});
    assert_float_equal(row[FEATURE_FORCED_RATE], logf(21), 1e-4);
    row = tick(history, snapshot, (ThreadSample){.id = {7, 200}});
    assert_float_equal(row[FEATURE_FORCED_RATE], 0, 0);
}

static void test_a_row_has_earlier_ticks_and_zeroes_for_a_missing_source(void **state)
{
    g_autoptr(History) history = history_new();
    g_autoptr(Snapshot) snapshot = snapshot_new(1);
    int before = feature_find("wait_now_1");
    snapshot->traced = true;
    assert_float_equal(tick(history, snapshot, (ThreadSample){.id = {7}, .wait_ns = 10000000})[before], 0.2, 1e-6);
    assert_float_equal(tick(history, snapshot, (ThreadSample){.id = {7}, .wait_ns = 20000000})[before], 0.2, 1e-6);
    snapshot->traced = false;
    const float *row = tick(history, snapshot, (ThreadSample){.id = {7}, .migrations = {[CAUSE_FORCED] = 1}});
    assert_float_equal(row[before], 0.4, 1e-6);
    for (int input = 0; input < INPUT_COUNT; input++)
        if (feature_inputs()[input].source != SOURCE_SCHEDULER)
            assert_float_equal(row[input], 0, 0);
}

static void test_a_pull_is_due_from_the_cpu_that_the_verdicts_name_or_else_the_lightest(void **state)
{
    g_autoptr(History) history = history_new();
    g_autoptr(Snapshot) snapshot = snapshot_new(4);
    CpuSet online = cpus_of("0-3");
    CpuSet some = cpus_of("0,2");
    /* The last is isolated. */
    const CpuSample cpus[] = {{.queue = 2, .load = 2, .balance_interval_msec = 4, .forced_pull_msec = 8},
                              {.queue = 1, .load = 0.5F, .balance_interval_msec = 4, .forced_pull_msec = 200},
                              {.queue = 1, .load = 1, .balance_interval_msec = 4, .forced_pull_msec = 28},
                              {0}};
    const ThreadSample threads[] = {
        {.id = {7}}, {.id = {8}, .verdicts = 1, .puller = 2}, {.id = {9}, .cpu = 1}, {.id = {10}, .allowed = &some}};
    snapshot_begin(snapshot, 50000);
    snapshot->has_timing = true;
    memcpy(snapshot->cpus->data, cpus, sizeof cpus);
    g_array_append_vals(snapshot->threads, threads, G_N_ELEMENTS(threads));
    const FeatureRow *rows = history_update(history, snapshot, &online);
    const float times[] = {200, 28, 28, 28};
    const float parts[] = {0, 0.5F, 0, 0.5F};
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++) {
        assert_float_equal(rows[i].values[FEATURE_FORCED_PULL], log1pf(times[i]), 1e-5);
        assert_float_equal(rows[i].values[FEATURE_PULL_DUE], parts[i], 1e-5);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_version_1_opens_and_computes),
        cmocka_unit_test(test_version_2_opens_and_computes),
        cmocka_unit_test(test_a_row_has_earlier_ticks_and_zeroes_for_a_missing_source),
        cmocka_unit_test(test_a_pull_is_due_from_the_cpu_that_the_verdicts_name_or_else_the_lightest),
        cmocka_unit_test(test_refusals_name_the_cause),
        cmocka_unit_test(test_a_damaged_model_is_refused_or_still_gives_chances),
        cmocka_unit_test(test_history_follows_the_thread_and_pauses_while_it_is_held),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
