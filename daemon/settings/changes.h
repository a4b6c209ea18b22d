/* SPDX-License-Identifier: GPL-2.0-or-later */
/* How two sets of settings differ. */
#pragma once

#include "daemon/settings/settings.h"

/* A JSON array of sentences, such as "[thresholds] risk: 0.2 -> 0.3". */
json_object *settings_list_changes(const Settings *before, const Settings *after);
/* Appends a value of settings_to_json() as a settings file has it: a line, or one for each of an array. */
void settings_append_lines(GString *text, const char *key, json_object *value);
