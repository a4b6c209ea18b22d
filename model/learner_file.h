/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What has been learned on site, as JSON. docs/formats.md describes the file. */
#pragma once

#include "model/learner.h"

#define LEARNER_FORMAT "plbd-learned"

/* `model` is the one that it corrects. */
json_object *learner_to_json(const Learner *learner, const Model *model);
/* What was learned for another model gives an empty learner. On failure `learner` is unchanged. */
bool learner_parse(const char *text, size_t length, const Model *model, Learner *learner, GError **error);
/* For each target: how many outcomes it has learned from, and the inputs that it weighs most. */
void learner_describe(const Learner *learner, json_object *object);
