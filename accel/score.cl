/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What model/inference_lanes.inc computes. A work-group scores one row, and its LANES work-items share the trees and
 * the units. flat_model.h comes before this text. */

#define MAX_LOGIT 80.0f
#define EACH_OF_MINE(index, count) for (int index = get_local_id(0); index < (count); index += LANES)

float sum_my_trees(global const FlatPredictor *forest, local const float *row)
{
    float sum = 0;
    EACH_OF_MINE(tree, forest->tree_count) {
        int fork = 0;
        for (int leaves = 1; leaves < TREE_LEAVES; leaves *= 2)
            fork = 2 * fork + 2 - (row[forest->columns[fork][tree]] <= forest->thresholds[fork][tree]);
        sum += forest->leaves[fork - TREE_FORKS][tree];
    }
    return sum;
}

void run_my_units(global const FlatLayer *layer, bool is_last, local const float *inputs, local float *outputs)
{
    EACH_OF_MINE(unit, layer->outputs) {
        float sum = layer->bias[unit];
        for (int i = 0; i < layer->inputs; i++)
            sum += inputs[i] * layer->weights[i][unit];
        outputs[unit] = sum > 0 || is_last ? sum : 0;
    }
}

kernel void score(global const FlatModel *model, global const float *rows, global float *risks)
{
    local float row[INPUT_COUNT];
    /* For each target, a network's inputs and the outputs of each layer; or each lane's part of a forest's sum. */
    local float values[TARGET_COUNT][MODEL_MAX_LAYERS + 1][MODEL_MAX_WIDTH];
    local float parts[TARGET_COUNT][LANES];
    size_t index = get_group_id(0);
    EACH_OF_MINE(column, model->row_width)
        row[column] = rows[index * model->row_width + column];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int target = 0; target < TARGET_COUNT; target++) {
        parts[target][get_local_id(0)] = sum_my_trees(&model->predictors[target], row);
        EACH_OF_MINE(input, model->predictors[target].depth > 0 ? model->width : 0)
            values[target][0][input] = (row[model->columns[input]] - model->mean[input]) * model->gain[input];
    }
    for (int depth = 0; depth < MODEL_MAX_LAYERS; depth++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int target = 0; target < TARGET_COUNT; target++) {
            global const FlatPredictor *network = &model->predictors[target];
            run_my_units(&network->layers[depth], depth + 1 == network->depth, values[target][depth],
                         values[target][depth + 1]);
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH_OF_MINE(target, TARGET_COUNT) {
        int depth = model->predictors[target].depth;
        float logit = depth > 0 ? values[target][depth][0] : 0;
        for (int lane = 0; lane < LANES; lane++)
            logit += parts[target][lane];
        /* NaN ends as the least chance. A device's division need not round correctly, and so could pass 1. */
        risks[index * TARGET_COUNT + target] = fmin(1 / (1 + exp(-fmax(logit, -MAX_LOGIT))), 1.0f);
    }
}
