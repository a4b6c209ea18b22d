/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/settings/options.h"

#include <locale.h>

/* File-name options take any bytes, whatever the locale. */
void options_add_settings(GOptionContext *context, SettingsOrigin *origin)
{
    const GOptionEntry entries[] = {
        {"config", 0, 0, G_OPTION_ARG_FILENAME, &origin->file, "Read FILE and FILE.d/*.conf instead of /etc/plbd",
         "FILE"},
        {"set", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &origin->overrides, "Override one setting", "SECTION.KEY=VALUE"},
        {0},
    };
    g_option_context_add_main_entries(context, entries, NULL);
}

void scope_options_clear(ScopeOptions *options)
{
    g_free(options->pid);
    g_free(options->cgroup);
}

void options_add_scope(GOptionContext *context, ScopeOptions *options)
{
    const GOptionEntry entries[] = {
        {"system", 0, 0, G_OPTION_ARG_NONE, &options->system, "Every process", NULL},
        {"pid", 0, 0, G_OPTION_ARG_FILENAME, &options->pid, "One process and its descendants, until it exits", "PID"},
        {"cgroup", 0, 0, G_OPTION_ARG_FILENAME, &options->cgroup, "One cgroup and those below it", "PATH"},
        {0},
    };
    g_option_context_add_main_entries(context, entries, NULL);
}

int scope_options_count(const ScopeOptions *options)
{
    return (options->system != 0) + (options->pid != NULL) + (options->cgroup != NULL);
}

void options_add_runtime_dir(GOptionContext *context, char **directory)
{
    const GOptionEntry entries[] = {
        {"runtime-dir", 0, 0, G_OPTION_ARG_FILENAME, directory, "The journal's and socket's place (/run/plbd)", "DIR"},
        {0},
    };
    g_option_context_add_main_entries(context, entries, NULL);
}

void options_set_locale(void)
{
    setlocale(LC_CTYPE, "");
}
