/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Learning on site, and the rule that stands in for the model. All threads and their IPC are simulated. */
#include "tests/unit/check.h"

#include <math.h>

#include "bench/forecast_step.h"
#include "model/learner_file.h"

#define TICK_USEC 50000
#define TICKS_A_MINUTE 1200
#define THREADS 4
#define LOW_IPC 0.6F
#define HIGH_IPC 1.8F

typedef struct {
    Model *model;
    Forecaster *forecaster;
    Snapshot *snapshot;
    GRand *random;
    ForecastMode mode;
    ThreadSample threads[THREADS];
} Site;

static void site_clear(Site *site)
{
    model_free(site->model);
    forecaster_free(site->forecaster);
    snapshot_free(site->snapshot);
    g_rand_free(site->random);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Site, site_clear)

/* With busy threads, and a model that always gives that logit. */
static Site make_site(double logit)
{
    g_autofree char *text = g_strdup_printf(
        "{\"format\": \"plbd-model\", \"version\": 1, \"features\": [\"run\"], \"mean\": [0], \"scale\": [1], "
        "\"networks\": {\"forced\": [{\"weights\": [[0]], \"bias\": [%g]}], "
        "\"any\": [{\"weights\": [[0]], \"bias\": [%g]}]}}",
        logit, logit);
    Site site = {model_parse(text, strlen(text), NULL), forecaster_new(), snapshot_new(1),
                 g_rand_new_with_seed(PROPERTY_SEED)};
    for (int i = 0; i < THREADS; i++)
        site.threads[i] = (ThreadSample){.id = {i + 1}, .run_ns = TICK_USEC * 1000};
    return site;
}

static const Risk *tick(Site *site)
{
    CpuSet online = cpus_of("0");
    snapshot_begin(site->snapshot, site->snapshot->time_usec + TICK_USEC);
    site->snapshot->traced = true;
    g_array_append_vals(site->snapshot->threads, site->threads, THREADS);
    return forecast_step(site->forecaster, site->model, site->mode, site->snapshot, &online);
}

/* Each thread's IPC is low or high for some ticks at a time. It is pulled in the next tick with one of those chances.
 * Gives the mean risk at a low IPC over the last minute, less that at a high one. */
static double run_with_ipc(Site *site, int minutes, double chance_if_low, double chance_if_high)
{
    double sums[2] = {0};
    double counts[2] = {0};
    for (int ticks = 0; ticks < minutes * TICKS_A_MINUTE; ticks++) {
        for (ThreadSample *thread = site->threads; thread < site->threads + THREADS; thread++) {
            bool was_low = thread->ipc < 1;
            bool is_low = g_rand_double(site->random) < 0.2 ? !was_low : was_low;
            thread->migrations[CAUSE_FORCED] = g_rand_double(site->random) < (was_low ? chance_if_low : chance_if_high);
            thread->has_ipc = true;
            thread->ipc = (is_low ? LOW_IPC : HIGH_IPC) + (float)g_rand_double_range(site->random, -0.3, 0.3);
        }
        const Risk *risks = tick(site);
        for (int i = 0; ticks >= (minutes - 1) * TICKS_A_MINUTE && i < THREADS; i++) {
            sums[site->threads[i].ipc < 1] += risks[i].forced;
            counts[site->threads[i].ipc < 1]++;
        }
    }
    return sums[1] / counts[1] - sums[0] / counts[0];
}

static void test_an_ipc_that_predicts_is_picked_up(void **state)
{
    g_auto(Site) site = make_site(-1.5);
    /* Over two ticks, those chances come to 0.33 and 0.07. */
    assert_float_equal(run_with_ipc(&site, 2, 0.2, 0.02), 0.26, 0.05);
    g_autoptr(json_object) described = json_object_new_object();
    learner_describe(&site.forecaster->learner, described);
    assert_true(json_get_number(json_get(json_get(described, "forced"), "weights"), "ipc") < -0.2);
}

static void test_an_ipc_that_does_not_predict_is_ignored(void **state)
{
    g_auto(Site) site = make_site(-1.5);
    assert_float_equal(run_with_ipc(&site, 2, 0.11, 0.11), 0, 0.025);
    const Score *score = &site.forecaster->scorecard.scores[TARGET_FORCED];
    assert_true(!site.forecaster->uses_rule[TARGET_FORCED] && score->model_error < score->rule_error);
}

static void test_what_has_ceased_to_predict_is_unlearned(void **state)
{
    g_auto(Site) site = make_site(-1.5);
    run_with_ipc(&site, 10, 0.2, 0.02);
    assert_float_equal(run_with_ipc(&site, 10, 0.11, 0.11), 0, 0.04);
}

