/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/review.h"

#include <errno.h>
#include <glob.h>
#include <unistd.h>

#include "daemon/settings/review.h"
#include "pmu/counters.h"

/* That of an x86 CPU with one kind of core is called "cpu", and any other lists its CPUs. */
static bool lists_core_pmu(void)
{
    glob_t found;
    bool any = glob(PMU_DEVICES "/{cpu,*/cpus}", GLOB_BRACE, NULL, &found) == 0;
    globfree(&found);
    return any;
}

/* Only root is refused for the machine's reasons alone; for others, the kernel's list of PMUs has to do. */
char *review_find_ipc_lack(void)
{
    Events events;
    g_autoptr(GError) error = NULL;
    if (!events_encode(PMU_DEVICES, &events, &error))
        return g_strdup(error->message);
    if (geteuid() != 0)
        return lists_core_pmu() ? NULL : g_strdup("this machine has no hardware counters");
    g_autoptr(Counters) counters = counters_open(&events, 1);
    return g_strdup(counters_state(counters)->ipc_lack);
}

GPtrArray *review_settings(const Settings *settings, bool for_this_machine)
{
    if (!for_this_machine)
        return settings_review(settings, &(ReviewedMachine){0});
    g_autoptr(GError) error = NULL;
    g_autoptr(Topology) topology = topology_load(NULL, &settings->topology, &error);
    g_autofree char *ipc_lack = review_find_ipc_lack();
    GPtrArray *warnings = settings_review(settings, &(ReviewedMachine){topology, ipc_lack, .look_up_users = true});
    const char *state = settings->kubelet_state_path;
    /* Another error may be this user's alone. */
    if (state && access(state, F_OK) < 0 && (errno == ENOENT || errno == ENOTDIR))
        g_ptr_array_add(warnings, g_strdup_printf("sources.kubelet_state names %s, which does not exist: nothing is "
                                                  "held until it does",
                                                  state));
    if (error)
        g_ptr_array_add(warnings, g_strconcat("these settings can have no effect here, as plbd will refuse them: ",
                                              error->message, NULL));
    return warnings;
}
