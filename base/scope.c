/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "base/scope.h"

#include "base/cgroup.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "base/proc.h"
#include "base/words.h"

#define MAX_GENERATIONS 256

bool scope_has_root(const Scope *scope, pid_t pid)
{
    for (int i = 0; i < scope->pid_count; i++)
        if (scope->pids[i] == pid)
            return true;
    return false;
}

bool scope_add_pid(Scope *scope, pid_t pid, GError **error)
{
    ProcStatus status;
    if (!proc_read_status(pid, &status) || status.pid != pid)
        return fail_usage(error, "there is no process %d: give the pid of a process, not of a thread", pid);
    if (scope_has_root(scope, pid))
        return true;
    if (scope->pid_count == SCOPE_MAX_ROOTS)
        return fail_usage(error, "there may be at most %d processes: give their parent or cgroup", SCOPE_MAX_ROOTS);
    scope->pids[scope->pid_count++] = pid;
    return true;
}

bool scope_add_cgroup(Scope *scope, const char *path, GError **error)
{
    g_autofree char *spelt = NULL;
    if (scope->cgroup_count == SCOPE_MAX_ROOTS)
        return fail_usage(error, "there may be at most %d cgroups and units: give one above them", SCOPE_MAX_ROOTS);
    if (!cgroup_resolve(path, &spelt, &scope->cgroup_ids[scope->cgroup_count], error))
        return false;
    scope->cgroups[scope->cgroup_count++] = g_intern_string(spelt);
    return true;
}

static bool cgroups_contain(const Scope *scope, pid_t tid)
{
    g_auto(Cgroups) cgroups = {0};
    if (scope->cgroup_count == 0 || !cgroups_read(tid, &cgroups))
        return false;
    for (int i = 0; i < scope->cgroup_count; i++)
        if (cgroup_contains(scope->cgroups[i], cgroups.unified))
            return true;
    return false;
}

static bool trees_contain(const Scope *scope, pid_t tid)
{
    ProcStatus status;
    ProcStat stat;
    if (scope->pid_count == 0 || !proc_read_status(tid, &status))
        return false;
    pid_t pid = status.pid;
    for (int step = 0; step < MAX_GENERATIONS && !scope_has_root(scope, pid) && proc_read_stat(pid, &stat); step++)
        pid = stat.parent;
    return scope_has_root(scope, pid);
}

bool scope_contains(const Scope *scope, pid_t tid)
{
    return scope_is_system(scope) || cgroups_contain(scope, tid) || trees_contain(scope, tid);
}

GArray *scope_list_processes(const Scope *scope)
{
    g_autoptr(GArray) all = proc_list_processes();
    GArray *inside = array_new(pid_t);
    ARRAY_FOREACH (pid_t, pid, all)
        if (scope_contains(scope, *pid))
            g_array_append_vals(inside, pid, 1);
    return inside;
}

void scope_add_words(const Scope *scope, GStrvBuilder *words)
{
    if (scope_is_system(scope))
        g_strv_builder_add(words, "--system");
    for (int i = 0; i < scope->pid_count; i++) {
        g_autofree char *pid = g_strdup_printf("%d", scope->pids[i]);
        words_add(words, "--pid", pid);
    }
    for (int i = 0; i < scope->cgroup_count; i++)
        words_add(words, "--cgroup", scope->cgroups[i]);
}

void scope_describe(const Scope *scope, json_object *object)
{
    bool is_single = scope->pid_count + scope->cgroup_count == 1;
    const char *root = scope->pid_count > 0 ? "pid" : "cgroup";
    json_set_text(object, "kind", scope_is_system(scope) ? "system" : is_single ? root : "several");
    if (is_single && scope->pid_count > 0)
        json_set_int(object, root, scope->pids[0]);
    else if (is_single)
        json_set_text(object, root, scope->cgroups[0]);
    json_object *pids = json_set_array(object, "pids");
    for (int i = 0; i < scope->pid_count; i++)
        json_object_array_add(pids, json_object_new_int(scope->pids[i]));
    json_object *cgroups = json_set_array(object, "cgroups");
    for (int i = 0; i < scope->cgroup_count; i++)
        json_append_text(cgroups, scope->cgroups[i]);
}

bool scope_parse(const json_object *object, Scope *scope, GError **error)
{
    Scope parsed = {0};
    JSON_FOREACH (pid, json_get(object, "pids"))
        if (!scope_add_pid(&parsed, json_object_get_int(pid), error))
            return false;
    JSON_FOREACH (cgroup, json_get(object, "cgroups"))
        if (!scope_add_cgroup(&parsed, json_object_get_string(cgroup), error))
            return false;
    *scope = parsed;
    return true;
}
