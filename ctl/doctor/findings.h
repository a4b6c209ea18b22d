/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What plbctl doctor finds: a JSON array of checks, each with `name`, `state`, `finding` and `fix`. */
#pragma once

#include "base/json.h"
#include "daemon/settings/settings.h"

#define RELEASER_FIX "optional: see \"Programs that read their mask\" in docs/leases.md"

typedef enum {
    STATE_OK,
    STATE_NOTE,    /* plbd works without it */
    STATE_PROBLEM, /* plbd cannot work well, or at all */
} FindingState;

/* `fix` may be NULL. */
G_GNUC_PRINTF(5, 6)
void findings_add(json_object *checks, const char *name, FindingState state, const char *fix, const char *format, ...);

/* offers.c: permissions, BPF, the patch, the releaser, the PMU and perf. Says whether BPF works. */
bool findings_add_offers(json_object *checks);
/* rivals.c: what else moves threads. `root` is the directory that holds sys/ and proc/. Says whether any of them makes
 * plbd useless. */
bool findings_add_rivals(json_object *checks, const char *root);
