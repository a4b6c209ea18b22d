/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/policy/traffic.h"

#include <math.h>

#define TRAFFIC_MEMORY_SECONDS 1.0
#define RECENT_SECONDS 5.0
/* Nine requests in ten. */
#define LEAST_ARRIVAL_LEAD 0.8

void traffic_begin_tick(Traffic *traffic, const Tick *tick)
{
    requests_merge(&traffic->recent, tick_keep(tick, RECENT_SECONDS), &traffic->latest);
    traffic->latest = (Requests){0};
    float keep = tick_keep(tick, TRAFFIC_MEMORY_SECONDS);
    traffic->seconds = traffic->seconds * keep + (tick->snapshot->wakes_unsampled ? 0 : tick->seconds);
    traffic->requests *= keep;
    traffic->arrival_lead *= keep;
    for (Tier *tier = traffic->tiers; tier < traffic->tiers + MAX_TIERS; tier++)
        tier->seconds *= keep;
}

/* A tier's times include those of the tiers behind it, so the front one has the largest sum. That is kept first. */
void traffic_rank(Traffic *traffic, const RequestSample *sample, const ThreadSample *replier)
{
    Tier *tier = traffic->tiers;
    guint program = g_str_hash(replier->program);
    while (tier->program != program && tier < traffic->tiers + MAX_TIERS - 1)
        tier++;
    Tier ranked = {program, (tier->program == program) * tier->seconds + sample->count * usec_to_seconds(sample->usec)};
    for (; tier > traffic->tiers && tier[-1].seconds <= ranked.seconds; tier--)
        *tier = tier[-1];
    *tier = ranked;
}

void traffic_add(Traffic *traffic, const RequestSample *sample, const ThreadSample *replier)
{
    if (g_str_hash(replier->program) != traffic->tiers[0].program)
        return;
    requests_add(&traffic->latest, sample, replier);
    traffic->requests += sample->count;
    traffic->arrival_lead += sample->arrival_cpu == traffic->arrival_cpu ? sample->count : -(double)sample->count;
    traffic->arrival_cpu = traffic->arrival_lead < 0 ? sample->arrival_cpu : traffic->arrival_cpu;
    traffic->arrival_lead = fabs(traffic->arrival_lead);
}

double traffic_under_way(const Traffic *traffic)
{
    return traffic->tiers[0].seconds / MAX(traffic->seconds, 1e-9);
}

bool traffic_is_served(const Traffic *traffic)
{
    return traffic->requests > LEAST_REQUESTS_PER_SECOND * traffic->seconds;
}

bool traffic_is_open(const Traffic *traffic)
{
    return traffic_is_served(traffic) && requests_are_open(&traffic->recent, 1);
}

int traffic_arrival_cpu(const Traffic *traffic)
{
    bool is_steady = traffic_is_open(traffic) && traffic->arrival_lead > LEAST_ARRIVAL_LEAD * traffic->requests;
    return is_steady ? traffic->arrival_cpu : -1;
}
