/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Notices that the settings files say something new. It reads them, and does not use inotify: a ConfigMap changes by
 * the swap of a link that is none of the files, and root's inotify instances often run out on a Kubernetes node. */
#pragma once

#include "daemon/settings/settings.h"

typedef struct {
    char *settled; /* what the files said when they last counted as changed */
    char *latest;
} SettingsWatch;

/* Call before the settings are first loaded, so that no change falls between the two. */
void settings_watch_begin(SettingsWatch *watch, const SettingsOrigin *origin);
void settings_watch_clear(SettingsWatch *watch);

/* True once for each change, wrong settings included, when two looks in a row agree: a file that is being written must
 * not be taken for an empty one. `rest_usec` is the time until the next look. */
bool settings_watch_look(SettingsWatch *watch, const SettingsOrigin *origin, uint64_t *rest_usec);
