/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What was done to which thread: the latest actions in memory, and each as an entry of systemd's journal. */
#pragma once

#include "base/json.h"
#include "daemon/policy/policy.h"

typedef struct ActionLog ActionLog;

typedef struct {
    uint64_t within_usec; /* 0 for all */
    const char *unit;     /* a glob, or NULL */
    pid_t tid;            /* or 0 */
} ActionFilter;

ActionLog *action_log_new(bool writes_journal);
void action_log_free(ActionLog *action_log);

/* A release of a thread that was not held is no deed, and nor is a hold on the home that it has. */
void action_log_add(ActionLog *action_log, const Action *action);
/* Of all that it takes to be held. */
void action_log_release_all(ActionLog *action_log, Reason reason);
/* Appends them to a JSON array, the oldest first. */
void action_log_list(const ActionLog *action_log, const ActionFilter *filter, json_object *array);
/* How many are no longer in memory. */
uint64_t action_log_forgotten(const ActionLog *action_log);
