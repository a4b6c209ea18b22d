/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A proposal is tried in short windows, held and free by turns, and only what has helped is kept. */
#pragma once

#include "daemon/policy/pool.h"

typedef enum {
    PRECEDENT_NONE, /* it has not been tried under such a load, or is due to be tried again */
    PRECEDENT_KEPT,
    PRECEDENT_REJECTED,
} Precedent;

/* What earlier trials say of holding the group on one CPU, or on more. */
Precedent trials_precedent(const Tick *tick, const Group *group, bool on_one_cpu);
/* The result that its home rests on; or NULL. */
const TrialResult *trials_kept(const Group *group);
/* NULL if it has never been tried. */
const TrialResult *trials_latest(const Group *group);
/* Why it is free, if its latest trial rejected a home. */
Reason trials_rejection(const Group *group);
/* Whether some load of this group has run faster when held, so that its return is worth watching for. */
bool trials_have_won(const Group *group);
/* Whether the result that its home rests on is old enough to be tried again. */
bool trials_are_due(const Tick *tick, const Group *group);
/* A veto makes the result void, unless the load turns out to have changed by the end of the back-off. */
void trials_note_veto(Group *group);
void trials_review_veto(const Tick *tick, Group *group);

/* Whether the group's budget and the pool's running trial let it begin now. */
bool trials_may_enrol(const Tick *tick, const Pool *pool, const Group *group);
/* For a group that has its proposed home. */
void trials_enrol(const Tick *tick, Pool *pool, Group *group);
/* Adds the tick to the running trial, turns to the next window, and appends the TrialResult of each group that is
 * decided. Homes are interned in `masks`. */
void trials_advance(const Tick *tick, Pool *pool, CpuSetPool *masks, GArray *results);
/* When the pool's trial needs a tick; 0 if it has none. */
uint64_t trials_next_tick_usec(const Pool *pool);
