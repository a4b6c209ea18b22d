/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/policy/reason.h"

#define X(id, name, meaning) name,
const char *const reason_names[REASON_COUNT] = {REASONS(X)};
#undef X

#define X(id, name, meaning) meaning,
const char *const reason_meanings[REASON_COUNT] = {REASONS(X)};
#undef X
