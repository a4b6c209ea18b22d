/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The ledger as it is stored. docs/formats.md describes the file. */
#pragma once

#include "base/json.h"
#include "daemon/gains/ledger.h"

#define GAINS_MAX_BYTES (16 * 1024 * 1024)

json_object *ledger_to_json(const Ledger *ledger);
/* NULL if any of it is unsound. */
Ledger *ledger_parse(const char *text, size_t length, double now, GError **error);
