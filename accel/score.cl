/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What model/inference_lanes.inc computes, with a work-item for each row. flat_model.h comes before this text. */

#define MAX_LOGIT 80.0f

float sum_trees(global const FlatPredictor *forest, global const float *row)
{
    float sum = 0;
    for (int i = 0; i < forest->tree_count; i++) {
        global const FlatTree *tree = &forest->trees[i];
        int fork = 0;
        for (int leaves = 1; leaves < TREE_LEAVES; leaves *= 2)
            fork = 2 * fork + 2 - (row[tree->columns[fork]] <= tree->thresholds[fork]);
        sum += tree->leaves[fork - TREE_FORKS];
    }
    return sum;
}

float run_network(global const FlatModel *model, global const FlatPredictor *network, global const float *row)
{
    float inputs[MODEL_MAX_WIDTH];
    float outputs[MODEL_MAX_WIDTH];
    for (int i = 0; i < model->width; i++)
        inputs[i] = (row[model->columns[i]] - model->mean[i]) * model->gain[i];
    for (int depth = 0; depth < network->depth; depth++) {
        global const FlatLayer *layer = &network->layers[depth];
        for (int first = 0; first < layer->outputs; first += 16) {
            float16 sums = vload16(0, layer->bias + first);
            for (int i = 0; i < layer->inputs; i++)
                sums += inputs[i] * vload16(0, layer->weights[i] + first);
            vstore16(sums, 0, outputs + first);
        }
        for (int i = 0; i < layer->outputs; i++)
            inputs[i] = outputs[i] > 0 ? outputs[i] : 0;
    }
    return outputs[0];
}

kernel void score(global const FlatModel *model, global const float *rows, global float *risks, uint count)
{
    size_t index = get_global_id(0);
    if (index >= count)
        return;
    global const float *row = rows + index * INPUT_COUNT;
    for (int target = 0; target < TARGET_COUNT; target++) {
        global const FlatPredictor *predictor = &model->predictors[target];
        float logit = predictor->depth > 0 ? run_network(model, predictor, row) : sum_trees(predictor, row);
        /* NaN ends as the least chance. A device's division need not round correctly, and so could pass 1. */
        risks[index * TARGET_COUNT + target] = fmin(1 / (1 + exp(-fmax(logit, -MAX_LOGIT))), 1.0f);
    }
}
