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
    const char *container_cgroup; /* which a v1 tree can have in place of that */
    const char *const *units;
    const char *user;
    uid_t uid;
    const PodNames *pod; /* NULL if it is in no container; a name that is not known is empty */
} RuleSubject;

#define RULE_UNKNOWN (-2)

/* The first rule that matches, or -1; but RULE_UNKNOWN if that depends on a name that is not known. */
int rules_match(const Settings *settings, const RuleSubject *subject);
bool rules_need_user_names(const Settings *settings);

/* Adds to a GPtrArray the globs that one line of a rule stands for. */
void rules_expand(Match match, const char *text, GPtrArray *globs);
