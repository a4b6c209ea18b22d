/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The command-line options that plbd and plbctl share. */
#pragma once

#include "daemon/settings/settings.h"

/* Adds --config and --set. */
void options_add_settings(GOptionContext *context, SettingsOrigin *origin);

typedef struct {
    gboolean system;
    char *pid;
    char *cgroup;
} ScopeOptions;

void scope_options_clear(ScopeOptions *options);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ScopeOptions, scope_options_clear)

/* Adds --system, --pid and --cgroup. */
void options_add_scope(GOptionContext *context, ScopeOptions *options);
int scope_options_count(const ScopeOptions *options);

/* Adds --runtime-dir. */
void options_add_runtime_dir(GOptionContext *context, char **directory);

/* Prepares the process for parsing options and printing: text in the user's character set, figures never localised. */
void options_set_locale(void);
