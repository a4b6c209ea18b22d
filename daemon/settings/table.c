/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/settings/table.h"

#include "daemon/settings/settings.h"

const char *const mode_names[] = {"balance", "observe", "off", NULL};
const char *const policy_names[] = {"predictive", "ipc", NULL};
const char *const match_names[] = {"unit",      "cgroup", "process",   "thread", "user",
                                   "namespace", "pod",    "container", NULL};
static const char *const group_by_names[] = {"wakeups", "process", "cgroup", NULL};
static const char *const goal_names[] = {"latency", "efficiency", NULL};
const char *const scoring_names[] = {"auto", "kernel", "daemon", "off", NULL};
static const char *const forecast_names[] = {"auto", "model", "rule", NULL};
static const char *const offload_names[] = {"off", "auto", "always", NULL};
static const char *const level_choices[] = {"auto", "package", "numa", "l3", "l2", "core", NULL};

#define AT(member) offsetof(Settings, member), sizeof(((Settings *)0)->member)

const SettingRow setting_rows[] = {
    {"balancer", "mode", VALUE_CHOICE, AT(profile.mode), "balance", "balance, observe (change nothing) or off",
     .choices = mode_names},
    {"balancer", "policy", VALUE_CHOICE, AT(policy), "predictive", "predictive, or ipc (the published rule)",
     .choices = policy_names},
    {"balancer", "trials", VALUE_SWITCH, AT(trials), "yes", "keep only the placements that are measured to help"},
    {"balancer", "goal", VALUE_CHOICE, AT(profile.goal), "latency",
     "latency, or efficiency (save CPU time within max_latency)", .choices = goal_names},
    {"balancer", "interval", VALUE_DURATION, AT(interval_usec), "50ms", "time between decisions", "10ms", "1s"},
    {"balancer", "group_by", VALUE_CHOICE, AT(profile.group_by), "wakeups", "what keeps threads together",
     .choices = group_by_names},
    {"balancer", "hold_runtimes", VALUE_SWITCH, AT(profile.hold_runtimes), "no",
     "hold threads although they can read our mask"},
    {"balancer", "max_moves", VALUE_COUNT, AT(max_moves), "2000", "threads held or moved in a second", "1", "1000000"},

    {"thresholds", "risk", VALUE_FRACTION, AT(profile.risk), "0.2", "chance of a migration that starts a lease"},
    {"thresholds", "ipc_drop", VALUE_FRACTION, AT(profile.ipc_drop), "15%", "fall in IPC that counts as contention"},
    {"thresholds", "max_wait", VALUE_DURATION, AT(profile.max_wait_usec), "5ms",
     "wait beside an idle CPU that wakes the daemon", "1ms", "10s"},
    {"thresholds", "max_slowdown", VALUE_FRACTION, AT(profile.max_slowdown), "2%", "lost time that ends a lease"},
    {"thresholds", "max_latency", VALUE_LATENCY, AT(profile.max_latency), "50%",
     "for goal = efficiency: a time for p99, or how far over stock's it may be"},
    {"thresholds", "lease", VALUE_DURATION, AT(profile.lease_usec), "1s", "how long a lease outlasts the work", "10ms",
     "60min"},
    {"thresholds", "max_lag", VALUE_DURATION, AT(profile.max_lag_usec), "400ms",
     "how far a thread may fall behind before a rotation", "10ms", "1min"},
    {"thresholds", "min_stay", VALUE_DURATION, AT(profile.min_stay_usec), "200ms", "least time between two moves", "0s",
     "1min"},
    {"thresholds", "min_age", VALUE_DURATION, AT(profile.min_age_usec), "300ms", "age at which a process may be held",
     "0s", "60min"},
    {"thresholds", "fork_quiet", VALUE_DURATION, AT(profile.fork_quiet_usec), "1s",
     "how long a thread is left alone after a fork", "0s", "60min"},
    {"thresholds", "min_busy", VALUE_FRACTION, AT(profile.min_busy), "20%", "demand at which a group may be held"},
    {"thresholds", "min_wakeups", VALUE_COUNT, AT(profile.min_wakeups), "20",
     "wake-ups a second that tie a thread to others", "1", "100000000"},

    {"topology", "level", VALUE_CHOICE, AT(topology.level), "auto", "what a domain is", .choices = level_choices},
    {"topology", "cpus", VALUE_CPUS, AT(topology.cpus), "all", "the CPUs that homes are made of"},
    {"topology", "domains", VALUE_DOMAINS, AT(topology.domains), "auto", "domains drawn by hand"},
    {"topology", "cross_numa", VALUE_SWITCH, AT(cross_numa), "no", "allow moves between NUMA nodes"},

    {"sources", "bpf", VALUE_SWITCH, AT(use_bpf), "yes", "trace the scheduler with BPF where it can load"},
    {"sources", "verdicts", VALUE_SWITCH, AT(use_verdicts), "yes", "see the load balancer's decisions where BPF can"},
    {"sources", "patch", VALUE_SWITCH, AT(use_patch), "yes", "use our kernel patch where it is present"},
    {"sources", "scoring", VALUE_CHOICE, AT(scoring), "off", "where the load balancer's decisions are scored",
     .choices = scoring_names},
    {"sources", "counted_threads", VALUE_COUNT, AT(counted_threads), "32", "threads with perf counters at one time",
     "0", "4096"},
    {"sources", "kubelet_state", VALUE_PATH, AT(kubelet_state_path), "auto", "the file that lists exclusive CPUs"},
    {"sources", "model", VALUE_PATH, AT(model_path), "built-in", "the model file"},
    {"sources", "forecast", VALUE_CHOICE, AT(forecast), "auto", "the model, the simple rule, or a model that learns",
     .choices = forecast_names},
    {"sources", "accelerator", VALUE_CHOICE, AT(offload.mode), "off", "whether plb-accel runs the model",
     .choices = offload_names},
    {"sources", "accelerator_wait", VALUE_DURATION, AT(offload.wait_usec), "5ms",
     "the longest that a tick waits for plb-accel", "1ms", "5s"},
    {"sources", "accelerator_socket", VALUE_PATH, AT(offload.socket_path), ACCEL_SOCKET, "where plb-accel listens"},
    {0},
};

G_STATIC_ASSERT(G_N_ELEMENTS(setting_rows) <= 8 * sizeof(((Rule *)0)->overridden));
G_STATIC_ASSERT(G_N_ELEMENTS(level_choices) == LEVEL_CUSTOM + 1);
