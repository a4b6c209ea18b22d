/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "base/json.h"

#include <math.h>

#include "base/error.h"
#include "base/text.h"

void json_set_text(json_object *object, const char *key, const char *raw)
{
    g_autofree char *safe = raw ? text_safe(raw) : NULL;
    json_object_object_add(object, key, safe ? json_object_new_string(safe) : NULL);
}

void json_set_int(json_object *object, const char *key, int64_t value)
{
    json_object_object_add(object, key, json_object_new_int64(value));
}

void json_set_bool(json_object *object, const char *key, bool value)
{
    json_object_object_add(object, key, json_object_new_boolean(value));
}

json_object *json_new_number(double value)
{
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    return isfinite(value) ? json_object_new_double_s(value, g_ascii_formatd(text, sizeof text, "%.6g", value)) : NULL;
}

void json_set_number(json_object *object, const char *key, double value)
{
    json_object_object_add(object, key, json_new_number(value));
}

void json_set_cpus(json_object *object, const char *key, const CpuSet *cpus)
{
    g_autofree char *list = cpuset_format(cpus);
    json_set_text(object, key, list);
}

static json_object *set_member(json_object *object, const char *key, json_object *member)
{
    json_object_object_add(object, key, member);
    return member;
}

json_object *json_set_object(json_object *object, const char *key)
{
    return set_member(object, key, json_object_new_object());
}

json_object *json_set_array(json_object *object, const char *key)
{
    return set_member(object, key, json_object_new_array());
}

json_object *json_append_object(json_object *array)
{
    json_object *element = json_object_new_object();
    json_object_array_add(array, element);
    return element;
}

void json_append_text(json_object *array, const char *raw)
{
    g_autofree char *safe = text_safe(raw);
    json_object_array_add(array, json_object_new_string(safe));
}

json_object *json_at(const json_object *array, size_t index)
{
    return index < json_length(array) ? json_object_array_get_idx(array, index) : NULL;
}

json_object *json_get(const json_object *object, const char *key)
{
    return json_object_object_get(object, key);
}

const char *json_get_text(const json_object *object, const char *key)
{
    const char *text = json_object_get_string(json_get(object, key));
    return text ? text : "";
}

int64_t json_get_int(const json_object *object, const char *key)
{
    return json_object_get_int64(json_get(object, key));
}

double json_get_number(const json_object *object, const char *key)
{
    return json_object_get_double(json_get(object, key));
}

bool json_get_bool(const json_object *object, const char *key)
{
    return json_object_get_boolean(json_get(object, key));
}

size_t json_length(const json_object *array)
{
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

json_object *json_parse_object(const char *text, size_t length, GError **error)
{
    /* Not JSON_TOKENER_STRICT, with which json-c 0.18 refuses every string that is not ASCII. */
    json_tokener *tokener = json_tokener_new();
    g_autoptr(json_object) parsed = json_tokener_parse_ex(tokener, text, (int)MIN(length, INT32_MAX));
    enum json_tokener_error cause = json_tokener_get_error(tokener);
    size_t offset = json_tokener_get_parse_end(tokener);
    json_tokener_free(tokener);
    if (cause == json_tokener_continue)
        fail(error, "the JSON is cut short");
    else if (cause != json_tokener_success)
        fail(error, "not valid JSON at byte %zu: %s", offset, json_tokener_error_desc(cause));
    else if (offset < length)
        fail(error, "not valid JSON at byte %zu: more follows its end", offset);
    else if (!json_object_is_type(parsed, json_type_object))
        fail(error, "not a JSON object");
    else
        return g_steal_pointer(&parsed);
    return NULL;
}

const char *json_compact(json_object *object)
{
    return json_object_to_json_string_ext(object, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE);
}

const char *json_pretty(json_object *object)
{
    return json_object_to_json_string_ext(object, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED |
                                                      JSON_C_TO_STRING_NOSLASHESCAPE);
}

json_object *json_parse_format(const char *text, size_t length, const char *format, int latest, GError **error)
{
    g_autoptr(json_object) root = json_parse_object(text, length, error);
    if (!root)
        return NULL;
    int64_t version = json_get_int(root, "version");
    if (!g_str_equal(json_get_text(root, "format"), format))
        fail(error, "it is not of the format %s", format);
    else if (version < 1 || version > latest)
        fail(error, "it has version %.20s, and this plbd reads 1 to %d", json_get_text(root, "version"), latest);
    else
        return g_steal_pointer(&root);
    return NULL;
}
