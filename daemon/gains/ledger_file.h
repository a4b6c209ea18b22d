/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The ledger as it is stored.
 *
 * It has the `format` "plbd-gains", a `version`, `own_periods` for the daemon, and `services`, each with a `name`
 * and `periods`. A period is the numbers of a Period, in order, without the zeroes at its end. */
#pragma once

#include "base/json.h"
#include "daemon/gains/ledger.h"

#define GAINS_MAX_BYTES (16 * 1024 * 1024)

json_object *ledger_to_json(const Ledger *ledger);
/* NULL if any of it is unsound. */
Ledger *ledger_parse(const char *text, size_t length, double now, GError **error);
