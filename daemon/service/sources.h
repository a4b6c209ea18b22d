/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The sources of data behind one face: the best that this machine offers, and what the better ones would need. */
#pragma once

#include "base/scope.h"
#include "daemon/engine/pace.h"
#include "kpatch/masks.h"

typedef struct Sources Sources;

/* Detached at first. */
Sources *sources_new(void);
/* Cannot fail: /proc is always there. Warns once of each source that it has to do without. */
void sources_attach(Sources *sources, const Scope *scope, const Settings *settings, const SourceHooks *hooks);
/* Takes every probe and counter out of the kernel, and keeps the totals. Take no sample until the next attach. */
void sources_detach(Sources *sources);
void sources_close(Sources *sources);
void sources_set_topology(Sources *sources, const Topology *topology);
/* NULL without BPF. It lasts until the next detach. */
Probe *sources_probe(const Sources *sources);
/* Starts the releaser on some of these CPUs, or moves it there. Call after each attach, and with nothing held. Gives a
 * CPU that must be in no home, or -1. */
int sources_place_releaser(Sources *sources, const CpuSet *cpus);

/* Becomes readable when there is urgent news; -1 if there never is. */
int sources_descriptor(const Sources *sources);
/* Calls the hooks, and keeps wake-ups for the next snapshot. */
News sources_drain(Sources *sources);
/* Begins the snapshot and fills it with what has happened since the last. */
void sources_sample(Sources *sources, Snapshot *snapshot);
/* Adds what perf counts. Call once the snapshot says which threads may be counted. */
void sources_count(Sources *sources, Snapshot *snapshot);
/* Why IPC is unknown; NULL if it is known, or if we are detached. */
const char *sources_ipc_lack(const Sources *sources);
/* Why no read of a mask is seen; or NULL. */
const char *sources_watch_lack(const Sources *sources);

/* Leaves only those on the hot paths attached. Migrations and births are always followed. Call before sources_arm(). */
void sources_keep_probes(Sources *sources, Probes probes, const Topology *topology);

/* A refusal by the load balancer that gives an awaited thread `alarming_risk` is urgent. */
void sources_set_net(Sources *sources, const DecisionNet *net, double alarming_risk);
/* Awaits the threads that only a low risk keeps free. The decision must be on the last snapshot. */
void sources_await(Sources *sources, const Decision *decision);
/* Has snapshots carry the balancer's decisions. Fails if they cannot be seen. */
bool sources_report_decisions(Sources *sources, GError **error);

/* Says what is urgent, until the next call. */
void sources_arm(Sources *sources, const Decision *decision, bool report_births, bool dormant);

bool sources_see_verdicts(const Sources *sources);
const char *sources_verdict_source(const Sources *sources);
MigrationTotals sources_migrations(const Sources *sources);
void sources_describe(const Sources *sources, json_object *object);
