/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Adds to each thread of a snapshot the facts that decide whether it may be held. They come from /proc, and are read
 * again only when a source's stamp says that they may have changed. */
#pragma once

#include "base/scope.h"
#include "daemon/lease/lease.h"
#include "daemon/settings/settings.h"

typedef struct Census Census;

/* Call after the restore: the masks that PID 1 and the scope's root have now are the ones that count as original. */
Census *census_new(const Scope *scope, const char *runtime_directory);
void census_free(Census *census);

/* Has the cgroups and masks read again, and the rules matched again. */
void census_invalidate(Census *census);
/* The same, for new settings. */
void census_forget_rules(Census *census);
/* Whether some thread was left unexamined that a tick soon will know more of. */
bool census_is_incomplete(const Census *census);
/* Whether the rule has applied to an active thread since the settings were read. */
bool census_rule_has_matched(const Census *census, guint rule);
/* The mask that the thread inherited as its request, before its cpuset narrowed it; or NULL. */
const CpuSet *census_asked_mask(const Census *census, pid_t tid);
/* Also ends the leases of threads whose owners have set another mask. */
void census_annotate(Census *census, Snapshot *snapshot, const Settings *settings, LeaseTable *leases);
