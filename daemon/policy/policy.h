/* SPDX-License-Identifier: GPL-2.0-or-later */
/* From a snapshot and its risks to a decision. policy.c lists the steps. */
#pragma once

#include "base/features.h"
#include "daemon/policy/bands.h"
#include "daemon/policy/decision.h"
#include "daemon/settings/settings.h"

typedef struct Policy Policy;

/* Both must outlive the policy. */
Policy *policy_new(const Topology *topology, Bands *bands);
void policy_free(Policy *policy);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Policy, policy_free)

/* `risks` has one entry for each thread of the snapshot. `credit` is the part of the host's budget that is left. */
const Decision *policy_decide(Policy *policy, const Snapshot *snapshot, const Risk *risks, const Settings *settings,
                              double credit);
