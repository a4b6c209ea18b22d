/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "model/balancer_model.h"

#include <math.h>

#include "base/error.h"
#include "base/file.h"
#include "model/model_json.h"

#define LATEST_VERSION 1
/* With inputs of at most 32, no sum of weights below this can overflow. */
#define MAX_WEIGHT 500.0

#define X(name, value) name,
const char *const decision_feature_names[DECISION_INPUTS] = {DECISION_FEATURES(X)};
#undef X

/* Made from model/plb_model/shipped-balancer.json by the build. */
extern const unsigned char balancer_shipped_text[];
extern const size_t balancer_shipped_length;

void balancer_model_free(BalancerModel *model)
{
    json_object_put(model->card);
    g_free(model);
}

static bool check_features(const json_object *names, GError **error)
{
    bool same = json_length(names) == DECISION_INPUTS;
    for (size_t i = 0; same && i < DECISION_INPUTS; i++)
        same = g_strcmp0(json_object_get_string(json_object_array_get_idx(names, i)), decision_feature_names[i]) == 0;
    return same || fail(error, "its features are not this plbd's: train again on decisions that it has recorded");
}

static __s64 to_fixed(double value, double one, bool *fits)
{
    *fits &= fabs(value) <= MAX_WEIGHT;
    return *fits ? llround(value * one) : 0;
}

/* The scaling of the inputs goes into the first layer. */
static bool quantise(const Predictor *network, const float *mean, const float *scale, DecisionNet *net, GError **error)
{
    const Layer *hidden = &network->layers[0];
    const Layer *last = &network->layers[1];
    if (network->depth != 2 || hidden->outputs > DECISION_HIDDEN)
        return fail(error, "it should have one hidden layer, of at most %d units", DECISION_HIDDEN);
    bool fits = true;
    for (size_t unit = 0; unit < hidden->outputs; unit++) {
        double bias = hidden->bias[unit];
        for (size_t input = 0; input < DECISION_INPUTS; input++) {
            double weight = (double)hidden->weights[input][unit] / scale[input];
            net->weights[unit][input] = to_fixed(weight, DECISION_WEIGHT_ONE, &fits);
            bias -= weight * mean[input];
        }
        net->biases[unit] = to_fixed(bias, (double)DECISION_WEIGHT_ONE * DECISION_ONE, &fits);
        net->outputs[unit] = to_fixed(last->weights[unit][0], DECISION_WEIGHT_ONE, &fits);
    }
    net->output_bias = to_fixed(last->bias[0], (double)DECISION_WEIGHT_ONE * DECISION_WEIGHT_ONE, &fits);
    return fits || fail(error, "a weight is too large for fixed point: the limit is %g", MAX_WEIGHT);
}

BalancerModel *balancer_model_parse(const char *text, size_t length, GError **error)
{
    g_autoptr(json_object) root = json_parse_format(text, length, BALANCER_MODEL_FORMAT, LATEST_VERSION, error);
    if (!root)
        g_prefix_error(error, NOT_A_MODEL);
    g_autoptr(BalancerModel) model = g_new0(BalancerModel, 1);
    g_auto(Predictor) network = {0};
    float mean[DECISION_INPUTS] = {0};
    float scale[DECISION_INPUTS] = {0};
    if (!root || !check_features(json_get(root, "features"), error) ||
        !model_json_scaling(root, DECISION_INPUTS, mean, scale, error) ||
        !model_json_network(json_get(json_get(root, "networks"), "near"), "near", DECISION_INPUTS, &network, error) ||
        !quantise(&network, mean, scale, &model->net, error))
        return NULL;
    model->card = json_object_get(json_get(root, "card"));
    return g_steal_pointer(&model);
}

BalancerModel *balancer_model_load(const char *path, GError **error)
{
    if (!path)
        return balancer_model_parse((const char *)balancer_shipped_text, balancer_shipped_length, error);
    g_autoptr(GError) cause = NULL;
    g_autoptr(GString) text = file_read(path, MODEL_MAX_BYTES, &cause);
    BalancerModel *model = text ? balancer_model_parse(text->str, text->len, &cause) : NULL;
    if (!model)
        fail_usage(error, "cannot use the model %s: %s", path, cause->message);
    return model;
}
