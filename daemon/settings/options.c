/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/settings/options.h"

#include <locale.h>

#include "base/error.h"
#include "base/text.h"
#include "base/words.h"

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

void options_add_settings_words(const SettingsOrigin *origin, GStrvBuilder *words)
{
    if (origin->file)
        words_add(words, "--config", origin->file);
    for (char **override = origin->overrides; override && *override; override++)
        words_add(words, "--set", *override);
}

void scope_options_clear(ScopeOptions *options)
{
    g_strfreev(options->pids);
    g_strfreev(options->cgroups);
}

void options_add_roots(GOptionContext *context, ScopeOptions *options, int flags)
{
    const GOptionEntry entries[] = {
        {"pid", 0, flags, G_OPTION_ARG_FILENAME_ARRAY, &options->pids, "A process and its descendants", "PID"},
        {"cgroup", 0, flags, G_OPTION_ARG_FILENAME_ARRAY, &options->cgroups, "A cgroup and those below it", "PATH"},
        {0},
    };
    g_option_context_add_main_entries(context, entries, NULL);
}

void options_add_scope(GOptionContext *context, ScopeOptions *options)
{
    const GOptionEntry entries[] = {{"system", 0, 0, G_OPTION_ARG_NONE, &options->system, "Every process", NULL}, {0}};
    g_option_context_add_main_entries(context, entries, NULL);
    options_add_roots(context, options, 0);
}

bool scope_options_are_given(const ScopeOptions *options)
{
    return options->system || options->pids || options->cgroups;
}

static bool add_pids(Scope *scope, const char *list, GError **error)
{
    g_autofree char *trimmed = g_strstrip(g_strdup(list));
    g_auto(GStrv) words = g_regex_split_simple("[\\s,]+", trimmed, G_REGEX_RAW, 0);
    if (!words[0])
        return fail_usage(error, "--pid is empty: is that program running?");
    for (char **word = words; *word; word++) {
        uint64_t pid = 0;
        if (!text_to_u64(*word, INT32_MAX, &pid) || pid == 0)
            return fail_usage(error, "--pid %.40s is not a process id", list);
        if (!scope_add_pid(scope, (pid_t)pid, error))
            return false;
    }
    return true;
}

bool scope_options_resolve(const ScopeOptions *options, Scope *scope, GError **error)
{
    if (options->system && (options->pids || options->cgroups))
        return fail_usage(error, "give exactly one scope: --system, or processes and cgroups");
    for (char **list = options->pids; list && *list; list++)
        if (!add_pids(scope, *list, error))
            return false;
    for (char **path = options->cgroups; path && *path; path++)
        if (!scope_add_cgroup(scope, *path, error))
            return false;
    return true;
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
