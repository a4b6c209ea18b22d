/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The requests that a scope answers, by program. Its tiers answer each other too, so only those of the front one count:
 * the program whose requests take the most time in all. */
#pragma once

#include "daemon/policy/progress.h"

typedef struct {
    GHashTable *programs; /* name -> Requests */
    GHashTable *by_pid;   /* the same Requests */
    char *front;          /* chosen once, so that all windows count the same requests; or NULL */
} Tiers;

void tiers_init(Tiers *tiers);
void tiers_clear(Tiers *tiers);
/* Each sample's `tid` must be that of a process. */
void tiers_add(Tiers *tiers, const GArray *samples);
/* Gives the front tier's requests since the last call. */
Requests tiers_take(Tiers *tiers);
