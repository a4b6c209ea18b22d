/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "model/model.h"

#include "base/error.h"
#include "base/file.h"
#include "model/model_json.h"

#define LATEST_VERSION 2

G_STATIC_ASSERT(INPUT_COUNT <= MODEL_MAX_WIDTH);

const char *const target_names[TARGET_COUNT] = {"forced", "any"};

/* Made from model/plb_model/shipped.json by the build. */
extern const unsigned char model_shipped_text[];
extern const size_t model_shipped_length;

void model_free(Model *model)
{
    for (int target = 0; target < TARGET_COUNT; target++)
        predictor_clear(&model->predictors[target]);
    json_object_put(model->card);
    g_bytes_unref(model->text);
    g_free(model);
}

static bool read_inputs(const json_object *root, Model *model, GError **error)
{
    const json_object *names = json_get(root, "features");
    model->width = json_length(names);
    if (model->width == 0 || model->width > MODEL_MAX_WIDTH)
        return fail(error, "it should name 1 to %d features", MODEL_MAX_WIDTH);
    for (size_t i = 0; i < model->width; i++) {
        const char *name = json_object_get_string(json_object_array_get_idx(names, i)) ?: "";
        model->inputs[i] = feature_find(name);
        if (model->inputs[i] < 0)
            return fail(error, "this plbd has no feature \"%.40s\": train again on its traces", name);
    }
    return model_json_scaling(root, model->width, model->mean, model->scale, error);
}

static bool read_tree(const json_object *source, size_t width, Tree *tree, GError **error)
{
    float inputs[TREE_FORKS];
    if (!model_json_numbers(json_get(source, "inputs"), TREE_FORKS, "a tree's inputs", inputs, error))
        return false;
    for (int fork = 0; fork < TREE_FORKS; fork++) {
        tree->inputs[fork] = (int32_t)inputs[fork];
        if (inputs[fork] < 0 || inputs[fork] >= (float)width || inputs[fork] != (float)tree->inputs[fork])
            return fail(error, "a tree's inputs should be whole numbers from 0 to %zu", width - 1);
    }
    return model_json_numbers(json_get(source, "thresholds"), TREE_FORKS, "a tree's thresholds", tree->thresholds,
                              error) &&
           model_json_numbers(json_get(source, "leaves"), TREE_LEAVES, "a tree's leaves", tree->leaves, error);
}

static bool read_predictor(const json_object *root, const char *name, size_t width, Predictor *predictor,
                           GError **error)
{
    const json_object *trees = json_get(json_get(root, "forests"), name);
    if (!trees)
        return model_json_network(json_get(json_get(root, "networks"), name), name, width, predictor, error);
    predictor->tree_count = json_length(trees);
    if (predictor->tree_count == 0 || predictor->tree_count > MODEL_MAX_TREES)
        return fail(error, "forest %s should have 1 to %d trees", name, MODEL_MAX_TREES);
    predictor->trees = g_new(Tree, predictor->tree_count);
    for (size_t i = 0; i < predictor->tree_count; i++)
        if (!read_tree(json_object_array_get_idx(trees, i), width, &predictor->trees[i], error))
            return false;
    return true;
}

Model *model_parse(const char *text, size_t length, GError **error)
{
    g_autoptr(json_object) root = json_parse_format(text, length, MODEL_FORMAT, LATEST_VERSION, error);
    g_autoptr(Model) model = g_new0(Model, 1);
    if (!root)
        g_prefix_error(error, NOT_A_MODEL);
    if (!root || !read_inputs(root, model, error))
        return NULL;
    for (int target = 0; target < TARGET_COUNT; target++)
        if (!read_predictor(root, target_names[target], model->width, &model->predictors[target], error))
            return NULL;
    model->card = json_object_get(json_get(root, "card"));
    model->text = g_bytes_new(text, length);
    model->checksum = g_string_hash(&(GString){(char *)text, length});
    return g_steal_pointer(&model);
}

Model *model_load(const char *path, GError **error)
{
    if (!path)
        return model_parse((const char *)model_shipped_text, model_shipped_length, error);
    g_autoptr(GError) cause = NULL;
    g_autoptr(GString) text = file_read(path, MODEL_MAX_BYTES, &cause);
    Model *model = text ? model_parse(text->str, text->len, &cause) : NULL;
    if (!model)
        fail_usage(error, "cannot use the model %s: %s", path, cause->message);
    return model;
}

void model_describe(const Model *model, json_object *object)
{
    json_object *features = json_set_array(object, "features");
    for (size_t i = 0; i < model->width; i++)
        json_object_array_add(features, json_object_new_string(feature_inputs()[model->inputs[i]].name));
    json_object *kinds = json_set_object(object, "kinds");
    for (int target = 0; target < TARGET_COUNT; target++) {
        size_t depth = model->predictors[target].depth;
        json_set_text(kinds, target_names[target], depth == 0 ? "trees" : depth == 1 ? "linear" : "mlp");
    }
    json_object_object_add(object, "card", json_object_get(model->card));
}
