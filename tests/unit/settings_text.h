/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "tests/unit/check.h"

#include "daemon/settings/settings.h"

static inline Settings *load_text(const char *text, GError **error)
{
    g_auto(SettingsOrigin) origin = {0};
    auto_close int file = g_file_open_tmp("plbd-XXXXXX.conf", &origin.file, NULL);
    assert_int_equal(write(file, text, strlen(text)), strlen(text));
    Settings *settings = settings_load(&origin, error);
    unlink(origin.file);
    return settings;
}
