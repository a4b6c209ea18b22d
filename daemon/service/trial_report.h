/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What was tried, and what came of it, as JSON and in the log. */
#pragma once

#include "daemon/engine/engine.h"

void trial_report_count(json_object *object, const Engine *engine);
void trial_report_describe(json_object *object, const TrialResult *result);
/* Each active group's latest trial. `snapshot` is the one of the engine's latest decision. */
void trial_report_list(json_object *array, const Engine *engine, const Snapshot *snapshot);
/* Logs a result of the decision, and adds it to an array that keeps the latest ones. */
void trial_log_add(json_object *trial_log, const TrialResult *result, const Snapshot *snapshot);
/* Each service that answers requests, with their recent times in the server where those are known. */
void trial_report_list_servers(json_object *array, const Engine *engine);
/* Appends those of the last `within_usec`, or all for 0, whose service has a program in a unit that the glob matches,
 * or all for NULL. */
void trial_log_list(const json_object *trial_log, uint64_t within_usec, const char *unit, json_object *array);
