/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The evidence as it is stored across restarts. docs/formats.md has the format. */
#pragma once

#include "base/json.h"
#include "daemon/policy/bands.h"

/* More than MAX_BANDS can take. */
#define EVIDENCE_MAX_BYTES (16 << 20)

/* Bands without a pair are left out. */
json_object *evidence_to_json(const Bands *bands);
/* Replaces `bands`, which no policy may be using. On failure they are unchanged. */
bool evidence_parse(const char *text, size_t length, Bands *bands, GError **error);
