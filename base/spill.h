/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What a burst is, and for how long it opens a home: for kpatch/bpf/bursts.h, and for the simulator. */
#pragma once

/* Several times what it takes to wake an idle CPU, so a thread that has waited this long would have run there. */
#define SPILL_WAIT_NS 500000ULL
/* With one request under way, 1.5 to 3.2 threads were runnable on average: a waker, its wakee, and those that have yet
 * to go to sleep. More than this are not taking turns. */
#define SPILL_QUEUE 5
/* Long enough for the kernel to fetch a waiting thread. */
#define SPILL_LEAST_OPEN_NS 2000000ULL
/* A tick has seen a new load by the end of two of these. */
#define SPILL_MOST_OPEN_NS 64000000ULL
