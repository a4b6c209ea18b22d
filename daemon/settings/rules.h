/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Which rule applies to a thread. */
#pragma once

#include "daemon/settings/settings.h"

/* Each is NULL where the thread has none, or it is not known. */
typedef struct {
    const char *thread;
    const char *process;         /* as the kernel has it */
    const char *const *programs; /* what else the process is known by: its executable, argv[0] and its script */
    const char *cgroup;
    const char *const *units;
    const char *user;
    uid_t uid;
    const PodNames *pod;
} RuleSubject;

/* The first rule that matches, or -1. */
int rules_match(const Settings *settings, const RuleSubject *subject);
bool rules_need_user_names(const Settings *settings);
/* Whether any rule has this key. */
bool rules_use(const Settings *settings, Match match);

/* Adds to a GPtrArray the globs that one line of a rule stands for. */
void rules_expand(Match match, const char *text, GPtrArray *globs);
