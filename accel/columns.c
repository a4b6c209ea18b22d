/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "accel/columns.h"

static void add_input(Columns *columns, const Model *model, size_t input)
{
    int place = 0;
    while (place < columns->count && columns->sources[place] != model->inputs[input])
        place++;
    columns->sources[place] = model->inputs[input];
    columns->places[input] = place;
    columns->count = MAX(columns->count, place + 1);
}

Columns columns_find(const Model *model)
{
    Columns columns = {0};
    /* No transfer may be empty. */
    add_input(&columns, model, 0);
    for (const Predictor *predictor = model->predictors; predictor < model->predictors + TARGET_COUNT; predictor++) {
        for (size_t input = 0; predictor->depth > 0 && input < model->width; input++)
            add_input(&columns, model, input);
        for (size_t i = 0; i < predictor->tree_count * TREE_FORKS; i++)
            add_input(&columns, model, (size_t)predictor->trees[i / TREE_FORKS].inputs[i % TREE_FORKS]);
    }
    return columns;
}
