/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The numbers of the policy that are not settings. Loads and costs are in CPUs, which is seconds lost per second. */
#pragma once

#include "base/clock.h"

/* Measuring. */
/* Loads follow a change within a few ticks, and still average over a thread's turns. */
#define LOAD_MEMORY_SECONDS 0.3
/* Short enough that a group which stops taking turns is let go within a few ticks. */
#define PHASE_MEMORY_SECONDS 0.05
/* Old lag is forgiven, so that a difference of a few percent, as the kernel itself allows, moves nobody. */
#define LAG_MEMORY_SECONDS 10.0
/* What a thread has done for this long is no passing state. */
#define STEADY_USEC (250 * USEC_PER_MSEC)
/* A turn on a CPU ends at a timer tick, and some kernels have only 100 a second. */
#define LONGEST_TURN_SECONDS 0.01
/* A thread is CPU-bound from this want, and until it has lost three times as much again. */
#define CPU_BOUND_WANT 0.9
/* A load below this is light: the kernel gives it what it wants wherever it is. */
#define LIGHT_WANT 0.25
/* A group that sleeps more often than this answers requests, if this share of its wake-ups comes from outside.
 * Near its capacity a server seldom waits for a request: 3 to 8% were seen, and in closed loops 1% at most. */
#define SERVING_SLEEPS_PER_SECOND 100
#define SERVING_OUTSIDE_SHARE 0.02
/* Less than this between them is timers and housekeeping, for which no CPU-bound thread is left free. */
#define LEAST_SERVERS_WANT 0.05
/* Nearly all of a group: so much of its work must be in threads that may be held, and on one NUMA node. */
#define MOST 0.75

/* Partners. */
#define WAKE_MEMORY_SECONDS 1.5
/* On a busy CPU one sample stands for hundreds of wake-ups, so fewer than this prove nothing. */
#define MIN_WAKE_SAMPLES 8
/* A cluster joins another if this share of its wake-ups goes outward. */
#define JOIN_SHARE 0.15F
/* What was together stays together on this many times less evidence, or a logger would follow whoever spoke last. */
#define LOYALTY 4

/* The cost. */
/* A move must win this much of the load that it moves: less is within the noise of the measured loads. */
#define MOVE_COST 0.1
/* With this weight on lags, a rotation pays for its move when one thread is max_lag behind another. */
#define LAG_COST 0.24
/* What a second thread adds to a core's work. It only has to rank an idle core above an idle sibling. */
#define SMT_YIELD 0.25
/* The most that a wake-up of an idle CPU costs, as on a virtual machine. It only proposes; a trial finds the truth. */
#define IDLE_WAKE_SECONDS 50e-6
/* A wake-up across caches moves a few dozen lines. */
#define CROSS_CACHE_WAKE_SECONDS 2e-6
/* The share of its work that a group may lose in a cache apart from its service's, or in a far smaller one. Only a
 * trial can tell, so this is just enough to pay for the move. */
#define CACHE_COST (2 * MOVE_COST)
/* A group may enter a home that it overfills by this much, and stay in one that it overfills by three times that. */
#define OVERFILL 0.1

/* Terms. */
/* A risk that just reaches a threshold with these odds, which are the default's, holds a group for one `lease`. */
#define ONE_LEASE_ODDS 0.25

/* Trials. */
/* Long enough for 20 timer ticks, and short enough that the longest trial ends within 2 s of a group's start. */
#define WINDOW_USEC (80 * USEC_PER_MSEC)
/* After a change of arms, the moves themselves and the kernel's answer to them are not measured. */
#define SETTLE_USEC (15 * USEC_PER_MSEC)
/* A first hold may put off this much of its group's work. The requests that come meanwhile wait that much longer. */
#define BACKLOG_USEC (2 * USEC_PER_MSEC)
/* With more threads than this waiting for each that runs, sends come in bursts, and milliseconds say nothing. */
#define SHORT_QUEUE 3
/* A pair of windows counts for no more than this, or one without any progress would outweigh all the others. */
#define MAX_RATIO 10
/* The share of a group's time that trials may spend in the worse arm. */
#define TRIAL_BUDGET 0.02
/* A group may draw on that budget this far ahead, so that a rejected proposal can be followed by another. */
#define TRIAL_CREDIT_USEC (60 * USEC_PER_SEC)
/* After this a first trial that has not ruled out a large gain is run once more, on that credit. */
#define SECOND_TRY_USEC USEC_PER_SEC
/* A result was for another load once the group's size, or its wake-ups per CPU-second, differ by this factor. */
#define LOAD_CHANGE 3

/* Delay has followed the clients' p99 only roughly, so a home is kept for its latency alone if it halves that. */
#define CLEAR_DELAY_RATIO 0.5

/* The guard. */
/* A home that was kept is outgrown once it has this many times the runnable threads of its trial, and half a one more.
 */
#define BURST_FACTOR 1.5
/* A group may lose max_slowdown of this much time at one go. */
#define HARM_WINDOW_SECONDS 2.0
/* Rotation keeps lags near max_lag. At this many times that, it has failed. */
#define UNFAIR_LAGS 3
/* The kernel's own shares wander by about this much, so less cannot be laid at our door. */
#define BYSTANDER_TOLERANCE 0.08
/* The first rest after harm or a refusal. Every back-off doubles, this many times at most. */
#define BACK_OFF_USEC (2 * USEC_PER_SEC)
#define MAX_DOUBLINGS 7
/* After this long without a relapse, a back-off starts again from its first rest. */
#define FORGIVE_USEC (30 * USEC_PER_SEC)
