/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The model that plb-model trains: for each risk, a small network or a forest. docs/formats.md describes the file. */
#pragma once

#include "base/features.h"
#include "base/json.h"

#define MODEL_FORMAT "plbd-model"
#define MODEL_MAX_BYTES (1024 * 1024)
#define MODEL_MAX_WIDTH 64
#define MODEL_MAX_LAYERS 4
#define MODEL_MAX_TREES 1000
#define TREE_FORKS 7
#define TREE_LEAVES 8

typedef enum {
    TARGET_FORCED,
    TARGET_ANY,
    TARGET_COUNT,
} Target;

extern const char *const target_names[TARGET_COUNT];

static inline float *risk_of(Risk *risks, Target target)
{
    return target == TARGET_FORCED ? &risks->forced : &risks->any;
}

typedef struct {
    size_t inputs;
    size_t outputs;
    float (*weights)[MODEL_MAX_WIDTH]; /* a row for each input, filled up with zeroes */
    float bias[MODEL_MAX_WIDTH];
} Layer;

/* Three levels. Fork N goes on to 2N + 1 if its input is at most its threshold, and else to 2N + 2. */
typedef struct {
    int32_t inputs[TREE_FORKS];
    float thresholds[TREE_FORKS];
    float leaves[TREE_LEAVES];
} Tree;

/* Gives a logit: the last of its layers, with ReLU between them; or, if it has none, the sum of its trees. */
typedef struct {
    size_t depth;
    Layer layers[MODEL_MAX_LAYERS];
    size_t tree_count;
    Tree *trees;
} Predictor;

typedef struct {
    size_t width;
    int inputs[MODEL_MAX_WIDTH]; /* indexes into a FeatureRow */
    float mean[MODEL_MAX_WIDTH];
    float scale[MODEL_MAX_WIDTH];
    Predictor predictors[TARGET_COUNT];
    json_object *card; /* or NULL */
    GBytes *text;      /* the file */
    guint checksum;    /* of the file */
} Model;

/* The model in a file, or the built-in one if `path` is NULL. */
Model *model_load(const char *path, GError **error);
Model *model_parse(const char *text, size_t length, GError **error);
void model_free(Model *model);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Model, model_free)

/* Its features, the kind of each predictor, and its card. */
void model_describe(const Model *model, json_object *object);
