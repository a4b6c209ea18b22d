/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/cpu_watch.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/proc.h"
#include "daemon/service/cpu_manager.h"

#define CHECK_USEC USEC_PER_SEC

CpuWatch cpu_watch_start(void)
{
    CpuWatch watch = {0};
    proc_read_online_cpus(&watch.online);
    return watch;
}

void cpu_watch_clear(CpuWatch *watch)
{
    g_clear_pointer(&watch->kubelet_failure, g_free);
}

bool cpu_watch_follow_hotplug(CpuWatch *watch, LeaseTable *leases)
{
    CpuSet online;
    if (!proc_read_online_cpus(&online) || cpuset_equal(&online, &watch->online))
        return false;
    watch->online = online;
    lease_follow_hotplug(leases);
    return true;
}

static bool follow_kubelet(CpuWatch *watch, Setup *setup)
{
    CpuSet before = setup->exclusive;
    g_autoptr(GError) error = NULL;
    bool had_failed = watch->kubelet_failure != NULL;
    cpu_watch_clear(watch);
    if (!cpu_manager_read(setup->settings->kubelet_state_path, &watch->online, &setup->exclusive, &error))
        watch->kubelet_failure = g_strconcat(
            "cannot tell which CPUs the kubelet has made exclusive, so nothing is held: ", error->message, NULL);
    if (error && !had_failed)
        log_warning("%s", watch->kubelet_failure);
    if (cpuset_equal(&before, &setup->exclusive))
        return false;
    g_autofree char *list = cpuset_format(&setup->exclusive);
    log_info("the kubelet's exclusive CPUs are now: %s", *list ? list : "none");
    return true;
}

Topology *cpu_watch_follow(CpuWatch *watch, Setup *setup, LeaseTable *leases, uint64_t now_usec)
{
    if (now_usec < watch->read_usec + CHECK_USEC)
        return NULL;
    watch->read_usec = now_usec;
    bool was_plugged = cpu_watch_follow_hotplug(watch, leases);
    if (!follow_kubelet(watch, setup) && !was_plugged)
        return NULL;
    g_autoptr(GError) error = NULL;
    Topology *topology = setup_load_topology(setup, &error);
    if (!topology)
        log_warning("the %s CPUs have changed, and nothing will be held: %s", was_plugged ? "online" : "exclusive",
                    error->message);
    else if (was_plugged)
        log_info("the online CPUs have changed: there are now %u domains", topology->domains->len);
    return topology ?: topology_from_places(LEVEL_AUTO, array_new(CpuPlace));
}
