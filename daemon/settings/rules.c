/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/settings/rules.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "base/cgroup.h"
#include "base/text.h"

#define KEPT_NAME_BYTES (THREAD_NAME_SIZE - 1)
#define LIST_SEPARATORS " \t,"

/* As systemctl reads a name: one without a type is a service, and a template stands for its instances. */
static void expand_unit(const char *name, GPtrArray *globs)
{
    g_autofree char *lower = g_ascii_strdown(name, -1);
    GString *glob = g_string_new(lower);
    if (!cgroup_is_unit_name(lower)) {
        g_ptr_array_add(globs, g_strdup(lower));
        g_string_append(glob, ".service");
    }
    g_string_replace(glob, "@.", "@*.", 1);
    g_ptr_array_add(globs, g_string_free(glob, FALSE));
}

/* People paste it from a shell, or from /proc/PID/cgroup. */
static char *expand_cgroup(const char *text)
{
    static const char *const prefixes[] = {"/sys/fs/cgroup/unified", "/sys/fs/cgroup/systemd", "/sys/fs/cgroup"};
    text += g_str_has_prefix(text, "0::") ? strlen("0::") : 0;
    if (*text == '*')
        return g_strdup(text);
    g_autofree char *path = g_canonicalize_filename(text, "/");
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
        if (cgroup_contains(prefixes[i], path))
            return g_build_filename("/", path + strlen(prefixes[i]), NULL);
    return g_steal_pointer(&path);
}

static bool is_pod_key(Match match)
{
    return match == MATCH_NAMESPACE || match == MATCH_POD || match == MATCH_CONTAINER;
}

void rules_expand(Match match, const char *text, GPtrArray *globs)
{
    g_ptr_array_add(globs, match == MATCH_CGROUP ? expand_cgroup(text) : g_strdup(text));
    /* The kernel names an executable with every symbolic link followed. */
    char resolved[PATH_MAX];
    if (match == MATCH_PROCESS && *text == '/' && realpath(text, resolved))
        g_ptr_array_add(globs, g_strdup(resolved));

    /* The names of processes, threads and cgroups can have spaces and commas of their own. */
    g_auto(GStrv) words = g_strsplit_set(text, LIST_SEPARATORS, -1);
    for (char **word = words; *word; word++) {
        if (match == MATCH_UNIT && **word)
            expand_unit(*word, globs);
        if ((match == MATCH_USER || is_pod_key(match)) && **word)
            g_ptr_array_add(globs, g_strdup(*word));
    }
}

static bool glob_matches(const char *glob, const char *text, int flags)
{
    /* People paste names as they are: systemd's with backslashes, and threads' with brackets. */
    return text &&
           (g_ascii_strcasecmp(glob, text) == 0 || fnmatch(glob, text, FNM_NOESCAPE | FNM_CASEFOLD | flags) == 0);
}

/* The kernel keeps 15 bytes of a name, so a name of that length is matched against as much of the glob. */
static bool cut_name_matches(const char *glob, const char *name)
{
    if (!name || strlen(name) != KEPT_NAME_BYTES || strcspn(glob, "*[") < KEPT_NAME_BYTES)
        return false;
    g_autofree char *cut = g_strndup(glob, KEPT_NAME_BYTES);
    return glob_matches(cut, name, 0);
}

/* Programs under Wine have Windows paths. */
static const char *last_part(const char *path)
{
    const char *part = path;
    for (; *path; path++)
        part = *path == '/' || *path == '\\' ? path + 1 : part;
    return part;
}

static bool process_matches(const char *glob, const RuleSubject *subject)
{
    bool is_path = last_part(glob) != glob;
    bool is_completed = false;
    for (const char *const *program = subject->programs; program && *program; program++) {
        if (glob_matches(glob, is_path ? *program : last_part(*program), 0))
            return true;
        is_completed |= subject->process && g_str_has_prefix(last_part(*program), subject->process);
    }
    return glob_matches(glob, subject->process, 0) || (!is_completed && cut_name_matches(glob, subject->process));
}

