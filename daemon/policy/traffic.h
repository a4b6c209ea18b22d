/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The requests that a service answers. Its tiers answer each other too, so only those of the front one count. */
#pragma once

#include "daemon/policy/progress.h"
#include "daemon/policy/tick.h"

#define MAX_TIERS 4

typedef struct {
    guint program; /* the hash of its name */
    double seconds;
} Tier;

/* The sums fade. */
typedef struct {
    Requests latest; /* of this tick */
    Requests recent; /* of those before it */
    Tier tiers[MAX_TIERS];
    double seconds; /* in which requests were sampled */
    double requests;
    int arrival_cpu;
    double arrival_lead; /* of the requests that arrived there over all the others */
} Traffic;

void traffic_begin_tick(Traffic *traffic, const Tick *tick);
/* Call for all of a tick's samples, and then traffic_add() for each. */
void traffic_rank(Traffic *traffic, const RequestSample *sample, const ThreadSample *replier);
void traffic_add(Traffic *traffic, const RequestSample *sample, const ThreadSample *replier);
/* Being answered at a random moment. */
double traffic_under_way(const Traffic *traffic);
bool traffic_is_served(const Traffic *traffic);
bool traffic_is_open(const Traffic *traffic);
/* The CPU that nearly all requests from outside arrive on; or -1. */
int traffic_arrival_cpu(const Traffic *traffic);
