/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What is amiss with valid settings, as check-config and doctor tell it. */
#pragma once

#include "daemon/settings/settings.h"

/* A GPtrArray of sentences. `for_this_machine` holds them against its CPUs, counters and users too. */
GPtrArray *review_settings(const Settings *settings, bool for_this_machine);
/* Why this machine gives no IPC; NULL if it does. */
char *review_find_ipc_lack(void);
