/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Each source is tried for real, on this process alone. */
#include "base/file.h"
#include "base/proc.h"
#include "ctl/doctor/findings.h"
#include "daemon/lease/releaser.h"
#include "pmu/counters.h"

#define CAP_SYS_NICE_BIT 23
#define PATCH_FIX "optional: build a kernel with plbd's patch, as docs/kernel.md says"

static void check_permissions(json_object *checks)
{
    char text[4096];
    const char *line = file_read_start(text, sizeof text, "/proc/self/status") > 0 ? strstr(text, "\nCapEff:") : NULL;
    if (line && g_ascii_strtoull(line + strlen("\nCapEff:"), NULL, 16) >> CAP_SYS_NICE_BIT & 1)
        findings_add(checks, "permissions", STATE_OK, NULL, "any user's threads can be held");
    else
        findings_add(checks, "permissions", STATE_NOTE,
                     geteuid() == 0 ? "give this container or unit CAP_SYS_NICE"
                                    : "run sudo plbctl doctor to see what the service gets",
                     "without CAP_SYS_NICE, only your own threads can be held");
}

static void check_verdicts(json_object *checks, const Probe *probe)
{
    const ProbeAbilities *abilities = probe_abilities(probe);
    if (abilities->verdicts == VERDICTS_NONE)
        findings_add(checks, "verdicts", STATE_NOTE, PATCH_FIX, "%s, so forced migrations are inferred",
                     probe_verdicts_lack(probe));
    else
        findings_add(checks, "verdicts", STATE_OK, NULL,
                     "from %s; a score takes %.0f ns, so scoring = auto would be in the %s",
                     abilities->verdicts == VERDICTS_FEXIT ? "fexit" : "the patch's tracepoint",
                     abilities->score_cost_ns, scoring_names[abilities->scoring]);
    if (abilities->has_preferences)
        findings_add(checks, "patch", STATE_OK, NULL, "present: leases are preferred CPUs, which lapse by themselves");
    else
        findings_add(checks, "patch", STATE_NOTE, PATCH_FIX, "absent: leases are affinity masks");
}

static bool check_releaser(json_object *checks, Probe *probe)
{
    CpuSet cpus = {0};
    proc_read_affinity(0, &cpus);
    g_autoptr(GError) error = NULL;
    g_autoptr(Releaser) releaser = releaser_start(probe, &cpus, &error);
    g_autofree char *lack = releaser ? releaser_describe_lack(releaser) : NULL;
    if (!releaser)
        findings_add(checks, "releaser", STATE_PROBLEM, "use a kernel with CONFIG_FTRACE_SYSCALLS",
                     "%s, so a program could read our mask, and nothing would be held", error->message);
    else if (lack)
        findings_add(checks, "releaser", STATE_NOTE, RELEASER_FIX, "%s", lack);
    else
        findings_add(checks, "releaser", STATE_OK, NULL, "a read of a narrowed mask waits until that is whole");
    return releaser != NULL;
}

static void ignore_birth(const Birth *birth, void *context)
{
}

static void ignore_release(pid_t tid, void *context)
{
}

static bool check_bpf(json_object *checks)
{
    g_autoptr(GError) error = NULL;
    Scope self = scope_of_process(getpid());
    ProbeOptions options = {.with_verdicts = true, .with_patch = true, .hooks = {ignore_birth, ignore_release}};
    g_autoptr(Probe) probe = probe_open(&self, &options, &error);
    if (!probe) {
        findings_add(checks, "bpf", STATE_PROBLEM, error->message,
                     "not usable, so a program could read our mask, and nothing would be held");
        return false;
    }
    findings_add(checks, "bpf", STATE_OK, NULL, "the programs load");
    check_verdicts(checks, probe);
    return probe_abilities(probe)->has_preferences || check_releaser(checks, probe);
}

static void check_pmu(json_object *checks)
{
    Events events;
    g_autoptr(GError) error = NULL;
    g_autoptr(Counters) counters = events_encode(PMU_DEVICES, &events, &error) ? counters_open(&events, 1) : NULL;
    const char *lack = counters ? counters_state(counters)->ipc_lack : error->message;
    if (lack)
        findings_add(checks, "pmu", STATE_NOTE,
                     geteuid() == 0 ? "optional: in a virtual machine, have the hypervisor pass the PMU through"
                                    : "run sudo plbctl doctor, as counters may be for root alone",
                     "IPC is unknown, so contention is not seen: %s", lack);
    else
        findings_add(checks, "pmu", STATE_OK, NULL, "instructions and cycles are counted");
}

bool findings_add_offers(json_object *checks)
{
    check_permissions(checks);
    bool has_bpf = check_bpf(checks);
    check_pmu(checks);
    g_autofree char *perf = g_find_program_in_path("perf");
    if (perf)
        findings_add(checks, "perf", STATE_OK, NULL, "installed");
    else
        findings_add(checks, "perf", STATE_NOTE, "apt install linux-perf",
                     "missing, so plbctl compare has no IPC, and without BPF no count of migrations");
    return has_bpf;
}
