/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/cpu_manager.h"

#include <errno.h>

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"

#define USUAL_PATH "/var/lib/kubelet/cpu_manager_state"
#define MAX_STATE_BYTES (1024 * 1024)

static bool add_pod(json_object *containers, CpuSet *exclusive, GError **error)
{
    if (!json_object_is_type(containers, json_type_object))
        return fail(error, "it has no list of containers");
    json_object_object_foreach (containers, name, list) {
        CpuSet cpus;
        if (!json_object_is_type(list, json_type_string))
            return fail(error, "container %.63s has no list of CPUs", name);
        if (!cpuset_parse(json_object_get_string(list), &cpus, error))
            return false;
        cpuset_unite(exclusive, &cpus);
    }
    return true;
}

/* {"policyName": "static", "defaultCpuSet": "0-1", "entries": {"POD-UID": {"CONTAINER": "2-3"}}, "checksum": 1} */
static bool parse_state(const GString *text, CpuSet *exclusive, GError **error)
{
    g_autoptr(json_object) state = json_parse_object(text->str, text->len, error);
    if (!state)
        return false;
    json_object *pods = json_get(state, "entries");
    if (!json_get(state, "policyName") || (pods && !json_object_is_type(pods, json_type_object)))
        return fail(error, "it is not the state of a CPU manager");
    if (!pods)
        return true;
    json_object_object_foreach (pods, uid, containers) {
        if (!add_pod(containers, exclusive, error)) {
            g_prefix_error(error, "pod %.64s: ", uid);
            return false;
        }
    }
    return true;
}

bool cpu_manager_read(const char *path, CpuSet *exclusive, GError **error)
{
    path = path ?: USUAL_PATH;
    CpuSet cpus = {0};
    g_autoptr(GError) cause = NULL;
    g_autoptr(GString) text = file_read(path, MAX_STATE_BYTES, &cause);
    if (!text && errno != ENOENT)
        return fail(error, "%s", cause->message);
    if (text && text->len > 0 && !parse_state(text, &cpus, error)) {
        g_prefix_error(error, "%s: ", path);
        return false;
    }
    *exclusive = cpus;
    return true;
}
