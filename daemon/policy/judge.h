/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Which plan each service is on. The judge follows its load, runs pairs of held and free windows, and rules by the
 * evidence for that load. All services that have a pair at one time share its windows, as the probes cost the host. */
#pragma once

#include "daemon/policy/bands.h"
#include "daemon/policy/decision.h"
#include "daemon/policy/services.h"

typedef struct Judge Judge;

/* The bands must outlive it. */
Judge *judge_new(Bands *bands);
void judge_free(Judge *judge);
/* Sets the assignment of each of the pools' services, once plans are proposed. */
void judge_assign(Judge *judge, const Tick *tick, const GPtrArray *pools, const GPtrArray *services,
                  Decision *decision);
/* Call once the groups are placed. A plan that has found no home has no pair. */
void judge_confirm(Judge *judge, const Tick *tick, const GPtrArray *services, Decision *decision);
/* NULL if it has had no pair. */
const TrialResult *judge_latest(const Service *service);
