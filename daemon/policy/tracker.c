/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/policy/tracker.h"

/* One window can stray by chance. A rise that fills the home counts twice, as that is when it does harm. */
#define STRAYS_TO_LEAVE 2
/* A home hides most of a change: 24 callers of an event loop made its turns only 1.7 times as long as one did. So this
 * is enough there, unless the load wanders by itself. A shared host's speed seldom changes by more. */
#define HELD_BAND_FACTOR 1.3
/* Above this share of its time, a home hides a queue rather than shows it. */
#define FULL_SHARE 0.75
/* The part of its logarithm that the jitter keeps after a steady window. */
#define JITTER_KEEP 0.7
#define MIGRATION_MEMORY_SECONDS 2.0

static void add_tick(Window *window, const Service *service, const Tick *tick)
{
    window->seconds += tick->seconds;
    window->pool_run += service->pool->run;
    window->lacks_wakes |= tick->snapshot->wakes_unsampled;
    double slowest_run = INFINITY;
    POINTERS_FOREACH (const Group, group, service->groups) {
        slowest_run = MIN(slowest_run, group->run * topology_place(tick->topology, group->members->sample->cpu)->speed);
        /* Under a quota, its threads are one group although they do not talk. */
        GROUP_FOREACH (member, group)
            window_add_thread(window, member->sample, tick->topology, group->size > 1 && group->quota == 0);
        window->idle_wait += service->pool->saturated ? 0 : group->wait;
    }
    window->slowest_run += service->key.is_cpu_bound && !service->pool->saturated ? slowest_run : 0;
    window->is_neighbour = pool_has_queued_server(service->pool) && !traffic_is_served(&service->traffic);
    requests_merge(&window->requests, 1, &(window->is_neighbour ? &service->pool->traffic : &service->traffic)->latest);
}

static int count_cpus(const Service *service)
{
    const Group *group = group_at(service->groups, 0);
    return group->quota > 0 ? group_quota_width(group) : (int)service->pool->cpus->len;
}

bool tracker_is_full(const Service *service, const Window *held)
{
    const Home *home = group_at(service->groups, 0)->home;
    return home && held->run > FULL_SHARE * held->seconds * home->size * service->groups->len;
}

bool tracker_is_above_band(const Tracker *tracker)
{
    const Window *latest = tracker->open.seconds > 0 ? &tracker->open : &tracker->arms[SIDE_HELD];
    return latest->seconds > 0 && load_excess(window_load(latest), tracker->band->load) > BAND_FACTOR;
}

static void note_stray(Tracker *tracker, bool is_stray, bool counts_twice)
{
    tracker->strays = is_stray ? tracker->strays + 1 + counts_twice : 0;
    if (tracker->strays < STRAYS_TO_LEAVE)
        return;
    tracker->band = NULL;
    tracker->strays = 0;
}

/* A home changes how a load looks, so a held service only notices that its load has changed. It then goes back to
 * stock to find its band; and if that turns out to be the same, a pair settles it. A routine pair
 * must not, or a peak that begins in it would pass for the usual load. */
static void follow_held_load(const Service *service)
{
    Tracker *tracker = service->tracker;
    bool is_settling_it = service->assignment.is_on_trial && tracker->control_usec == 0;
    if (!tracker->band || is_settling_it || tracker->in_force == PLAN_STOCK ||
        tracker->in_force == service->proposal.presumed)
        return;
    LoadLevel now = window_load(&tracker->open);
    Evidence *evidence = &tracker->band->plans[tracker->in_force];
    double width = CLAMP(pow(evidence->held_jitter, 2), HELD_BAND_FACTOR, BAND_FACTOR);
    /* With no CPU idle, stock has little more to give it, and its neighbours change how it looks. */
    width = service->pool->saturated ? band_width(now, evidence->held_load, count_cpus(service)) : width;
    bool has_risen = load_excess(now, evidence->held_load) > width && tracker_is_full(service, &tracker->open);
    double distance = load_distance(now, evidence->held_load);
    /* One odd pair must not leave the width so great that a peak fits in it. */
    evidence->held_jitter = CLAMP(distance, pow(evidence->held_jitter, JITTER_KEEP), evidence->held_jitter);
    note_stray(tracker, distance > width, has_risen);
    tracker->control_usec = tracker->band ? tracker->control_usec : 0;
}

