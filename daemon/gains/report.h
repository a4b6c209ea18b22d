/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The ledger in JSON: for plbctl gains, and for the status and its metrics. */
#pragma once

#include "base/json.h"
#include "daemon/gains/ledger.h"

/* Since so many seconds before `now`. With `has_slices`, each service also has that time cut into equal parts. */
json_object *gains_describe(const Ledger *ledger, double seconds, bool has_slices, double now);
/* Of the last day. */
void gains_describe_headline(json_object *object, const Ledger *ledger, double now);
/* Appends the totals of each service to one array, and those of each of its arms to the other. */
void gains_list_totals(json_object *services, json_object *arms, const Ledger *ledger);
