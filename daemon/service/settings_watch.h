/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Notices that the settings files say something new. It reads them, and does not use inotify: a ConfigMap changes by
 * the swap of a link that is none of the files, and root's inotify instances often run out on a Kubernetes node. */
#pragma once

#include "daemon/settings/settings.h"

typedef struct {
    char *settled; /* what the files said when they last counted as changed */
    char *latest;
    GPtrArray *filled; /* the paths of those that have not always been empty */
} SettingsWatch;

/* Call before the settings are first loaded, so that no change falls between the two. */
void settings_watch_begin(SettingsWatch *watch, const SettingsOrigin *origin);
void settings_watch_clear(SettingsWatch *watch);

/* Call after a reload, which has taken up any empty file as it is. */
void settings_watch_accept(SettingsWatch *watch);

/* True once for each change, wrong settings included, when two looks in a row agree. But where a file has been emptied,
 * or the main one removed, it sets `unfinished` once instead: that is how a file looks while it is being written, and
 * the defaults would undo its opt-outs. `rest_usec` is the time until the next look. */
bool settings_watch_look(SettingsWatch *watch, const SettingsOrigin *origin, uint64_t *rest_usec, GError **unfinished);
