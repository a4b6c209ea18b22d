/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Scheduler activity from /proc, for where BPF cannot load. It sees no causes and no wake-ups. */
#pragma once

#include "base/scope.h"
#include "base/snapshot.h"

typedef struct ProcSource ProcSource;

ProcSource *proc_source_new(const Scope *scope, const SourceHooks *hooks);
void proc_source_free(ProcSource *source);

/* Reports the threads born since the last call. False if it cannot tell which they are. */
bool proc_source_drain(ProcSource *source);
/* Fills in the threads and CPUs of a snapshot that has been begun. */
void proc_source_sample(ProcSource *source, Snapshot *snapshot);
