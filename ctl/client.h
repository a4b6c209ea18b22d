/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Asking a running plbd. */
#pragma once

#include "base/json.h"

/* `directory` is the run-time directory, or NULL for the default. A refusal becomes an error. */
json_object *client_ask(const char *directory, const char *command, GError **error);
