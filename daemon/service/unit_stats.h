/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Where the CPU time in scope goes: by the reason that its thread had, by unit, and by container. */
#pragma once

#include "base/json.h"
#include "daemon/policy/policy.h"

typedef struct UnitStats UnitStats;

UnitStats *unit_stats_new(void);
void unit_stats_free(UnitStats *unit_stats);

void unit_stats_add(UnitStats *unit_stats, const Snapshot *snapshot, const Decision *decision);
/* For when the ticks stop: nothing is held, and there is no recent time. The running totals stay. */
void unit_stats_rest(UnitStats *unit_stats);
/* Of the last ten seconds or so: the shares that are `eligible` and `held`, and the rest under `barred`, by reason. */
void unit_stats_describe_shares(const UnitStats *unit_stats, json_object *object);
/* Running totals, under `units` and `containers`. Beyond 50 units the rest are summed under "other", and beyond 100
 * containers under "_other", which Kubernetes allows as no name. */
void unit_stats_describe_totals(const UnitStats *unit_stats, json_object *status);