/* A new band needs a load that has lasted, and that some plan is proposed for. Its signal is fixed then. */
static void follow_free_load(const Service *service, const Tick *tick, Bands *bands)
{
    Tracker *tracker = service->tracker;
    const Window *window = &tracker->open;
    const Window *before = &tracker->arms[SIDE_FREE];
    LoadLevel now = window_load(window);
    int cpus = count_cpus(service);
    bool is_stray = !tracker->band || !band_holds(tracker->band, cpus, window);
    /* Two bands can differ in nothing but what the probes see. */
    Band *known = !is_stray             ? tracker->band
                  : window->lacks_wakes ? NULL
                                        : bands_find(bands, service->key.name, cpus, window);
    tracker->is_spoilt |= is_stray && tracker->band;
    tracker->band = known ?: tracker->band;
    if (known)
        known->migrations += (window->migrations / window->seconds - known->migrations) *
                             (1 - average_keep(window->seconds, MIGRATION_MEMORY_SECONDS));
    /* A pair has only the one free window. */
    if (tracker->band)
        note_stray(tracker, !known,
                   service->assignment.is_on_trial ||
                       load_excess(now, tracker->band->load) > band_width(now, tracker->band->load, cpus));
    bool has_lasted =
        before->seconds > 0 && load_distance(now, window_load(before)) <= band_width(now, window_load(before), cpus);
    /* A presumed plan is free only in its pairs. */
    bool is_needed = service->assignment.is_on_trial ? service->assignment.plan == service->proposal.presumed
                                                     : has_lasted && service->assignment.reason == REASON_NEW_LOAD;
    if (tracker->band || window->lacks_wakes || !is_needed)
        return;
    Signal signal = window_serves(window) && !window->is_neighbour
                        ? SIGNAL_REQUESTS
                        : signal_choose(window->messages / window->seconds, tick->snapshot->has_pmu,
                                        window->handoffs / window->seconds);
    tracker->band = bands_add(bands, service->key.name,
                              &(Band){cpus, now, window_serves(window), signal, window->migrations / window->seconds,
                                      signal == SIGNAL_REQUESTS && requests_are_open(&window->requests, 1),
                                      .used = bands->clock, .made_usec = tick->now_usec});
}

void tracker_measure(const Service *service, const Tick *tick, Bands *bands, bool ends_step)
{
    Tracker *tracker = service->tracker;
    if (!service->proposal.is_judged ||
        tick->now_usec < tracker->arm_began_usec + SETTLE_USEC + tick->snapshot->span_usec)
        return;
    add_tick(&tracker->open, service, tick);
    tracker->is_spoilt |= tracker->is_held && !service_has_home(service);
    /* What was proved without a server beside it says nothing of that server's requests. */
    if (tracker->band && !tracker->band->serves && tracker->open.is_neighbour)
        tracker->band = NULL;
    if (service->assignment.is_on_trial ? !ends_step : tracker->open.seconds < usec_to_seconds(WINDOW_USEC))
        return;
    if (tracker->is_held)
        follow_held_load(service);
    else
        follow_free_load(service, tick, bands);
    tracker->arms[tracker->is_held ? SIDE_HELD : SIDE_FREE] = tracker->open;
    tracker->open = (Window){0};
}

void tracker_set_arm(Tracker *tracker, const Tick *tick, bool is_held)
{
    if (is_held == tracker->is_held)
        return;
    tracker->is_held = is_held;
    tracker->arm_began_usec = tick->now_usec;
    tracker->open = (Window){0};
    tracker->strays = 0;
}

void tracker_begin_pair(Tracker *tracker, bool is_joint, bool is_free_first)
{
    tracker->is_spoilt = false;
    tracker->is_joint = is_joint;
    tracker->is_free_first = is_free_first;
    tracker->open = tracker->arms[SIDE_HELD] = tracker->arms[SIDE_FREE] = (Window){0};
}

bool tracker_weigh_pair(Tracker *tracker)
{
    const Window *held = &tracker->arms[SIDE_HELD];
    const Window *free = &tracker->arms[SIDE_FREE];
    if (!tracker->band || tracker->is_spoilt || held->seconds == 0 || free->seconds == 0)
        return false;
    /* The guard's probe runs in both windows, but only a hold needs it afterwards. */
    tracker->log_gain =
        windows_log_gain(held, free, tracker->band->signal) - PROBE_SECONDS * held->switches / MAX(held->run, 1e-3);
    return true;
}
