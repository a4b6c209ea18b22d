/* SPDX-License-Identifier: GPL-2.0-or-later */
/* How two sets of settings differ. */
#pragma once

#include "daemon/settings/settings.h"

/* A JSON array of sentences, such as "[thresholds] risk: 0.2 -> 0.3". */
json_object *settings_list_changes(const Settings *before, const Settings *after);
/* A value of settings_to_json(), as a settings file spells it. The value owns the text. */
const char *settings_spell_value(json_object *value);
