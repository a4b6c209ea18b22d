/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "base/log.h"
#include "base/text.h"
#include "ctl/command.h"
#include "ctl/review.h"
#include "daemon/settings/changes.h"
#include "model/model.h"

/* What it prints is itself a settings file. */
static void print_settings(const Settings *settings, json_object *sections)
{
    if (settings->files->len == 0)
        puts("# No settings file was found, so these are the defaults.");
    for (guint i = 0; i < settings->files->len; i++) {
        g_autofree char *path = text_safe(settings->files->pdata[i]);
        printf("# Read %s\n", path);
    }
    json_object_object_foreach (sections, heading, section) {
        g_autoptr(GString) lines = g_string_new(NULL);
        json_object_object_foreach (section, key, value)
            settings_append_lines(lines, key, value);
        printf("\n[%s]\n%s", heading, lines->str);
    }
}

bool command_check_config(Call *call, GError **error)
{
    g_auto(SettingsOrigin) origin = {0};
    const GOptionEntry entries[] = {
        {"root", 0, 0, G_OPTION_ARG_FILENAME, &origin.root, "Check the files of a system mounted at DIR", "DIR"},
        {0},
    };
    options_add_settings(call->context, &origin);
    if (!call_parse(call, entries, 1, error))
        return false;
    if (call->argc > 0 && origin.file)
        return fail_usage(error, "give the file once: as FILE or with --config");
    if (call->argc > 0)
        origin.file = g_strdup(call->argv[0]);
    g_autoptr(Settings) settings = settings_load(&origin, error);
    if (!settings)
        return false;
    if (settings->model_path) {
        g_autofree char *path = g_build_filename(origin.root ?: "/", settings->model_path, NULL);
        g_autoptr(Model) model = model_load(path, error);
        if (!model)
            return false;
    }
    g_autoptr(json_object) sections = settings_to_json(settings);
    if (call->json)
        puts(json_pretty(sections));
    else
        print_settings(settings, sections);
    /* Last, where a terminal still shows them. */
    fflush(stdout);
    g_autoptr(GPtrArray) warnings = review_settings(settings, !origin.root);
    for (guint i = 0; i < warnings->len; i++)
        log_warning("%s", (char *)warnings->pdata[i]);
    return true;
}
