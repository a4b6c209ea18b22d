/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The daemon's past actions, as text. */
#pragma once

#include "base/json.h"

/* The last `limit` of a JSON array, under a heading, with the trials' results between them. Those may be NULL. */
void actions_print(const json_object *actions, const json_object *results, size_t limit);
