/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Scoped clean-up and iteration for what GLib does not cover. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <glib.h>
#include <stdio.h>
#include <unistd.h>

static inline void close_descriptor(int *descriptor)
{
    int saved = errno;
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
    errno = saved;
}

#define auto_close __attribute__((cleanup(close_descriptor)))

static inline int steal_descriptor(int *descriptor)
{
    int stolen = *descriptor;
    *descriptor = -1;
    return stolen;
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)

/* Points `item` at each element of a GArray, which must not grow meanwhile. */
/* NOLINTBEGIN(bugprone-macro-parentheses): Type is a type and item a declarator. */
#define ARRAY_FOREACH(Type, item, array) \
    for (Type *item = (Type *)(void *)(array)->data; item && item < (Type *)(void *)(array)->data + (array)->len; \
         item++)
/* The same for a GPtrArray that holds no NULL. */
#define POINTERS_FOREACH(Type, item, array) \
    for (Type * item, **item##_place = (Type **)(array)->pdata; \
         item##_place && item##_place < (Type **)(array)->pdata + (array)->len && ((item) = *item##_place); \
         item##_place++)
/* NOLINTEND(bugprone-macro-parentheses) */

#define array_new(Type) g_array_new(FALSE, TRUE, sizeof(Type))
