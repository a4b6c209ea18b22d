/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "base/clock.h"
#include "base/file.h"
#include "ctl/client.h"
#include "ctl/command.h"
#include "ctl/doctor/findings.h"
#include "ctl/doctor/workloads.h"
#include "ctl/priority.h"
#include "ctl/review.h"
#include "daemon/lease/runtime.h"
#include "daemon/settings/value.h"

#define MAX_WATCH_USEC (600 * USEC_PER_SEC)

static bool is_virtual(const char *root)
{
    /* The first CPU's flags are within this much. */
    char text[8192];
    return (file_read_start(text, sizeof text, "%s/proc/cpuinfo", root) > 0 && strstr(text, " hypervisor")) ||
           file_read_start(text, sizeof text, "%s/sys/hypervisor/type", root) > 0 ||
           (file_read_start(text, sizeof text, "%s/sys/class/dmi/id/sys_vendor", root) > 0 &&
            g_str_has_prefix(text, "QEMU"));
}

static Topology *check_domains(json_object *checks, const SettingsOrigin *origin)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Settings) settings = settings_load(origin, &error);
    Topology *topology = settings ? topology_load(NULL, &settings->topology, &error) : NULL;
    if (!topology) {
        findings_add(checks, "settings", STATE_PROBLEM, "mend that, and see plbctl check-config", "%s", error->message);
        return NULL;
    }
    findings_add(checks, "settings", STATE_OK, NULL, "valid, with mode %s", mode_names[settings->profile.mode]);
    g_autoptr(GPtrArray) warnings = review_settings(settings, true);
    for (guint i = 0; i < warnings->len; i++)
        findings_add(checks, "setting", STATE_NOTE, "change or remove that setting", "%s", (char *)warnings->pdata[i]);
    bool enough = topology->cores->len > 1;
    findings_add(checks, "domains", enough ? STATE_OK : STATE_PROBLEM,
                 enough ? NULL : "plbd needs two cores: see topology.cpus", "%u at level %s, on %u cores",
                 topology->domains->len, level_names[topology->level], topology->cores->len);
    return topology;
}

static void check_accelerator(json_object *checks, const json_object *accelerator)
{
    if (!accelerator)
        return;
    bool is_unused = g_str_equal(json_get_text(accelerator, "using"), "cpu");
    const char *fix = NULL;
    if (json_get_bool(accelerator, "failed"))
        fix = "plbd tries again by itself; see systemctl status plb-accel.socket";
    else if (is_unused && json_get(accelerator, "device") && !json_get(accelerator, "crossover"))
        fix = "set sources.accelerator = off";
    findings_add(checks, "accelerator", fix ? STATE_NOTE : STATE_OK, fix, "the %s scores batches of %s: %s",
                 is_unused ? "CPU" : "accelerator", json_get_text(accelerator, "rows"),
                 json_get_text(accelerator, "finding"));
}

static void check_service(json_object *checks, const char *directory)
{
    g_autoptr(json_object) status = client_ask_summary(directory, NULL);
    if (json_get_bool(status, "paused"))
        findings_add(checks, "service", STATE_NOTE, "plbctl resume", "paused");
    else if (json_get(status, "standby"))
        findings_add(checks, "service", STATE_NOTE, "it resumes by itself", "standing by: %s",
                     json_get_text(status, "standby"));
    else if (status)
        findings_add(checks, "service", STATE_OK, NULL, "running in mode %s", json_get_text(status, "mode"));
    else if (runtime_has_journal(directory))
        findings_add(checks, "service", STATE_PROBLEM, "plbctl restore",
                     "not answering, and threads may still be narrowed");
    else
        findings_add(checks, "service", STATE_NOTE, "plbctl compare needs none; later, systemctl enable --now plbd",
                     "not running");
    /* It may be allowed less than we are. */
    const char *lack = json_get_text(json_get(json_get(status, "sources"), "lacks"), "mask_reads");
    if (*lack)
        findings_add(checks, "its releaser", STATE_NOTE, RELEASER_FIX, "%s", lack);
    check_accelerator(checks, json_get(status, "accelerator"));
}

/* A guest's idle CPU can poll for a while before it stops. One that does not is dear to wake. */
static void check_halt_polling(json_object *checks, const char *root)
{
    char text[32];
    if (file_read_start(text, sizeof text, "%s/sys/module/haltpoll/parameters/guest_halt_poll_ns", root) > 0 &&
        g_ascii_strtoull(text, NULL, 10) == 0)
        findings_add(checks, "halt polling", STATE_NOTE,
                     "optional: try haltpoll.guest_halt_poll_ns=200000 too, which may win some of the same",
                     "off, so an idle CPU is dear to wake; that is the cost which plbd saves");
}

