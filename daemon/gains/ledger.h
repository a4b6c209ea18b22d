/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What each service has gained or lost by being held, for a week. It only listens to the policy's decisions. */
#pragma once

#include "daemon/gains/period.h"
#include "daemon/policy/decision.h"

#define MAX_ACCOUNTS 50
/* For the services that have no account of their own. It is too long for a program's name. */
#define OTHER_SERVICES "all other services"
/* Their bounds double from this one. */
#define LEAST_BOUND_SECONDS 32e-6
#define TIME_BOUNDS 16

/* Of control windows. */
typedef struct {
    double seconds, progress, cpu_seconds, migrations;
    double requests, request_seconds; /* of those that were timed */
    double within[TIME_BOUNDS];
} ArmTotals;

/* Since the daemon started. None of them ever falls. */
typedef struct {
    double held_seconds;
    double cpu_seconds, stock_cpu_seconds; /* while held, as the samples have them */
    TrialSums trials;
    ArmTotals arms[SIDE_COUNT];
} ServiceTotals;

typedef struct {
    char *name;
    GArray *periods; /* Period */
    ServiceTotals totals;
} Account;

typedef struct {
    GPtrArray *accounts; /* Account */
    GArray *own_periods; /* Period: the daemon's */
    GHashTable *spells;  /* by the service's id */
    double own_cpu_seconds;
    double searched; /* when it last looked for an account to give up */
    uint64_t tick;
    uint64_t changes;
} Ledger;

Ledger *ledger_new(void);
void ledger_free(Ledger *ledger);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Ledger, ledger_free)

/* Call with each decision, and the seconds since the last. `now` is by the wall clock. */
void ledger_add(Ledger *ledger, const Decision *decision, double seconds, double now);
/* `cpu_seconds` is all that the daemon has used so far. */
void ledger_add_own_cost(Ledger *ledger, double cpu_seconds, double now);
/* For when everything is released without a decision. */
void ledger_end_holds(Ledger *ledger, double now);
/* Makes one if there is none. Where there are too many, an idle one is added to that of the others, or else that is
 * given. */
Account *ledger_find_account(Ledger *ledger, const char *name, double now);
/* Between two times. The samples that still grow count as of `now`. */
Period ledger_sum(const Ledger *ledger, const Account *account, double from, double to, double now);
