/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Which threads of Go and the JVM may be held without their runtime seeing it. Go reads the mask again in one thread
 * alone, which is left free. Any thread of a JVM can ask at any time, so it is held only if its answer can be
 * rewritten.
 */
#pragma once

#include "daemon/service/sources.h"

/* Gives each such thread TRAIT_READS_MASK or TRAIT_MASK_REWRITTEN, or neither if it never reads. */
void runtimes_annotate(Snapshot *snapshot, const Settings *settings, Sources *sources);
