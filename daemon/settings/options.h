/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The command-line options that plbd and plbctl share. */
#pragma once

#include "base/scope.h"
#include "daemon/settings/settings.h"

/* Adds --config and --set. */
void options_add_settings(GOptionContext *context, SettingsOrigin *origin);
/* The same options, for another program's command line. */
void options_add_settings_words(const SettingsOrigin *origin, GStrvBuilder *words);

typedef struct {
    gboolean system;
    char **pids;
    char **cgroups;
} ScopeOptions;

void scope_options_clear(ScopeOptions *options);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ScopeOptions, scope_options_clear)

/* Adds --pid and --cgroup, with these flags. Each may be repeated. */
void options_add_roots(GOptionContext *context, ScopeOptions *options, int flags);
/* Adds those and --system. */
void options_add_scope(GOptionContext *context, ScopeOptions *options);
bool scope_options_are_given(const ScopeOptions *options);
/* Adds their roots to the scope. One --pid may list several, as pidof and pgrep print them. */
bool scope_options_resolve(const ScopeOptions *options, Scope *scope, GError **error);

/* Adds --runtime-dir. */
void options_add_runtime_dir(GOptionContext *context, char **directory);

/* Prepares the process for parsing options and printing: text in the user's character set, figures never localised. */
void options_set_locale(void);
