/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Evaluates a model on many rows at once, a row to each lane of the widest vectors that this CPU has. */
#pragma once

#include "model/model.h"

/* Both risks are from 0 to 1, whatever a row holds. */
typedef void Inference(const Model *model, const FeatureRow *const *rows, size_t count, Risk *risks);

/* Rows to be scored, and room for a risk for each. */
typedef struct {
    const FeatureRow **rows;
    size_t count;
    Risk *risks;
} Batch;

typedef struct {
    const char *name;
    Inference *predict;
} InstructionSet;

/* Those that this CPU has, the fastest first. The list ends with a NULL name. */
const InstructionSet *inference_sets(void);

/* With the fastest. */
Inference model_predict;

/* For each of the model's inputs, how much of the row's greater risk would go if that input were at its mean. */
void model_weigh_inputs(const Model *model, const FeatureRow *row, float effects[MODEL_MAX_WIDTH]);
