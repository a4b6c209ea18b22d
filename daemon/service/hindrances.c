/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/hindrances.h"

/* A few threads are always waiting to be examined. */
#define LEAST_UNEXAMINED_SHARE 0.1

static void describe(json_object *object, const char *cause, bool is_active, const char *text)
{
    json_object *entry = json_set_object(object, cause);
    json_set_bool(entry, "active", is_active);
    json_set_text(entry, "text", is_active ? text : NULL);
}

static bool holds_unwatched(const Settings *settings)
{
    bool holds = false;
    for (int rule = -1; rule < (int)settings->rules->len; rule++)
        holds |= settings_profile(settings, rule)->hold_runtimes;
    return holds;
}

void hindrances_describe(json_object *object, const Balancer *balancer, const json_object *shares)
{
    const char *watch_lack = sources_watch_lack(balancer->sources);
    const char *kubelet_failure = balancer->cpus.kubelet_failure;
    double unexamined = json_get_number(json_get(shares, "barred"), reason_names[REASON_UNEXAMINED]);
    describe(object, "unwatched", watch_lack && !balancer->snapshot->soft && !holds_unwatched(balancer->setup.settings),
             watch_lack);
    describe(object, "refused", balancer->lease_failure != NULL, balancer->lease_failure);
    describe(object, "unexamined", unexamined > MAX(json_get_number(shares, "eligible"), LEAST_UNEXAMINED_SHARE),
             "much of the work is in threads that cannot be examined: plbd needs CAP_SYS_PTRACE, permission from "
             "AppArmor or SELinux, the whole of /sys/fs/cgroup, and for rules on pods " POD_LINK_DIRECTORY);
    describe(object, "kubelet_state", kubelet_failure != NULL, kubelet_failure);
    describe(object, "no_cpus", !kubelet_failure && balancer->setup.topology->domains->len == 0,
             "each CPU that the settings allow is offline or exclusive");
    describe(object, "sched_ext", balancer->standing_by, STANDBY_CAUSE);
    describe(object, "crashes", balancer->observes_after_crashes,
             "it only observes, as it has kept crashing: restart it, or delete its pod");
}
