/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Finds the settings that are valid, but cannot do what their writer meant. */
#pragma once

#include "daemon/settings/settings.h"

/* What is known of the machine that the settings are for. */
typedef struct {
    const Topology *topology; /* or NULL */
    const char *ipc_lack;     /* NULL if IPC can be read, or that is not known */
    bool look_up_users;       /* which can wait on a directory server */
} ReviewedMachine;

/* A GPtrArray of sentences, each with the cause and the fix. They are raw bytes. */
GPtrArray *settings_review(const Settings *settings, const ReviewedMachine *machine);
