/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/explain/lookup.h"

#include <string.h>

#include "base/cgroup.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "base/pod.h"
#include "base/proc.h"
#include "base/text.h"
#include "ctl/units.h"

typedef struct {
    const char *name;
    const char *cgroup;   /* of a unit, which is then all that is looked for; or NULL */
    const PodIndex *pods; /* likewise, if the name is to be a pod's or a container's */
} Query;

/* The kernel keeps only the start of a name. */
static bool is_named(pid_t tid, const char *name)
{
    ProcStat stat;
    return proc_read_stat(tid, &stat) && g_ascii_strncasecmp(stat.name, name, THREAD_NAME_SIZE - 1) == 0;
}

/* The name is any run of the parts of NAMESPACE/POD/CONTAINER. */
static bool is_in_pod(pid_t tid, const Query *query)
{
    PodIds ids;
    PodNames names = {0};
    g_autofree char *text = cgroups_read_text(tid);
    g_autofree char *cgroup = text ? pod_find_cgroup(text, &ids) : NULL;
    if (!cgroup || !pod_index_find(query->pods, &ids, &names))
        return false;
    g_autofree char *whole = g_strdup_printf("/%s/%s/%s/", names.namespace_name, names.pod, names.container);
    g_autofree char *part = g_strdup_printf("/%s/", query->name);
    return strcasestr(whole, part) != NULL;
}

static bool matches(const Query *query, pid_t tid, pid_t pid)
{
    g_auto(Cgroups) cgroups = {0};
    if (query->pods)
        return is_in_pod(tid, query);
    if (query->cgroup)
        return cgroups_read(tid, &cgroups) && cgroup_contains(query->cgroup, cgroups.unified);
    return is_named(tid, query->name) || is_named(pid, query->name);
}

static gint compare_busiest_first(gconstpointer left, gconstpointer right)
{
    double difference = json_get_number(*(json_object *const *)right, "recent_run") -
                        json_get_number(*(json_object *const *)left, "recent_run");
    return (difference > 0) - (difference < 0);
}

/* NULL if there is none. */
static GArray *find(const Query *query, const json_object *active)
{
    g_autoptr(GPtrArray) threads = g_ptr_array_new();
    JSON_FOREACH (thread, active)
        if (matches(query, (pid_t)json_get_int(thread, "tid"), (pid_t)json_get_int(thread, "pid")))
            g_ptr_array_add(threads, thread);
    g_ptr_array_sort(threads, compare_busiest_first);
    g_autoptr(GArray) tids = array_new(pid_t);
    for (guint i = 0; i < threads->len; i++)
        g_array_append_vals(tids, &(pid_t){(pid_t)json_get_int(threads->pdata[i], "tid")}, 1);
    g_autoptr(GArray) idle = threads->len == 0 ? proc_list_processes() : array_new(pid_t);
    ARRAY_FOREACH (pid_t, pid, idle)
        if (*pid != getpid() && matches(query, *pid, *pid))
            g_array_append_vals(tids, pid, 1);
    return tids->len > 0 ? g_steal_pointer(&tids) : NULL;
}

static void suggest(const char *name, const json_object *active, const char *const *units, GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    JSON_FOREACH (thread, active) {
        g_ptr_array_add(names, (gpointer)json_get_text(thread, "name"));
        if (json_get(thread, "pod"))
            g_ptr_array_add(names, (gpointer)json_get_text(thread, "pod"));
    }
    for (; *units; units++)
        g_ptr_array_add(names, (gpointer)*units);
    const char *likeliest = NULL;
    for (guint i = 0; i < names->len && !likeliest; i++)
        likeliest = strcasestr(names->pdata[i], name) ? names->pdata[i] : NULL;
    g_ptr_array_add(names, NULL);
    likeliest = likeliest ?: text_nearest(name, (const char *const *)names->pdata);
    fail_usage(error, "no one process, thread or unit is named \"%.80s\": give a thread's id, or a name%s%s", name,
               likeliest ? " such as " : "", likeliest ?: "");
}

GArray *lookup_threads(const char *name, const json_object *active, GError **error)
{
    GArray *tids = find(&(Query){name}, active);
    if (tids)
        return tids;
    g_autoptr(GHashTable) running = units_list_running();
    g_autofree const char **units = (const char **)g_hash_table_get_keys_as_array(running, NULL);
    const char *unit = units_match(name, units, NULL);
    tids = unit ? find(&(Query){.cgroup = g_hash_table_lookup(running, unit)}, active) : NULL;
    g_autoptr(PodIndex) pods = tids ? NULL : pod_index_read(POD_LINK_DIRECTORY);
    tids = tids ?: find(&(Query){name, .pods = pods}, active);
    if (!tids)
        suggest(name, active, units, error);
    return tids;
}
