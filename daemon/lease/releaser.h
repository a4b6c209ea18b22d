/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The real-time threads that give a mask back while a thread waits to read it. */
#pragma once

#include "kpatch/masks.h"

typedef struct Releaser Releaser;

/* Starts them, places them as below, and attaches the best watch on reads that is found to work. The probe must
 * outlive it. Fails if no read would be seen. */
Releaser *releaser_start(Probe *probe, const CpuSet *cpus, GError **error);
void releaser_stop(Releaser *releaser);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Releaser, releaser_stop)

/* Pins each to one of `cpus`, or to another if those are too few. Nothing may be held meanwhile. */
void releaser_place(Releaser *releaser, const CpuSet *cpus);
/* A CPU that must be in no home, as a waiter there could keep a releaser from running; or -1. */
int releaser_spare_cpu(const Releaser *releaser);
/* What keeps it from doing its best, in a sentence; or NULL. */
char *releaser_describe_lack(const Releaser *releaser);
