/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Comparing runs of one command: bare, and under plbctl run. */
#pragma once

#include "ctl/compare/trial.h"
#include "daemon/settings/settings.h"

/* `directory` is that of a service to claim the command from, or NULL for the default. A failed run is an error. */
bool runs_compare(Trial *trial, char **command, const SettingsOrigin *origin, const char *directory, GError **error);
