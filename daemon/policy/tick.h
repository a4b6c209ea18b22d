/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What every step of the policy is given. */
#pragma once

#include "base/average.h"
#include "base/snapshot.h"
#include "daemon/policy/constants.h"
#include "daemon/settings/settings.h"

typedef struct {
    const Topology *topology;
    const Snapshot *snapshot;
    const Settings *settings;
    uint64_t number;
    uint64_t now_usec;
    double seconds;     /* since the last */
    double move_budget; /* the threads that may still be held or moved */
    double credit;      /* the part of the host's budget for measuring that is left */
} Tick;

/* The share of the past that a mean with this memory keeps in this tick. */
static inline float tick_keep(const Tick *tick, double memory_seconds)
{
    return average_keep(tick->seconds, memory_seconds);
}
