/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The numbers that several steps share. Loads and costs are in CPUs, which is seconds lost per second. */
#pragma once

#include "base/clock.h"

/* Loads follow a change within a few ticks, and still average over a thread's turns. */
#define LOAD_MEMORY_SECONDS 0.3
/* What a thread has done for this long is no passing state. */
#define STEADY_USEC (250 * USEC_PER_MSEC)
/* A turn on a CPU ends at a timer tick, and some kernels have only 100 a second. */
#define LONGEST_TURN_SECONDS 0.01
/* A load below this is light: the kernel gives it what it wants wherever it is. */
#define LIGHT_WANT 0.25
/* Fewer requests leave too few in a window to judge by, and are likely a monitor's. */
#define LEAST_REQUESTS_PER_SECOND 100
/* Rotation keeps lags near max_lag. At this many times that, it has failed. */
#define UNFAIR_LAGS 3
/* Long enough for 20 timer ticks, and short enough that three pairs, which show a large gain, take half a second. */
#define WINDOW_USEC (80 * USEC_PER_MSEC)
/* What a program of ours adds to a switch or a packet. */
#define PROBE_SECONDS 100e-9
/* What a hold or a release costs the daemon. */
#define ACTION_SECONDS 50e-6
/* Whatever backs off doubles, this many times at most. */
#define MAX_DOUBLINGS 7

/* Who may draw on the host's budget: each only while more than its part of the full credit is left. */
#define RESERVE_FOR_NEW_PLANS 0.0
#define RESERVE_FOR_LOOKS 0.3
#define RESERVE_FOR_OLD_PLANS 0.6
