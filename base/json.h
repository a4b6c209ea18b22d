/* SPDX-License-Identifier: GPL-2.0-or-later */
/* json-c with scoped clean-up, safe text, and readers that tolerate a missing member. */
#pragma once

#include <json-c/json.h>

#include "base/cpuset.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_object, json_object_put)

/* NULL text becomes null. */
void json_set_text(json_object *object, const char *key, const char *raw);
void json_set_int(json_object *object, const char *key, int64_t value);
void json_set_bool(json_object *object, const char *key, bool value);
/* What is not finite becomes null. */
json_object *json_new_number(double value);
void json_set_number(json_object *object, const char *key, double value);
void json_set_cpus(json_object *object, const char *key, const CpuSet *cpus);
/* These return the new member, which its parent owns. */
json_object *json_set_object(json_object *object, const char *key);
json_object *json_set_array(json_object *object, const char *key);
json_object *json_append_object(json_object *array);
void json_append_text(json_object *array, const char *raw);

/* NULL, "", 0 or false where the member is missing, or `object` is not an object. */
json_object *json_get(const json_object *object, const char *key);
const char *json_get_text(const json_object *object, const char *key);
int64_t json_get_int(const json_object *object, const char *key);
double json_get_number(const json_object *object, const char *key);
bool json_get_bool(const json_object *object, const char *key);
/* 0 for anything but an array. */
size_t json_length(const json_object *array);
/* NULL beyond the end. */
json_object *json_at(const json_object *array, size_t index);

/* Up to the first null, if the array has one. */
#define JSON_FOREACH(element, array) \
    for (size_t element##_index = 0, element##_once = 1; element##_once; element##_once = 0) \
        for (json_object * (element); ((element) = json_at(array, element##_index)); element##_index++)

/* The text must be one JSON object. */
json_object *json_parse_object(const char *text, size_t length, GError **error);
/* The same, and it must name that format and a version from 1 to `latest`. */
json_object *json_parse_format(const char *text, size_t length, const char *format, int latest, GError **error);
/* The object owns the text. */
const char *json_compact(json_object *object);
const char *json_pretty(json_object *object);