static void test_the_model_as_trained_learns_nothing(void **state)
{
    g_auto(Site) site = make_site(-1.5);
    site.mode = FORECAST_MODEL;
    assert_float_equal(run_with_ipc(&site, 1, 0.2, 0.02), 0, 1e-6);
}

/* As when each migration starts a lease, or a trial's free window ends. */
static void test_holding_those_that_migrate_does_not_hide_their_migrations(void **state)
{
    g_auto(Site) site = make_site(-1.5);
    double sum = 0;
    double count = 0;
    for (int ticks = 0; ticks < 3 * TICKS_A_MINUTE; ticks++) {
        for (ThreadSample *thread = site.threads; thread < site.threads + THREADS; thread++) {
            thread->narrowed = thread->migrations[CAUSE_PULL] > 0;
            thread->migrations[CAUSE_PULL] = !thread->narrowed && g_rand_double(site.random) < 0.2;
        }
        float risk = tick(&site)->any;
        bool counts =
            ticks >= 2 * TICKS_A_MINUTE && !site.threads[0].narrowed && !site.threads[0].migrations[CAUSE_PULL];
        sum += counts ? risk : 0;
        count += counts;
    }
    assert_float_equal(sum / count, 1 - 0.8 * 0.8, 0.04);
}

static void test_a_model_that_does_worse_gives_way_to_the_rule_until_it_has_learned(void **state)
{
    g_auto(Site) site = make_site(-5);
    const Score *score = &site.forecaster->scorecard.scores[TARGET_ANY];
    for (int i = 0; i < THREADS; i++)
        site.threads[i].narrowed = true;
    for (int ticks = 0; ticks < 200; ticks++)
        assert_float_equal(tick(&site)->any + score->forecasts, 0, 0);
    site.threads[0].narrowed = false;
    site.threads[0].migrations[CAUSE_PULL] = 1;
    assert_true(tick(&site)->any < 0.01);
    for (int ticks = 0; ticks < 100; ticks++)
        tick(&site);
    assert_in_range(score->migrations, 48, 50);
    assert_float_equal(tick(&site)->any, 1 - expf(-2), 1e-3);
    assert_true(site.forecaster->uses_rule[TARGET_ANY] && !site.forecaster->uses_rule[TARGET_FORCED]);

    site.threads[0].migrations[CAUSE_PULL] = 0;
    run_with_ipc(&site, 1, 0.11, 0.11);
    site.threads[1].narrowed = site.threads[2].narrowed = site.threads[3].narrowed = false;
    run_with_ipc(&site, 20, 0.11, 0.11);
    assert_false(site.forecaster->uses_rule[TARGET_ANY]);
    forecaster_forget(site.forecaster);
    assert_true(tick(&site)->any < 0.01);
}

static void test_a_tick_learns_from_a_bounded_sample_that_reaches_every_thread(void **state)
{
    g_auto(Site) site = make_site(-1.5);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    CpuSet online = cpus_of("0");
    const int threads = 1000;
    for (int ticks = 0; ticks < 40; ticks++) {
        snapshot_begin(site.snapshot, site.snapshot->time_usec + TICK_USEC);
        for (int tid = 1; tid <= threads; tid++)
            g_array_append_vals(site.snapshot->threads, &(ThreadSample){.id = {tid}, .run_ns = TICK_USEC * 1000}, 1);
        forecast_step(site.forecaster, site.model, FORECAST_AUTO, site.snapshot, &online);
        assert_in_range(site.forecaster->followup.settled->len, 0, 32);
        ARRAY_FOREACH (Forecast, forecast, site.forecaster->followup.settled)
            g_hash_table_add(seen, GINT_TO_POINTER(forecast->thread.tid));
    }
    assert_int_equal(g_hash_table_size(seen), threads);
    /* None of those ticks was traced. */
    assert_float_equal(site.forecaster->learner.corrections[TARGET_FORCED].outcomes, 0, 0);
}

static void test_a_forecast_is_not_judged_by_what_follows_a_gap(void **state)
{
    g_auto(Site) site = make_site(-1.5);
    tick(&site);
    site.snapshot->time_usec += TICK_USEC;
    site.threads[0].migrations[CAUSE_PULL] = 1;
    tick(&site);
    tick(&site);
    assert_float_equal(site.forecaster->learner.corrections[TARGET_ANY].outcomes, 0, 0);
    tick(&site);
    assert_float_equal(site.forecaster->learner.corrections[TARGET_ANY].outcomes, THREADS, 0);
}

