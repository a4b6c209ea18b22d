/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "base/file.h"
#include "base/proc.h"
#include "ctl/doctor/findings.h"
#include "kpatch/kernel_info.h"

static bool reads(const char *root, const char *path, const char *expected)
{
    char text[64];
    return file_read_start(text, sizeof text, "%s/%s", root, path) > 0 && g_str_has_prefix(text, expected);
}

static void check_daemons(json_object *checks, const char *root)
{
    static const struct {
        const char *name;
        FindingState state;
        const char *effect;
        const char *fix;
    } daemons[] = {
        {"numad", STATE_PROBLEM, "it sets affinities too, and plbd leaves those threads alone",
         "use one of the two: systemctl disable --now numad"},
        {"tuned", STATE_NOTE, "its scheduler plug-in can set affinities, and plbd leaves those threads alone",
         "see that the profile in tuned-adm active has no [scheduler] section"},
    };
    g_autofree char *proc = g_build_filename(root, "proc", NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(daemons); i++) {
        g_autoptr(DIR) processes = opendir(proc);
        g_autofree char *line = g_strconcat(daemons[i].name, "\n", NULL);
        for (struct dirent *entry; processes && (entry = readdir(processes));) {
            g_autofree char *comm = g_build_filename(entry->d_name, "comm", NULL);
            if (g_ascii_isdigit(entry->d_name[0]) && reads(proc, comm, line)) {
                findings_add(checks, daemons[i].name, daemons[i].state, daemons[i].fix, "running as pid %s: %s",
                             entry->d_name, daemons[i].effect);
                break;
            }
        }
    }
}

bool findings_add_rivals(json_object *checks, const char *root)
{
    size_t before = json_length(checks);
    check_daemons(checks, root);
    bool replaced = kernel_runs_sched_ext(root);
    if (replaced)
        findings_add(
            checks, "sched_ext", STATE_PROBLEM, "stop the sched_ext scheduler, or do without plbd",
            "a BPF scheduler is loaded, so the load balancer that plbd forecasts does not run, and plbd stands by");
    KernelInfo kernel;
    if (kernel_info_read(&kernel, NULL) && kernel.balances_by_cache)
        findings_add(checks, "sched_cache", STATE_NOTE, "plbctl compare shows what plbd adds to it",
                     "this kernel can itself draw a process's threads to one last-level cache");
    if (reads(root, "proc/sys/kernel/numa_balancing", "1") && reads(root, "sys/devices/system/node/node1/cpulist", ""))
        findings_add(checks, "numa_balancing", STATE_NOTE, "nothing to mend, unless topology.cross_numa is set",
                     "the kernel moves threads towards their memory, and cannot move those that are held by a mask");
    if (json_length(checks) == before)
        findings_add(checks, "other_movers", STATE_OK, NULL, "no numad, tuned, sched_ext or cache-aware balancing");
    return replaced;
}