static bool any_has(const json_object *workloads, const char *key)
{
    JSON_FOREACH (workload, workloads)
        if (json_get_bool(workload, key))
            return true;
    return false;
}

/* The words follow the results in docs/performance.md. */
static void judge(json_object *report, const Topology *topology, bool has_bpf, bool replaced, bool virtual)
{
    const json_object *workloads = json_get(report, "workloads");
    const char *outlook = "uncertain";
    const char *why = "that depends on the work, and none that plbd is known to help was seen";
    if (!topology || topology->cores->len < 2 || replaced) {
        outlook = "no";
        why = "mend the problems above first";
    } else if (!has_bpf) {
        outlook = "unlikely";
        why = "without BPF it cannot see which threads talk, or keep programs from reading its masks";
    } else if (any_has(workloads, "takes_turns")) {
        outlook = virtual ? "likely" : "uncertain";
        why = virtual
                  ? "threads here take turns, as with one caller, and every such service in our benchmark gained"
                  : "threads here take turns, which gained much in a virtual machine; bare metal has not been measured";
    } else if (any_has(workloads, "open_traffic")) {
        why = "requests here come at their own rate. In our benchmark about half of such services gained, and only "
              "under a light load";
    } else if (topology->level == LEVEL_L3 && topology->domains->len > 1 && !virtual) {
        why = "threads that talk may gain from sharing one of the last-level caches, but we have only simulated that";
    } else if (json_length(workloads) > 0) {
        outlook = "unlikely";
        why = "the threads here work side by side, and in our benchmark few such loads gained";
    } else if (virtual) {
        why = "no such work was seen as plbd helps, and a virtual machine's caches may be invented";
    }
    json_set_text(report, "outlook", outlook);
    json_set_text(report, "reason", why);
}

static void print_report(const json_object *report)
{
    const char *no_color = g_getenv("NO_COLOR");
    bool coloured = isatty(STDOUT_FILENO) && !(no_color && *no_color) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
    const json_object *checks = json_get(report, "checks");
    for (size_t i = 0; i < json_length(checks); i++) {
        const json_object *check = json_object_array_get_idx(checks, i);
        const char *state = json_get_text(check, "state");
        const char *colour = g_str_equal(state, "ok")     ? "\033[32m"
                             : g_str_equal(state, "note") ? "\033[33m"
                                                          : "\033[31m";
        printf("%s%-8s%s%-15s%s\n", coloured ? colour : "", state, coloured ? "\033[0m" : "",
               json_get_text(check, "name"), json_get_text(check, "finding"));
        if (json_get(check, "fix"))
            printf("%23sfix: %s\n", "", json_get_text(check, "fix"));
    }
    printf("\nWill plbd help? %s: %s.\n", json_get_text(report, "outlook"), json_get_text(report, "reason"));
    if (json_get(report, "workloads"))
        workloads_print(json_get(report, "workloads"));
}

bool command_doctor(Call *call, GError **error)
{
    g_auto(SettingsOrigin) origin = {0};
    g_autofree char *directory = NULL;
    g_autofree char *root = NULL;
    g_autofree char *watch = NULL;
    const GOptionEntry entries[] = {
        {"watch", 0, 0, G_OPTION_ARG_FILENAME, &watch, "Watch the running work for this long (2s); 0s is not at all",
         "TIME"},
        {"root", 0, 0, G_OPTION_ARG_FILENAME, &root, "Look for other movers and a hypervisor in DIR/proc and DIR/sys",
         "DIR"},
        {0},
    };
    options_add_settings(call->context, &origin);
    options_add_runtime_dir(call->context, &directory);
    if (!call_parse(call, entries, 0, error))
        return false;
    uint64_t watch_usec = 0;
    if (!duration_parse(watch ?: "2s", &watch_usec, NULL) || watch_usec > MAX_WATCH_USEC)
        return fail_usage(error, "--watch %.40s is not a time from 0s to 10min", watch);
    priority_raise();
    g_autoptr(json_object) report = json_object_new_object();
    json_object *checks = json_set_array(report, "checks");
    g_autoptr(Topology) topology = check_domains(checks, &origin);
    bool has_bpf = findings_add_offers(checks);
    bool replaced = findings_add_rivals(checks, root ?: "/");
    check_halt_polling(checks, root ?: "/");
    check_service(checks, directory ?: runtime_default_directory());
    if (topology && watch_usec > 0)
        workloads_describe(json_set_array(report, "workloads"), topology, watch_usec);
    judge(report, topology, has_bpf, replaced, is_virtual(root ?: "/"));
    if (call->json)
        puts(json_pretty(report));
    else
        print_report(report);
    return true;
}
