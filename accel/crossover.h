/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What a batch costs on the CPU's vectors and on the accelerator, and from what size the accelerator is cheaper. */
#pragma once

#include "accel/channel.h"

/* Entry N is for a batch of 2^N rows. */
typedef struct {
    double cpu_usec[ACCEL_SIZES];
    double accelerator_usec[ACCEL_SIZES];
} BatchCosts;

/* It takes about a second, and fails if the two disagree on any row. The channel must have been sent the model. */
bool crossover_measure(Channel *channel, const Model *model, BatchCosts *costs, GError **error);
/* The least size from which the accelerator is cheaper at every size; 0 if there is none. */
size_t crossover_find(const BatchCosts *costs);
/* For any count from 1 to ACCEL_MAX_ROWS. */
double crossover_estimate_cpu_usec(const BatchCosts *costs, size_t count);
