/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The evidence as it is stored across restarts.
 *
 * It has the `format` "plbd-evidence", a `version` and a list of `bands`, each with:
 *
 * - service, cpus: its programs, each with its systemd service or its namespace and container; and how many CPUs it
 *   may use.
 * - demand, turn, rate, migrations: the load while it is free: runnable threads, seconds on a CPU at a time, and
 *   messages and migrations a second.
 * - signal, serves, open: its measure of progress; whether it is judged by requests' times, its own or a
 *   neighbour's; and whether its requests come at their own rate.
 * - plans: for each plan that has had a pair, by name, the keys below.
 * - gain_, thrift_, median_ and tail_ with pairs, mean, squares, proved: for progress, progress for its CPU time,
 *   and the two times: the count, mean and summed squared deviations of the logarithms of how many times better the
 *   held arm was, and the highest lower end that the interval has had.
 * - held_ and free_ with progress, run, wait, migrations: each arm's means, a second.
 * - held_times, free_times: a histogram of requests' times: the number of its first bucket, and the counts from
 *   there on. Bucket N begins at 4 us x 2^(N/4).
 * - widenings: how often a `width` home has been given more CPUs.
 * - held_demand, held_turn, held_jitter: the load in the last held window, and the factor by which that has lately
 *   changed between pairs.
 *
 * Version 1 has only the test of progress, which is kept. Its `promptness_` and `delay` keys measured no request,
 * and are skipped. */
#pragma once

#include "base/json.h"
#include "daemon/policy/bands.h"

/* More than MAX_BANDS can take. */
#define EVIDENCE_MAX_BYTES (16 << 20)

/* Bands without a pair are left out. */
json_object *evidence_to_json(const Bands *bands);
/* Replaces `bands`, which no policy may be using. On failure they are unchanged. */
bool evidence_parse(const char *text, size_t length, Bands *bands, GError **error);
