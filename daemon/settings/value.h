/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A setting's value, from text and back. `field` points at the type that the row names. */
#pragma once

#include "base/json.h"
#include "daemon/settings/table.h"

/* On failure the field is unchanged, and the error gives the cause and the fix but not the place. */
bool value_parse(const SettingRow *row, const char *text, void *field, GError **error);
/* A form that value_parse() reads back from its text. */
json_object *value_to_json(const SettingRow *row, const void *field);

/* A number and its unit, as in 50ms or 1.5 s. */
bool duration_parse(const char *text, uint64_t *usec, GError **error);
char *duration_format(uint64_t usec);
