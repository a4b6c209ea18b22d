/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The daemon's status, as text. */
#pragma once

#include <stdio.h>

#include "base/json.h"

/* Mode, sources, migrations and leases. */
void summary_print(FILE *stream, const json_object *status);
