/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The daemon's state as JSON. */
#pragma once

#include "daemon/service/balancer.h"

/* Of the thread at that index of the latest snapshot. */
void status_describe_thread(json_object *entry, const Balancer *balancer, guint index);
/* It names no thread, unit or service. */
json_object *status_describe(const Balancer *balancer);
/* With those. Thousands of threads take long to list, so unless `most_held` is negative, only so many held ones are. */
json_object *status_describe_privately(const Balancer *balancer, int64_t most_held);
/* For any user: it tells nothing of other users' threads that the kernel would hide, but for the totals of
 * each unit and container if those are asked for. */
json_object *status_describe_publicly(const Balancer *balancer, bool with_totals);
/* The `actions` and `trials` that it remembers, from that time by the wall clock. */
void status_describe_history(json_object *object, const Balancer *balancer, uint64_t since_usec);
