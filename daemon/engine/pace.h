/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The one budget of the host, and the pace that it sets. Most of what plbd costs is looking: its ticks, and its
 * programs on the kernel's hot paths. A small share of the host's CPU time pays for that, and so does what pairs win.
 */
#pragma once

#include "daemon/policy/policy.h"

typedef enum {
    PROBES_ALL,
    PROBES_SWITCHES, /* what the guard needs */
    PROBES_NONE,     /* threads are followed by the kernel's own counts */
} Probes;

typedef struct {
    double spent;       /* CPU seconds that have not been paid back */
    double credit;      /* the part of the most that may be spent which is left */
    double probe_share; /* of the host's CPU time, which all the probes took when they were last attached */
    uint64_t look_until_usec;

    /* Until the next tick. */
    Probes probes;
    bool is_dormant; /* a thread that turns busy must end the rest */
    bool is_spending;
    uint64_t rest_usec;
} Pacer;

#define PACER_INIT ((Pacer){.credit = 1})

/* Call after each decision. */
void pacer_update(Pacer *pacer, const Snapshot *snapshot, const Decision *decision, uint64_t interval_usec);
