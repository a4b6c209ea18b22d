/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/cpu_manager.h"

#include <errno.h>

#include "base/cgroup.h"
#include "base/error.h"
#include "base/file.h"
#include "base/pod.h"

#define USUAL_PATH "/var/lib/kubelet/cpu_manager_state"
#define MAX_STATE_BYTES (1024 * 1024)

/* {"policyName": "static", "defaultCpuSet": "0-1", "entries": {...}, "checksum": 1}. The entries differ between the
 * four layouts, and some vendors list shared containers there too, but every layout has the pool. The fourth has all of
 * this once more as the text `data`, which the kubelet goes by. */
static bool parse_pool(const GString *text, CpuSet *pool, GError **error)
{
    g_autoptr(json_object) outer = json_parse_object(text->str, text->len, error);
    const char *data = json_get_text(outer, "data");
    g_autoptr(json_object) state = *data ? json_parse_object(data, strlen(data), error) : json_object_get(outer);
    if (!state)
        return false;
    if (g_str_equal(json_get_text(state, "policyName"), "none"))
        return true;
    if (!json_object_is_type(json_get(state, "defaultCpuSet"), json_type_string))
        return fail(error, "it has no defaultCpuSet, and so is not the state of a CPU manager");
    const char *list = json_get_text(state, "defaultCpuSet");
    *pool = (CpuSet){0};
    return !*list || cpuset_parse(list, pool, error);
}

/* The kubelet keeps the cpuset of every container that shares CPUs equal to the pool, so a pod needs no file. */
static void find_own_pool(CpuSet *pool)
{
    g_autofree char *text = cgroups_read_text(getpid());
    PodIds ids = {0};
    g_free(text ? pod_find_cgroup(text, &ids) : NULL);
    if (!*ids.pod)
        return;
    g_auto(Cgroups) cgroups = {0};
    cgroups_parse(text, &cgroups);
    cgroups_effective_cpus(&cgroups, pool);
}

bool cpu_manager_read(const char *path, const CpuSet *online, CpuSet *exclusive, GError **error)
{
    CpuSet pool = *exclusive = *online;
    g_autoptr(GError) cause = NULL;
    g_autoptr(GString) text = file_read(path ?: USUAL_PATH, MAX_STATE_BYTES, &cause);
    if (!text && (path || errno != ENOENT))
        return fail(error, "%s", cause->message);
    if (!text)
        find_own_pool(&pool);
    else if (!parse_pool(text, &pool, &cause))
        return fail(error, "%s: %s", path ?: USUAL_PATH, cause->message);
    cpuset_subtract(exclusive, &pool);
    return true;
}