/* Every service is in some slice, so only a glob that asks for a slice is held against those. */
static bool unit_matches(const char *glob, const RuleSubject *subject)
{
    for (const char *const *unit = subject->units; unit && *unit; unit++)
        if (g_str_has_suffix(glob, ".slice") == g_str_has_suffix(*unit, ".slice") && glob_matches(glob, *unit, 0))
            return true;
    return false;
}

/* NULL for another key, or outside a container. */
static const char *find_pod_name(Match match, const PodNames *names)
{
    if (!names || !is_pod_key(match))
        return NULL;
    return match == MATCH_NAMESPACE ? names->namespace_name : match == MATCH_POD ? names->pod : names->container;
}

static bool subject_matches(Match match, const char *glob, const RuleSubject *subject)
{
    uint64_t number = 0;
    switch (match) {
    case MATCH_UNIT:
        return unit_matches(glob, subject);
    case MATCH_CGROUP:
        return glob_matches(glob, subject->cgroup, FNM_LEADING_DIR) ||
               glob_matches(glob, subject->container_cgroup, FNM_LEADING_DIR);
    case MATCH_PROCESS:
        return process_matches(glob, subject);
    case MATCH_THREAD:
        return glob_matches(glob, subject->thread, 0) || cut_name_matches(glob, subject->thread);
    case MATCH_NAMESPACE:
    case MATCH_POD:
    case MATCH_CONTAINER:
        return glob_matches(glob, find_pod_name(match, subject->pod), 0);
    default:
        return text_to_u64(glob, UINT32_MAX - 1, &number) ? number == subject->uid
                                                          : glob_matches(glob, subject->user, 0);
    }
}

/* `is_unknown` says that it rests on a name that is not known. */
static bool rule_may_match(const Rule *rule, const RuleSubject *subject, bool *is_unknown)
{
    for (Match match = 0; match < MATCH_COUNT; match++) {
        const GPtrArray *globs = rule->globs[match];
        bool lacks_name = globs && g_strcmp0(find_pod_name(match, subject->pod), "") == 0;
        bool any = !globs || lacks_name;
        for (guint i = 0; !any && i < globs->len; i++)
            any = subject_matches(match, globs->pdata[i], subject);
        if (!any)
            return false;
        *is_unknown |= lacks_name;
    }
    return true;
}

int rules_match(const Settings *settings, const RuleSubject *subject)
{
    for (guint index = 0; index < settings->rules->len; index++) {
        bool is_unknown = false;
        if (rule_may_match(&g_array_index(settings->rules, Rule, index), subject, &is_unknown))
            return is_unknown ? RULE_UNKNOWN : (int)index;
    }
    return -1;
}

bool rules_need_user_names(const Settings *settings)
{
    ARRAY_FOREACH (Rule, rule, settings->rules)
        for (guint i = 0; rule->globs[MATCH_USER] && i < rule->globs[MATCH_USER]->len; i++)
            if (!text_to_u64(rule->globs[MATCH_USER]->pdata[i], UINT32_MAX - 1, &(uint64_t){0}))
                return true;
    return false;
}

Profile profile_strictest(const Profile *one, const Profile *other)
{
    Profile both = *one;
    both.risk = MAX(both.risk, other->risk);
    both.min_busy = MAX(both.min_busy, other->min_busy);
    both.min_stay_usec = MAX(both.min_stay_usec, other->min_stay_usec);
    both.max_slowdown = MIN(both.max_slowdown, other->max_slowdown);
    both.goal = MIN(both.goal, other->goal);
    both.max_latency = (LatencyLimit){MIN(both.max_latency.seconds, other->max_latency.seconds),
                                      MIN(both.max_latency.over_stock, other->max_latency.over_stock)};
    both.max_wait_usec = MIN(both.max_wait_usec, other->max_wait_usec);
    both.max_lag_usec = MIN(both.max_lag_usec, other->max_lag_usec);
    both.hold_runtimes |= other->hold_runtimes;
    both.lease_usec = MIN(both.lease_usec, other->lease_usec);
    return both;
}
