/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Both kinds of model file, and that of what was learned on site. */
#include "tests/fuzz/fuzz.h"

#include "model/balancer_model.h"
#include "model/inference.h"
#include "model/learner_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(BalancerModel) balancer_model = balancer_model_parse((const char *)data, size, NULL);
    /* The sanitizer sees an overflow. */
    BalanceDecision extreme;
    memset(&extreme, 0xff, sizeof extreme);
    g_assert_true(!balancer_model || decision_score(&balancer_model->net, &extreme) > INT64_MIN);

    Learner learner = {0};
    Risk corrected = {0.5F, 0.5F};
    learner_parse((const char *)data, size, &(Model){.checksum = 7}, &learner, NULL);
    learner_learn(&learner, TARGET_ANY, &(FeatureRow){0}, 0.5F, (Aftermath){true, 1});
    learner_correct(&learner, &(const FeatureRow *){&(FeatureRow){0}}, 1, &corrected);
    g_assert_true(corrected.any >= 0 && corrected.any <= 1);

    g_autoptr(GError) error = NULL;
    g_autoptr(Model) model = model_parse((const char *)data, size, &error);
    if (!fuzz_succeeded(model, error))
        return 0;
    FeatureRow row;
    for (int input = 0; input < INPUT_COUNT; input++)
        row.values[input] = (float)(int8_t)data[(size_t)input % size];
    Risk risk;
    model_predict(model, &(const FeatureRow *){&row}, 1, &risk);
    g_assert_true(risk.forced >= 0 && risk.forced <= 1 && risk.any >= 0 && risk.any <= 1);
    return 0;
}
