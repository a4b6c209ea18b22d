/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the readers of the two kinds of model file share. */
#pragma once

#include "model/model.h"

#define NOT_A_MODEL "give a model that plb-model has made, as "

/* Exactly `count` numbers, none of them huge. `what` is for the message. */
bool model_json_numbers(const json_object *array, size_t count, const char *what, float *numbers, GError **error);
/* `mean` and `scale`, for `count` inputs. */
bool model_json_scaling(const json_object *root, size_t count, float *mean, float *scale, GError **error);
/* Layers that take `width` inputs and end in one output. Even on failure, the predictor must be cleared. */
bool model_json_network(const json_object *layers, const char *name, size_t width, Predictor *network, GError **error);

void predictor_clear(Predictor *predictor);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Predictor, predictor_clear)
