/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/settings/review.h"

#include <pwd.h>
#include <string.h>

#include "base/text.h"

#define WILDCARDS "*?["
#define KEPT_NAME_BYTES (THREAD_NAME_SIZE - 1)

static bool has(const char *pattern, const char *text)
{
    return g_regex_match_simple(pattern, text, G_REGEX_RAW | G_REGEX_CASELESS, 0);
}

static bool names_unknown_user(const char *line)
{
    g_auto(GStrv) words = g_strsplit_set(line, " \t,", -1);
    for (char **word = words; *word && !getpwnam(line); word++) {
        g_autofree char *lower = g_ascii_strdown(*word, -1);
        if (**word && !strpbrk(*word, WILDCARDS) && !text_to_u64(*word, UINT32_MAX - 1, &(uint64_t){0}) &&
            !getpwnam(*word) && !getpwnam(lower))
            return true;
    }
    return false;
}

/* NULL if nothing is seen to be wrong. */
static const char *find_doubt(Match match, const char *line, const ReviewedMachine *machine)
{
    if (has("^\\^|\\$$|\\||\\{.*,.*\\}", line))
        return "looks like a regular expression, but is read as a glob: give a line for each name";
    if (*line == '!' || *line == '~')
        return "is read as a name: to except something, give it a rule of its own before this one";
    switch (match) {
    case MATCH_UNIT:
        if (strchr(line, '/'))
            return "is a path, which no unit's name is: use the key cgroup";
        return has("\\.(target|timer|path|device|automount)($|[ ,])", line)
                   ? "names a kind of unit that has no processes: name the service that it starts"
                   : NULL;
    case MATCH_CGROUP:
        if (has("^/sys/fs/cgroup/(cpu|cpuacct|cpu,cpuacct|cpuset|memory|pids|blkio|freezer|devices)/|^\\d+:[^:]", line))
            return "is in a v1 controller's tree: give the path that systemd-cgls shows";
        return has("[ ,]/", line) ? "is read as one path: give a line for each" : NULL;
    case MATCH_USER:
        return machine->look_up_users && names_unknown_user(line) ? "names a user that this machine does not know"
                                                                  : NULL;
    case MATCH_NAMESPACE:
    case MATCH_POD:
    case MATCH_CONTAINER:
        return has("[/_=:]", line) ? "is no name that Kubernetes allows: give namespace, pod and container a key each, "
                                     "and no label or image"
                                   : NULL;
    default:
        if (has(",| /", line))
            return "is read as one name: give a line for each";
        if (match == MATCH_PROCESS && has("^\\.\\.?/", line))
            return "is a relative path: give the name alone, or the whole path";
        if (match == MATCH_PROCESS && text_to_u64(line, INT32_MAX, &(uint64_t){0}))
            return "is read as a name: a rule cannot match a pid";
        if (match == MATCH_THREAD && strcspn(line, "*") < KEPT_NAME_BYTES && has("^\\**([^*[]\\**){16}", line))
            return "needs more than the 15 bytes that the kernel keeps of a thread's name: match on those";
        return NULL;
    }
}

static void review_rule(GPtrArray *warnings, const Rule *rule, const ReviewedMachine *machine)
{
    for (Match match = 0; match < MATCH_COUNT; match++) {
        for (guint i = 0; rule->lines[match] && i < rule->lines[match]->len; i++) {
            const char *line = rule->lines[match]->pdata[i];
            const char *doubt = find_doubt(match, line, machine);
            if (doubt)
                g_ptr_array_add(warnings, g_strdup_printf("%s: [rule %s] may never apply: %s = %.80s %s", rule->origin,
                                                          rule->name, match_names[match], line, doubt));
        }
    }
}

static void review_ipc(GPtrArray *warnings, const Settings *settings, const char *ipc_lack)
{
    const char *lack = settings->counted_threads == 0 ? "sources.counted_threads is 0" : ipc_lack;
    if (!lack)
        return;
    g_autoptr(Settings) defaults = settings_new_default();
    bool is_changed = settings->profile.ipc_drop != defaults->profile.ipc_drop;
    ARRAY_FOREACH (Rule, rule, settings->rules)
        is_changed |= rule->profile.ipc_drop != defaults->profile.ipc_drop;
    if (settings->policy == POLICY_IPC)
        g_ptr_array_add(
            warnings, g_strconcat("balancer.policy = ipc has no effect, and nothing will be held, as IPC is unknown: ",
                                  lack, NULL));
    if (is_changed)
        g_ptr_array_add(warnings, g_strconcat("thresholds.ipc_drop has no effect, as IPC is unknown: ", lack, NULL));
}

static void review_goal(GPtrArray *warnings, const Settings *settings)
{
    g_autoptr(Settings) defaults = settings_new_default();
    bool is_limited = false;
    bool is_efficient = false;
    for (int rule = -1; rule < (int)settings->rules->len; rule++) {
        const Profile *profile = settings_profile(settings, rule);
        is_limited |= profile->max_latency.over_stock != defaults->profile.max_latency.over_stock;
        is_efficient |= profile->goal == GOAL_EFFICIENCY;
    }
    if (is_limited && !is_efficient)
        g_ptr_array_add(warnings, g_strdup("thresholds.max_latency has no effect without balancer.goal = efficiency"));
}

static void review_cpus(GPtrArray *warnings, const char *key, const CpuSet *named, const Topology *topology)
{
    CpuSet absent = *named;
    cpuset_subtract(&absent, &topology->online);
    if (cpuset_is_empty(&absent) || cpuset_count(named) == CPUSET_CAPACITY)
        return;
    g_autofree char *list = cpuset_format(&absent);
    g_autofree char *online = cpuset_format(&topology->online);
    g_ptr_array_add(warnings, g_strdup_printf("topology.%s has no effect on CPUs %.80s, as the online ones are %s", key,
                                              list, online));
}

GPtrArray *settings_review(const Settings *settings, const ReviewedMachine *machine)
{
    GPtrArray *warnings = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < settings->warnings->len; i++)
        g_ptr_array_add(warnings, g_strdup(settings->warnings->pdata[i]));
    ARRAY_FOREACH (Rule, rule, settings->rules)
        review_rule(warnings, rule, machine);
    review_ipc(warnings, settings, machine->ipc_lack);
    review_goal(warnings, settings);
    if (!machine->topology)
        return warnings;
    review_cpus(warnings, "cpus", &settings->topology.cpus, machine->topology);
    CpuSet drawn = {0};
    for (guint i = 0; settings->topology.domains && i < settings->topology.domains->len; i++)
        cpuset_unite(&drawn, &g_array_index(settings->topology.domains, CpuSet, i));
    review_cpus(warnings, "domains", &drawn, machine->topology);
    return warnings;
}
