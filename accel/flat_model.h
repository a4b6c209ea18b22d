/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A Model without pointers, as it lies in the device's memory. This is C and OpenCL C at once: whoever includes it has
 * defined the limits of model/model.h. Neighbouring work-items take neighbouring units or trees, so those come last. */

typedef struct {
    int inputs;
    int outputs;
    float weights[MODEL_MAX_WIDTH][MODEL_MAX_WIDTH];
    float bias[MODEL_MAX_WIDTH];
} FlatLayer;

typedef struct {
    int depth;
    int tree_count;
    FlatLayer layers[MODEL_MAX_LAYERS];
    int columns[TREE_FORKS][MODEL_MAX_TREES]; /* of a row */
    float thresholds[TREE_FORKS][MODEL_MAX_TREES];
    float leaves[TREE_LEAVES][MODEL_MAX_TREES];
} FlatPredictor;

typedef struct {
    int row_width;
    int width;
    int columns[MODEL_MAX_WIDTH];
    float mean[MODEL_MAX_WIDTH];
    float gain[MODEL_MAX_WIDTH];
    FlatPredictor predictors[TARGET_COUNT];
} FlatModel;
