/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Who belongs with whom: the clusters of threads that wake each other. */
#pragma once

#include "daemon/policy/threads.h"

typedef struct {
    GArray *edges; /* kept, as mapping it anew costs more than filling it */
    uint64_t clustered_usec;
} Partners;

void partners_init(Partners *partners);
void partners_clear(Partners *partners);
/* `threads` are the table's records, in the snapshot's order. */
void partners_update(Partners *partners, const Tick *tick, const ThreadTable *table, const GPtrArray *threads);
/* The member of its cluster with the lowest tid. */
ThreadState *partners_leader(ThreadState *thread);
/* Whether more of its partners are likely to be found soon. */
bool partners_are_unknown(const Tick *tick, ThreadState *thread);
