/* SPDX-License-Identifier: GPL-2.0-or-later */
/* All that one tick needs: sources -> snapshot -> engine -> leases. It knows nothing of the event loop. */
#pragma once

#include "accel/offload.h"
#include "daemon/engine/engine.h"
#include "daemon/lease/lease.h"
#include "daemon/service/cpu_watch.h"
#include "daemon/service/logs.h"
#include "daemon/service/setup.h"
#include "daemon/service/sources.h"
#include "daemon/service/thread_info.h"
#include "daemon/service/unit_stats.h"
#include "model/trace.h"

#define STANDBY_CAUSE "a sched_ext scheduler is loaded, so nothing is held or watched until it is removed"

typedef struct {
    Scope scope;
    Setup setup;
    LeaseTable *leases;
    Sources *sources;
    ThreadInfo *thread_info;
    Engine *engine;
    Offload *offload;
    Logs logs;
    UnitStats *unit_stats;
    json_object *changes; /* what the last reload changed, in sentences; or NULL */
    GPtrArray *warnings;  /* of the settings; or NULL */
    char *refusal;        /* why the last reload failed; or NULL */
    char *lease_failure;  /* why the last lease was refused, unless one has been taken since; or NULL */
    TraceWriter *trace;   /* or NULL */
    FILE *decision_log;   /* or NULL */

    /* Of the latest tick. */
    Snapshot *snapshot;
    GHashTable *deferred; /* the tids whose holds it had no time for */

    bool backlog; /* of births still to be repaired */

    CpuWatch cpus;
    uint64_t started_usec;
    uint64_t warned_usec;
    bool observes_after_crashes;
    bool suspended;
    bool is_pinned;   /* while it is suspended: see pinning.h */
    bool paused;      /* it stays suspended until the operator says otherwise */
    bool standing_by; /* it stays suspended while a sched_ext scheduler is loaded */
    uint64_t suspensions;
    uint64_t ticks;
    uint64_t actions[REASON_COUNT];
} Balancer;

/* Takes over the setup, and undoes whatever the journal in the directory, which the caller has locked, still holds.
 * It is suspended at first. */
Balancer *balancer_new(const Scope *scope, Setup *setup, const char *runtime_directory, const char *state_directory,
                       GError **error);
/* Releases nothing: call balancer_stop() first. */
void balancer_free(Balancer *balancer);

/* Takes over the setup. Leases are kept unless the domains, the policy, a risk or the sources change. */
void balancer_reconfigure(Balancer *balancer, Setup *setup);
/* Call when the setup's models have been replaced. `afresh` drops the forecast's scores, and what was learned. */
void balancer_adopt_models(Balancer *balancer, bool afresh);
/* Releases everything too, as each plan has to be proved anew. */
void balancer_forget_evidence(Balancer *balancer);
/* Releases the threads of `claim`, and leaves them alone until then. */
void balancer_yield(Balancer *balancer, const Scope *claim, uint64_t until_usec);
/* Releases everything and detaches the sources. There must be no tick until it is resumed. */
void balancer_suspend(Balancer *balancer);
/* Only for a suspended balancer. */
void balancer_resume(Balancer *balancer);
/* Whether long work must be done in stints. Callers that wait for each answer send nothing while we are in their way,
 * so few of their requests are held up. */
bool balancer_has_open_traffic(const Balancer *balancer);
/* Fails only if a recording cannot be written. */
bool balancer_tick(Balancer *balancer, GError **error);
/* Logs, and keeps for the status, the settings that cannot work as meant. No user is looked up, as that can block. */
void balancer_review_settings(Balancer *balancer);
/* Repairs the children born since the last call, and notes which masks the releaser has given back.
 * An alarm in the news wants a tick. */
News balancer_attend(Balancer *balancer);
/* How long until the next tick. */
uint64_t balancer_rest_usec(const Balancer *balancer);
/* Gives every mask back. */
bool balancer_stop(Balancer *balancer, GError **error);
