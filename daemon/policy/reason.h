/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Why a thread is held, moved or left alone. docs/decisions.md ties each reason to its setting. */
#pragma once

typedef enum {
    KIND_BARRED, /* it may not be held */
    KIND_FREE,
    KIND_GUARD, /* it was let go for harm, and is left alone for a while */
    KIND_HELD,
    KIND_COUNT,
} ReasonKind;

/* X(id, name, kind, the keys of the settings that bear on it, meaning) */
#define REASONS(X) \
    X(NONE, "none", FREE, "", "may be held") \
    X(OFF, "off", BARRED, "mode", "the mode is off") \
    X(CLAIMED, "claimed", BARRED, "", "belongs to a plbctl run or compare") \
    X(SYSTEM, "system", BARRED, "", "PID 1, a container runtime, or plbd itself") \
    X(REALTIME, "realtime", BARRED, "", "has a real-time or deadline policy") \
    X(TOO_YOUNG, "too_young", BARRED, "min_age", "its process has only just started") \
    X(UNEXAMINED, "unexamined", BARRED, "", "its program, cgroup or pod has not been examined yet, or cannot be") \
    X(OWN_AFFINITY, "own_affinity", BARRED, "", "has a mask of its own") \
    X(EXCLUSIVE, "exclusive", BARRED, "kubelet_state", "the kubelet has given its CPUs to one container alone") \
    X(FORKER, "forker", BARRED, "fork_quiet", "made a process or a thread lately") \
    X(THROTTLED, "throttled", BARRED, "trials", \
      "a CPU quota throttled its cgroup lately, and no home can be tried for that") \
    X(RUNTIME, "runtime", BARRED, "hold_runtimes", "it reads its mask too often to wait for it each time") \
    X(UNWATCHED, "unwatched", BARRED, "bpf hold_runtimes", "it could read our mask, as reads cannot be watched") \
    X(PARTNERS, "partners", FREE, "min_wakeups", "the threads that it talks to are not known yet, or may not be held") \
    X(NEEDS_BPF, "needs_bpf", BARRED, "bpf", "not CPU-bound, and without BPF its partners are unknown") \
    X(SERVING, "serving", FREE, "trials goal max_latency", \
      "it answers requests, and no trial has shown that a home would not delay them") \
    X(BESIDE_SERVER, "beside_server", FREE, "trials", "no trial has shown that holding it would not delay a server") \
    X(QUIET, "quiet", FREE, "min_busy lease", "not busy enough") \
    X(LOW_RISK, "low_risk", FREE, "risk", "no migration is expected") \
    X(TOO_BIG, "too_big", FREE, "level", "its group needs all the CPUs that one home could have") \
    X(NO_ROOM, "no_room", FREE, "cpus cross_numa", "no home has room for it") \
    X(RATE_LIMITED, "rate_limited", FREE, "max_moves", "waits for its turn to be moved or tried") \
    X(REFUSED, "refused", FREE, "", "the lease could not be taken") \
    X(NEW_LOAD, "new_load", FREE, "trials", "its load is new, and is measured under the kernel's own placement first") \
    X(TRIAL, "trial", FREE, "trials", "on trial: held and free by turns") \
    X(NO_GAIN, "no_gain", FREE, "trials max_slowdown", "trials have not shown that holding it helps") \
    X(STRANDED, "stranded", GUARD, "max_slowdown max_wait", "let go: it waited while another CPU was idle") \
    X(UNFAIR, "unfair", GUARD, "max_lag", "let go: it fell behind its fair share") \
    X(BYSTANDER, "bystander", GUARD, "max_lag", "let go: a thread that we do not hold lost its share") \
    X(OVERDUE, "overdue", FREE, "", "let go: a tick came far too late") \
    X(RESET, "reset", FREE, "", "let go: plbd was paused or stopped, or its settings or the CPUs changed") \
    X(GONE, "gone", FREE, "", "has exited, gone to sleep or left the scope") \
    X(NO_IPC, "no_ipc", FREE, "policy", "policy ipc has no reading for it") \
    X(IPC_STEADY, "ipc_steady", FREE, "policy", "policy ipc has seen no fall") \
    X(AT_RISK, "at_risk", HELD, "risk", "held: a migration was expected") \
    X(FASTER, "faster", HELD, "trials", \
      "held: a trial showed that it gets more done, answers sooner, or needs less CPU time") \
    X(CROWDED, "crowded", HELD, "risk", "held: the kernel would move it in place of its held neighbours") \
    X(JOINED, "joined", HELD, "group_by min_wakeups", "held beside the threads that it talks to") \
    X(SPREAD, "spread", HELD, "min_stay", "moved to an idler or faster core, or a better cache") \
    X(ROTATED, "rotated", HELD, "max_lag min_stay", "moved to keep CPU shares fair") \
    X(CONTENTION, "contention", HELD, "ipc_drop", "moved because its IPC fell")

#define X(id, name, kind, settings, meaning) REASON_##id,
typedef enum {
    REASONS(X) REASON_COUNT
} Reason;
#undef X

extern const char *const reason_names[REASON_COUNT];
extern const ReasonKind reason_kinds[REASON_COUNT];
extern const char *const reason_settings[REASON_COUNT];
extern const char *const reason_meanings[REASON_COUNT];
