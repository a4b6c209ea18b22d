/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Adds several words to a command line at once, which GLib's builder can do only from 2.70. */
#pragma once

#include <glib.h>

static inline void words_add_all(GStrvBuilder *builder, const char *const *words)
{
    for (; *words; words++)
        g_strv_builder_add(builder, *words);
}

#define words_add(builder, ...) words_add_all(builder, (const char *const[]){__VA_ARGS__, NULL})
