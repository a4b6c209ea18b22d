/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Where the CPU time in scope goes: by the reason that its thread had, and by unit. */
#pragma once

#include "base/json.h"
#include "daemon/policy/policy.h"

typedef struct UnitStats UnitStats;

UnitStats *unit_stats_new(void);
void unit_stats_free(UnitStats *unit_stats);

/* `decision` is NULL for a snapshot on which none was made. */
void unit_stats_add(UnitStats *unit_stats, const Snapshot *snapshot, const Decision *decision);
/* For when the ticks stop: nothing is held, and there is no recent time. The running totals stay. */
void unit_stats_rest(UnitStats *unit_stats);
/* Of the last ten seconds or so: the shares that are `eligible` and `held`, and the rest under `barred`, by reason. */
void unit_stats_describe_shares(const UnitStats *unit_stats, json_object *object);
/* Appends running totals to a JSON array. There are at most 50 units; the rest are summed under "other". */
void unit_stats_list_units(const UnitStats *unit_stats, json_object *array);
