/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Asking a running plbd. */
#pragma once

#include "base/clock.h"
#include "base/json.h"

#define CLIENT_PATIENCE_USEC (10 * USEC_PER_SEC)

/* `directory` is the run-time directory, or NULL for the default. A refusal becomes an error. */
json_object *client_ask(const char *directory, const char *command, GError **error);
/* The same in two steps, for a request that has more members. */
json_object *client_request(const char *command);
json_object *client_send(const char *directory, json_object *request, GError **error);
/* Of the threads, it lists only so many that are held. */
json_object *client_ask_brief_status(const char *directory, int most_held, uint64_t patience_usec, GError **error);
/* The status with no thread listed, which is quick however many there are. */
json_object *client_ask_summary(const char *directory, GError **error);
/* Suspends the daemon for a few seconds. With `cpus`, it pins its scope there meanwhile. Gives its status. */
json_object *client_suspend(const char *directory, const char *cpus, GError **error);
