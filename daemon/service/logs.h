/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the daemon keeps of its decisions, for those who ask later. */
#pragma once

#include "daemon/gains/ledger.h"
#include "daemon/lease/lease.h"
#include "daemon/service/action_log.h"

typedef struct {
    ActionLog *actions; /* without the changes of arm in pairs */
    ActionLog *leases;  /* with them */
    json_object *trials;
    Ledger *ledger;
    GHashTable *on_trial; /* the tids that were in a pair at the latest tick */
} Logs;

/* Takes over the ledger. */
Logs logs_start(Ledger *ledger);
void logs_clear(Logs *logs);
/* Call before the actions that follow from them. */
void logs_add_results(Logs *logs, const Decision *decision, const Snapshot *snapshot);
/* For one that was carried out. */
void logs_add_action(Logs *logs, const Action *action);
/* Call after the decision's actions. */
void logs_add_tick(Logs *logs, const Decision *decision, const Snapshot *snapshot, const LeaseTable *leases);
/* Also those of threads that were only free for a window. */
void logs_end_holds(Logs *logs);
