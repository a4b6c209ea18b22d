/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The columns of a FeatureRow that a model reads, which are all that cross the bus. */
#pragma once

#include "model/model.h"

typedef struct {
    int count;
    int sources[INPUT_COUNT];    /* for each, its index in a FeatureRow */
    int places[MODEL_MAX_WIDTH]; /* for each input of the model that is read, its column */
} Columns;

Columns columns_find(const Model *model);
