/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/lease/hotplug_restore.h"

#include "base/proc.h"
#include "daemon/lease/hold.h"

#define LEAST_PRUNED_SIZE 256

typedef struct {
    ThreadId thread;
    const CpuSet *release;
    const CpuSet *result;
} Release;

struct HotplugRestore {
    CpuSetPool *masks;
    GHashTable *releases; /* tid -> Release */
    guint prune_at;
};

HotplugRestore *hotplug_restore_new(CpuSetPool *masks)
{
    HotplugRestore *hotplug = g_new(HotplugRestore, 1);
    *hotplug = (HotplugRestore){masks, g_hash_table_new_full(NULL, NULL, NULL, g_free), LEAST_PRUNED_SIZE};
    return hotplug;
}

void hotplug_restore_free(HotplugRestore *hotplug)
{
    g_hash_table_unref(hotplug->releases);
    g_free(hotplug);
}

static gboolean is_void(gpointer tid, gpointer value, gpointer context)
{
    const Release *release = value;
    CpuSet mask;
    return !proc_read_affinity(release->thread.tid, &mask) || !cpuset_equal(&mask, release->result) ||
           !proc_is_alive(release->thread);
}

void hotplug_restore_note(HotplugRestore *hotplug, ThreadId thread, const CpuSet *release)
{
    if (g_hash_table_size(hotplug->releases) >= hotplug->prune_at) {
        g_hash_table_foreach_remove(hotplug->releases, is_void, NULL);
        hotplug->prune_at = 2 * g_hash_table_size(hotplug->releases) + LEAST_PRUNED_SIZE;
    }
    CpuSet result;
    if (!proc_read_affinity(thread.tid, &result) || cpuset_equal(&result, release))
        return;
    Release noted = {thread, release, cpuset_pool_intern(hotplug->masks, &result)};
    g_hash_table_insert(hotplug->releases, GINT_TO_POINTER(thread.tid), g_memdup2(&noted, sizeof noted));
}

void hotplug_restore_forget(HotplugRestore *hotplug, pid_t tid)
{
    g_hash_table_remove(hotplug->releases, GINT_TO_POINTER(tid));
}

static gboolean release_again(gpointer tid, gpointer value, gpointer context)
{
    Release *release = value;
    CpuSet result;
    if (is_void(tid, value, NULL) || !hold_set_mask(release->thread.tid, release->release) ||
        !proc_read_affinity(release->thread.tid, &result))
        return TRUE;
    release->result = cpuset_pool_intern(((HotplugRestore *)context)->masks, &result);
    return FALSE;
}

void hotplug_restore_apply(HotplugRestore *hotplug)
{
    g_hash_table_foreach_remove(hotplug->releases, release_again, hotplug);
}
