/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "model/model_json.h"

#include <math.h>

#include "base/error.h"

#define MAX_MAGNITUDE 1e6

bool model_json_numbers(const json_object *array, size_t count, const char *what, float *numbers, GError **error)
{
    if (json_length(array) != count)
        return fail(error, "%s should have %zu numbers, not %zu", what, count, json_length(array));
    for (size_t i = 0; i < count; i++) {
        const json_object *number = json_object_array_get_idx(array, i);
        bool is_number = json_object_is_type(number, json_type_double) || json_object_is_type(number, json_type_int);
        if (!is_number || !(fabs(json_object_get_double(number)) <= MAX_MAGNITUDE))
            return fail(error, "%s holds something other than a number within %g of zero", what, MAX_MAGNITUDE);
        numbers[i] = (float)json_object_get_double(number);
    }
    return true;
}

bool model_json_scaling(const json_object *root, size_t count, float *mean, float *scale, GError **error)
{
    if (!model_json_numbers(json_get(root, "mean"), count, "mean", mean, error) ||
        !model_json_numbers(json_get(root, "scale"), count, "scale", scale, error))
        return false;
    for (size_t i = 0; i < count; i++)
        if (scale[i] <= 0)
            return fail(error, "scale must be positive");
    return true;
}

static bool read_layer(const json_object *source, size_t inputs, Layer *layer, GError **error)
{
    const json_object *weights = json_get(source, "weights");
    layer->inputs = inputs;
    layer->outputs = json_length(json_get(source, "bias"));
    if (layer->outputs == 0 || layer->outputs > MODEL_MAX_WIDTH || json_length(weights) != inputs)
        return fail(error, "a layer should have %zu rows of weights and 1 to %d biases", inputs, MODEL_MAX_WIDTH);
    layer->weights = g_malloc0_n(inputs, sizeof *layer->weights);
    for (size_t i = 0; i < inputs; i++)
        if (!model_json_numbers(json_object_array_get_idx(weights, i), layer->outputs, "a row of weights",
                                layer->weights[i], error))
            return false;
    return model_json_numbers(json_get(source, "bias"), layer->outputs, "bias", layer->bias, error);
}

bool model_json_network(const json_object *layers, const char *name, size_t width, Predictor *network, GError **error)
{
    network->depth = json_length(layers);
    if (network->depth == 0 || network->depth > MODEL_MAX_LAYERS)
        return fail(error, "network %s should have 1 to %d layers", name, MODEL_MAX_LAYERS);
    for (size_t i = 0; i < network->depth; i++) {
        if (!read_layer(json_object_array_get_idx(layers, i), width, &network->layers[i], error))
            return false;
        width = network->layers[i].outputs;
    }
    return width == 1 || fail(error, "network %s should end in one output", name);
}

void predictor_clear(Predictor *predictor)
{
    for (int i = 0; i < MODEL_MAX_LAYERS; i++)
        g_free(predictor->layers[i].weights);
    g_free(predictor->trees);
}
