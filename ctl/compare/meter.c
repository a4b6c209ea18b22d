/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/meter.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/proc.h"
#include "ctl/compare/tiers.h"

struct Meter {
    Scope scope;
    Probe *probe;
    Tiers tiers;
    uint64_t lost_reports; /* at the beginning */
};

/* The probe tells last-level caches apart, so each domain poses as one. CPUs in no domain make one more. */
static GArray *draw_places(const json_object *domains)
{
    GArray *places = array_new(CpuPlace);
    for (int cpu = 0, limit = proc_cpu_limit(); cpu < limit; cpu++)
        g_array_append_vals(places, &(CpuPlace){.online = true, .core = cpu, .llc = -1, .domain = -1}, 1);
    for (size_t i = 0; i < json_length(domains); i++) {
        CpuSet cpus = {0};
        cpuset_parse(json_get_text(json_object_array_get_idx(domains, i), "cpus"), &cpus, NULL);
        CPUSET_FOREACH (cpu, &cpus)
            if ((guint)cpu < places->len)
                g_array_index(places, CpuPlace, cpu).llc = (int)i;
    }
    return places;
}

Meter *meter_open(const Scope *scope, const json_object *topology, bool follows_sockets, GError **error)
{
    Probe *probe = probe_open(scope, &(ProbeOptions){0}, error);
    if (!probe)
        return NULL;
    g_autoptr(GArray) places = draw_places(json_get(topology, "domains"));
    probe_set_places(probe, places);
    probe_measure_trial(probe, follows_sockets);
    Meter *meter = g_new(Meter, 1);
    *meter = (Meter){*scope, probe};
    tiers_init(&meter->tiers);
    return meter;
}

void meter_close(Meter *meter)
{
    probe_close(meter->probe);
    tiers_clear(&meter->tiers);
    g_free(meter);
}

/* False for a thread that has exited, and so is in the probe's totals. */
static bool sight(pid_t tid, ThreadSighting *sighting, WorkTotals *totals)
{
    ProcStat stat;
    char text[512];
    char *rest = NULL;
    uint64_t writes = 0;
    if (!proc_read_stat(tid, &stat) || stat.kernel_thread || stat.state == 'Z' || stat.state == 'X' ||
        file_read_start(text, sizeof text, "/proc/%d/task/%d/schedstat", tid, tid) <= 0)
        return false;
    *sighting = (ThreadSighting){tid, clock_now_usec(), stat.cpu, stat.id.start_ticks * USEC_PER_TICK,
                                 strtoull(text, &rest, 10)};
    memcpy(sighting->name, stat.name, sizeof sighting->name);
    totals->run_ns += sighting->run_ns;
    totals->wait_ns += strtoull(rest, NULL, 10);
    totals->user_ns += stat.user_ticks * USEC_PER_TICK * NSEC_PER_USEC;
    if (file_read_start(text, sizeof text, "/proc/%d/task/%d/io", tid, tid) > 0)
        proc_find_number(text, "syscw", &writes);
    totals->messages += writes;
    return true;
}

/* `sightings` may be NULL. */
static MeterReading take_reading(const Meter *meter, GArray *sightings)
{
    WorkTotals living = {0};
    g_autoptr(GArray) pids = scope_list_processes(&meter->scope);
    ARRAY_FOREACH (pid_t, pid, pids) {
        g_autoptr(GArray) tids = proc_list_threads(*pid);
        ThreadSighting sighting;
        ARRAY_FOREACH (pid_t, tid, tids)
            if (sight(*tid, &sighting, &living) && sightings)
                g_array_append_val(sightings, sighting);
    }
    WorkTotals rest = probe_work_totals(meter->probe);
    MigrationTotals migrations = probe_migrations(meter->probe);
    MeterReading reading = {
        .crossings = (double)migrations.by_distance[DISTANCE_OTHER_LLC],
        .wait_seconds = (double)(living.wait_ns + rest.wait_ns) / 1e9,
        .user_seconds = (double)(living.user_ns + rest.user_ns) / 1e9,
        .messages = (double)(living.messages + rest.messages),
        .run_seconds = (double)(living.run_ns + rest.run_ns) / 1e9,
    };
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        reading.by_cause[cause] = (double)migrations.by_cause[cause];
    return reading;
}

void meter_attend(Meter *meter)
{
    if (!meter)
        return;
    g_autoptr(GArray) samples = array_new(RequestSample);
    probe_take_requests(meter->probe, samples);
    tiers_add(&meter->tiers, samples);
}

MeterReading meter_begin(Meter *meter, Timeline *timeline)
{
    MeterReading reading = {0};
    if (meter) {
        if (timeline)
            probe_track(meter->probe, timeline->moves, timeline->after);
        meter->lost_reports = probe_lost_reports(meter->probe);
        reading = take_reading(meter, timeline ? timeline->before : NULL);
        meter_attend(meter);
        tiers_take(&meter->tiers);
    }
    uint64_t now_usec = clock_now_usec();
    if (timeline)
        timeline->began_usec = now_usec;
    reading.seconds = usec_to_seconds(now_usec);
    return reading;
}

/* A thread that leaves the scope takes its lifelong totals along. */
static double growth(double before, double after)
{
    return after >= before ? after - before : NAN;
}

MeterReading meter_end(Meter *meter, const MeterReading *before, Timeline *timeline)
{
    uint64_t now_usec = clock_now_usec();
    MeterReading change = {usec_to_seconds(now_usec) - before->seconds, NAN, NAN, NAN, NAN, NAN, NAN};
    if (!meter)
        return change;
    meter_attend(meter);
    change.requests = tiers_take(&meter->tiers);
    change.server = meter->tiers.front;
    if (timeline) {
        timeline->ended_usec = now_usec;
        probe_track(meter->probe, NULL, NULL);
        timeline->incomplete = probe_lost_reports(meter->probe) > meter->lost_reports;
    }
    MeterReading after = take_reading(meter, timeline ? timeline->after : NULL);
    change.migrations = 0;
    for (int cause = 0; cause < CAUSE_COUNT; cause++) {
        change.by_cause[cause] = after.by_cause[cause] - before->by_cause[cause];
        change.migrations += change.by_cause[cause];
    }
    /* A move that is being counted as we read may be in one sum and not yet in the other. */
    change.crossings = MIN(after.crossings - before->crossings, change.migrations);
    change.wait_seconds = growth(before->wait_seconds, after.wait_seconds);
    change.user_seconds = growth(before->user_seconds, after.user_seconds);
    change.run_seconds = growth(before->run_seconds, after.run_seconds);
    change.messages = growth(before->messages, after.messages);
    return change;
}
