/* SPDX-License-Identifier: GPL-2.0-or-later */
/* How soon the next tick is needed. Most of what plbd costs is looking, so it looks less where that shows nothing. */
#pragma once

#include "daemon/policy/policy.h"

typedef enum {
    PACE_NORMAL,
    PACE_CALM,     /* nothing has needed doing for a while, and the alarm covers what cannot wait */
    PACE_SPARSE,   /* all that is busy has been ruled out, and a tick would only push it off its CPU */
    PACE_DETACHED, /* nothing is held, and the hot probes slow a server or a fast switcher: they go for a while */
    PACE_DORMANT,  /* nothing is busy */
} Pace;

typedef struct {
    Pace pace;
    uint64_t calm_rest_usec;
    uint64_t detached_rest_usec;
    uint64_t acted_usec;
    uint64_t hoped_usec;
    uint64_t awake_until_usec;
    uint64_t look_until_usec;
    uint64_t sampled_wakes_usec;
    bool skips_wakes; /* until the next tick, who wakes whom need not be sampled */
} Pacer;

/* Call after each decision. */
void pacer_update(Pacer *pacer, const Snapshot *snapshot, const Decision *decision);
uint64_t pacer_rest_usec(const Pacer *pacer, uint64_t interval_usec, bool traced);
