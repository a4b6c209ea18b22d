/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Older kernels, 6.1 among them, cut a mask to the CPUs that are online when it is set, and outside a cpuset never
 * widen it again. So a thread that is released while CPUs are offline has to be released again when they return. */
#pragma once

#include "base/cpuset.h"
#include "base/thread.h"

typedef struct HotplugRestore HotplugRestore;

/* The pool must outlive it. */
HotplugRestore *hotplug_restore_new(CpuSetPool *masks);
void hotplug_restore_free(HotplugRestore *hotplug);

/* Call just after writing `release`, which is from the pool. */
void hotplug_restore_note(HotplugRestore *hotplug, ThreadId thread, const CpuSet *release);
void hotplug_restore_forget(HotplugRestore *hotplug, pid_t tid);
/* Writes the release again for each thread that still has the mask that it got from it. */
void hotplug_restore_apply(HotplugRestore *hotplug);
