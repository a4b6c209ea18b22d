/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "model/learner_file.h"

#include <math.h>

#include "base/error.h"
#include "model/model_json.h"

#define LATEST_VERSION 1
#define SHOWN_INPUTS 4

/* The numbers that the file has for each term. */
enum {
    MEAN,
    VARIANCE,
    WEIGHT,
    CURVATURE,
    READINGS,
    NUMBER_COUNT,
};

static const char *term_name(int term)
{
    if (term < INPUT_COUNT)
        return feature_inputs()[term].name;
    return term == TERM_MODEL ? "model" : "constant";
}

json_object *learner_to_json(const Learner *learner, const Model *model)
{
    json_object *root = json_object_new_object();
    json_set_text(root, "format", LEARNER_FORMAT);
    json_set_int(root, "version", LATEST_VERSION);
    json_set_int(root, "model", model->checksum);
    for (Target target = 0; target < TARGET_COUNT; target++) {
        const Correction *correction = &learner->corrections[target];
        json_object *entry = json_set_object(root, target_names[target]);
        json_set_int(entry, "outcomes", llround(correction->outcomes));
        json_object *terms = json_set_object(entry, "terms");
        for (int term = 0; term < TERM_COUNT; term++) {
            const float numbers[NUMBER_COUNT] = {correction->means[term], correction->variances[term],
                                                 correction->weights[term], correction->curvatures[term],
                                                 correction->readings[term]};
            json_object *array = json_set_array(terms, term_name(term));
            for (int i = 0; i < NUMBER_COUNT; i++)
                json_object_array_add(array, json_new_number(numbers[i]));
        }
    }
    return root;
}

/* Terms are found by name, so that the file outlasts a change in the features. */
static bool read_correction(const json_object *entry, Correction *correction, GError **error)
{
    const json_object *terms = json_get(entry, "terms");
    correction->outcomes = (double)json_get_int(entry, "outcomes");
    if (!json_object_is_type(terms, json_type_object) || correction->outcomes < 0)
        return fail(error, "each risk should have terms, and a count of outcomes");
    for (int term = 0; term < TERM_COUNT; term++) {
        const json_object *array = json_get(terms, term_name(term));
        float numbers[NUMBER_COUNT] = {0};
        if (array && !model_json_numbers(array, NUMBER_COUNT, term_name(term), numbers, error))
            return false;
        if (numbers[VARIANCE] < 0 || numbers[CURVATURE] < 0 || numbers[READINGS] < 0)
            return fail(error, "%s has a number below zero that is neither its mean nor its weight", term_name(term));
        correction->means[term] = numbers[MEAN];
        correction->variances[term] = numbers[VARIANCE];
        correction->weights[term] = numbers[WEIGHT];
        correction->curvatures[term] = numbers[CURVATURE];
        correction->readings[term] = numbers[READINGS];
    }
    return true;
}

bool learner_parse(const char *text, size_t length, const Model *model, Learner *learner, GError **error)
{
    g_autoptr(json_object) root = json_parse_format(text, length, LEARNER_FORMAT, LATEST_VERSION, error);
    Learner stored = {0};
    if (!root)
        return false;
    for (Target target = 0; target < TARGET_COUNT; target++)
        if (!read_correction(json_get(root, target_names[target]), &stored.corrections[target], error))
            return false;
    *learner = json_get_int(root, "model") == model->checksum ? stored : (Learner){0};
    return true;
}

void learner_describe(const Learner *learner, json_object *object)
{
    for (Target target = 0; target < TARGET_COUNT; target++) {
        Correction left = learner->corrections[target];
        json_object *entry = json_set_object(object, target_names[target]);
        json_set_int(entry, "outcomes", llround(left.outcomes));
        json_object *weights = json_set_object(entry, "weights");
        for (int shown = 0; shown < SHOWN_INPUTS; shown++) {
            int weightiest = 0;
            for (int input = 1; input < INPUT_COUNT; input++)
                weightiest = fabsf(left.weights[input]) > fabsf(left.weights[weightiest]) ? input : weightiest;
            if (left.weights[weightiest] != 0)
                json_set_number(weights, term_name(weightiest), left.weights[weightiest]);
            left.weights[weightiest] = 0;
        }
    }
}
