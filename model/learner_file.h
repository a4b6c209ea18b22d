/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What has been learned on site, as JSON.
 *
 * - format, version: `"plbd-learned"` and 1.
 * - model: a checksum of the model that it corrects. With any other model, learning starts afresh.
 * - forced, any: each has the number of `outcomes` learned from, and `terms`.
 * - terms: for each input by name, for the model's logit as `model`, and for `constant`: its mean, its variance,
 *   its weight for one standard deviation, the sum of its squared gradients, and the number of readings behind its
 *   mean. A missing term has zeroes, and an unknown one is skipped. */
#pragma once

#include "model/learner.h"

#define LEARNER_FORMAT "plbd-learned"

/* `model` is the one that it corrects. */
json_object *learner_to_json(const Learner *learner, const Model *model);
/* What was learned for another model gives an empty learner. On failure `learner` is unchanged. */
bool learner_parse(const char *text, size_t length, const Model *model, Learner *learner, GError **error);
/* For each target: how many outcomes it has learned from, and the inputs that it weighs most. */
void learner_describe(const Learner *learner, json_object *object);