static Risk correct(const Learner *learner, const FeatureRow *row, float risk)
{
    Risk risks = {risk, risk};
    learner_correct(learner, &row, 1, &risks);
    return risks;
}

static void test_what_was_learned_is_stored_for_its_own_model_alone(void **state)
{
    g_auto(Site) site = make_site(-1.5);
    g_auto(Site) other = make_site(-2);
    run_with_ipc(&site, 1, 0.2, 0.02);
    g_autoptr(json_object) root = learner_to_json(&site.forecaster->learner, site.model);
    const char *text = json_compact(root);
    const FeatureRow *row = site.forecaster->rows;
    Learner stored;
    assert_true(learner_parse(text, strlen(text), site.model, &stored, NULL));
    assert_true(fabsf(correct(&stored, row, 0.2F).forced - 0.2F) > 0.02F);
    assert_float_equal(correct(&stored, row, 0.2F).forced, correct(&site.forecaster->learner, row, 0.2F).forced, 1e-4);
    assert_true(learner_parse(text, strlen(text), other.model, &stored, NULL));
    assert_float_equal(correct(&stored, row, 0.2F).forced, 0.2, 1e-6);
}

static void test_version_1_opens_and_computes(void **state)
{
    g_autofree char *text = read_sample("learned-v1.json");
    Learner learner;
    assert_true(learner_parse(text, strlen(text), &(Model){.checksum = 7}, &learner, NULL));
    /* That IPC is two deviations above its mean, so the logits are 0 - 1 + 0.25, and 0 + 1. */
    Risk risk = correct(
        &learner, &(FeatureRow){.values = {[FEATURE_TRACED] = 1, [FEATURE_HAS_IPC] = 1, [FEATURE_IPC] = 2}}, 0.5F);
    assert_float_equal(risk.forced, 0.32082130, 1e-5);
    assert_float_equal(risk.any, 0.73105858, 1e-5);
    /* A source that is lost counts for nothing, and without BPF the forced risk is not corrected at all. */
    risk = correct(&learner, &(FeatureRow){.values = {[FEATURE_TRACED] = 1}}, 0.5F);
    assert_float_equal(risk.forced, 0.56217650, 1e-5);
    assert_float_equal(correct(&learner, &(FeatureRow){0}, 0.5F).forced, 0.5, 0);
}

static void test_a_damaged_file_is_refused_or_still_gives_chances(void **state)
{
    g_autofree char *original = read_sample("learned-v1.json");
    g_autoptr(GRand) random = g_rand_new_with_seed(PROPERTY_SEED);
    const FeatureRow row = {.values = {[FEATURE_TRACED] = 1, [FEATURE_HAS_IPC] = 1, [FEATURE_IPC] = 1e6F}};
    int accepted = 0;
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        g_autoptr(GString) text = mutated(random, original);
        g_autoptr(GError) error = NULL;
        Learner learner = {0};
        bool parsed = learner_parse(text->str, text->len, &(Model){.checksum = 7}, &learner, &error);
        assert_true(parsed == (error == NULL));
        accepted += parsed;
        learner_learn(&learner, TARGET_FORCED, &row, 0, (Aftermath){round % 2, 1.5F});
        Risk risk = correct(&learner, &row, 1);
        assert_true(risk.any >= 0 && risk.any <= 1 && risk.forced >= 0 && risk.forced <= 1);
    }
    assert_in_range(accepted, 1, PROPERTY_ROUNDS - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_ipc_that_predicts_is_picked_up),
        cmocka_unit_test(test_an_ipc_that_does_not_predict_is_ignored),
        cmocka_unit_test(test_what_has_ceased_to_predict_is_unlearned),
        cmocka_unit_test(test_the_model_as_trained_learns_nothing),
        cmocka_unit_test(test_holding_those_that_migrate_does_not_hide_their_migrations),
        cmocka_unit_test(test_a_model_that_does_worse_gives_way_to_the_rule_until_it_has_learned),
        cmocka_unit_test(test_a_tick_learns_from_a_bounded_sample_that_reaches_every_thread),
        cmocka_unit_test(test_a_forecast_is_not_judged_by_what_follows_a_gap),
        cmocka_unit_test(test_what_was_learned_is_stored_for_its_own_model_alone),
        cmocka_unit_test(test_version_1_opens_and_computes),
        cmocka_unit_test(test_a_damaged_file_is_refused_or_still_gives_chances),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
