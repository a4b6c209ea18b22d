/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Serves /metrics and /healthz over HTTP. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Gives the metrics of the daemon in a run-time directory. If it is down, `silence` says why. */
typedef GString *Scraper(const char *directory, bool as_json, GError **silence);

/* Until SIGTERM or SIGINT. `address` is IPV4:PORT, [IPV6]:PORT, or :PORT for every address. */
bool exporter_serve(const char *address, Scraper *scrape, const char *directory, GError **error);
