/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/policy/guard.h"

#include "daemon/policy/shares.h"

/* A group may lose max_slowdown of this much time at one go. */
#define HARM_WINDOW_SECONDS 2.0
/* The kernel's own shares wander by about this much, so less cannot be laid at our door. */
#define BYSTANDER_TOLERANCE 0.08
#define FIRST_VETO_USEC (2 * USEC_PER_SEC)
/* After this long without a relapse, the next veto is a first one again. */
#define FORGIVE_USEC (30 * USEC_PER_SEC)

/* Without BPF, take the worst case: every wait in the home fell in the idle time of a CPU outside it. */
static double estimate_stranded(const Tick *tick, const Pool *pool, const Home *home)
{
    double idle = 0;
    double waiting = 0;
    ARRAY_FOREACH (int, cpu, pool->cpus) {
        const CpuSample *sample = snapshot_cpu(tick->snapshot, *cpu);
        if (cpuset_has(home->cpus, *cpu))
            waiting += MAX(sample->mean_queue - 1, 0);
        else
            idle += snapshot_share(tick->snapshot, sample->idle_ns);
    }
    return MIN(idle, waiting);
}

static double idle_share(const Tick *tick, int cpu)
{
    return MIN(snapshot_share(tick->snapshot, snapshot_cpu(tick->snapshot, cpu)->idle_ns), 0.999);
}

/* Of the time that the CPU's peer was idle, the share in which a thread waited on the CPU. */
static double crowded_share(const Tick *tick, const GArray *watched, int cpu)
{
    double stranded = snapshot_share(tick->snapshot, snapshot_cpu(tick->snapshot, cpu)->stranded_ns);
    if (stranded <= 0)
        return 0;
    return stranded / MAX(idle_share(tick, g_array_index(watched, Watch, cpu).peer), stranded);
}

/* Sums over a set of CPUs. */
typedef struct {
    double idle;
    double log_busy; /* of the chance that all are busy at once, if each is so independently */
    double crowded;
    double stranded;
} Idleness;

static Idleness sum_idleness(const Tick *tick, const GArray *watched, const GArray *cpus)
{
    Idleness sum = {0};
    ARRAY_FOREACH (int, cpu, cpus) {
        double idle = idle_share(tick, *cpu);
        sum.idle += idle;
        sum.log_busy += idle > 0 ? log1p(-idle) : 0;
        sum.crowded += crowded_share(tick, watched, *cpu);
        sum.stranded += snapshot_share(tick->snapshot, snapshot_cpu(tick->snapshot, *cpu)->stranded_ns);
    }
    return sum;
}

/* A CPU watches one peer, but any idle CPU outside the home would have served, so the peer is only a sample. And an
 * idle CPU serves one thread, however many watched it. */
static double extrapolate_stranded(const Idleness *pool, const Idleness *home)
{
    double any_idle = -expm1(pool->log_busy - home->log_busy);
    double stranded = MAX(home->crowded * any_idle, home->stranded);
    double all_stranded = MAX(pool->crowded * any_idle, pool->stranded);
    return all_stranded > pool->idle ? stranded * pool->idle / all_stranded : stranded;
}

/* Threads still wait in such a home, as the kernel stacks them at wake-up or is slow to rouse a CPU. But one of its own
 * CPUs is idle then, so more would not help. */
static bool has_cpu_for_each(const Home *home)
{
    double threads = 0;
    POINTERS_FOREACH (Home, part, home->parts)
        threads += part->standing.load.threads;
    /* A thread's run time is booked to its last CPU, so one that moves about makes a little seem foreign. */
    return home->size > 1 && home->cores != 1 && threads < home->size + 0.5;
}

static double stranded_share(const Tick *tick, const Pool *pool, const GArray *watched, const Idleness *idleness,
                             Home *home)
{
    if (home->guarded_tick == tick->number)
        return home->stranded;
    Idleness own = sum_idleness(tick, watched, home->cpu_list);
    double stranded =
        tick->snapshot->traced ? extrapolate_stranded(idleness, &own) : estimate_stranded(tick, pool, home);
    home->guarded_tick = tick->number;
    home->stranded = has_cpu_for_each(home) ? 0 : MIN(stranded / MAX(home->size - own.idle, 0.01), 1);
    return home->stranded;
}

static void veto(const Tick *tick, Group *group, Reason reason)
{
    const Veto *last = &group->veto;
    bool is_forgiven = tick->now_usec > last->until_usec + MAX(FORGIVE_USEC, FIRST_VETO_USEC << last->strikes);
    int strikes = is_forgiven ? 0 : last->strikes;
    group->veto = (Veto){0, MIN(strikes + 1, MAX_DOUBLINGS), reason, tick->now_usec + (FIRST_VETO_USEC << strikes)};
    group_release(group, reason);
}

/* Counts only bystanders that never sleep: what the others would do with more CPU time cannot be known. */
static bool starves_bystanders(const Tick *tick, Pool *pool)
{
    double share = pool->bystander_share;
    double run = snapshot_share(tick->snapshot, pool->bystanders.run_ns);
    unsigned count = pool->bystanders.count;
    bool any_held = false;
    POINTERS_FOREACH (const ThreadState, thread, pool->members) {
        any_held |= thread->sample->narrowed;
        /* Waiting for its partners can make a thread seem CPU-bound, but not one that stays awake. */
        bool never_sleeps =
            thread->talk.leader ? tick->now_usec >= thread->awake_since_usec + STEADY_USEC : thread->want >= 1;
        if (!thread->sample->narrowed && never_sleeps && thread_has_shown_itself(thread)) {
            count++;
            share += thread->share;
            run += snapshot_share(tick->snapshot, thread->sample->run_ns);
        }
    }
    double shortfall = pool->saturated && any_held && share > 0 ? 1 - run / share : 0;
    pool->starvation = MAX(pool->starvation + (shortfall - BYSTANDER_TOLERANCE) * tick->seconds, 0);
    double allowed = usec_to_seconds(tick->settings->profile.max_lag_usec) / UNFAIR_LAGS;
    if (pool->starvation <= MAX(allowed, count > 0 ? share_round_seconds(share / count) : 0))
        return false;
    pool->starvation = 0;
    return true;
}

void guard_check(const Tick *tick, Pool *pool, const GArray *watched)
{
    bool starving = starves_bystanders(tick, pool);
    Idleness idleness = sum_idleness(tick, watched, pool->cpus);
    POINTERS_FOREACH (Group, group, pool->groups) {
        if (!group->home || group->observed || group->paused)
            continue;
        double allowed = group->profile->max_slowdown;
        /* The releaser has let such a group go at each burst, far sooner than a tick could. */
        bool spills = group_is_packed(group) && !tick->snapshot->soft && !group->profile->hold_runtimes;
        double stranded = spills ? 0
                                 : MIN(stranded_share(tick, pool, watched, &idleness, group->home),
                                       group->wait / MAX(group->run, 1e-9));
        group->veto.harm = MAX(group->veto.harm + (stranded - allowed) * tick->seconds, 0);
        if (group->veto.harm > allowed * HARM_WINDOW_SECONDS)
            veto(tick, group, REASON_STRANDED);
        else if (group->lag > UNFAIR_LAGS * usec_to_seconds(group->profile->max_lag_usec))
            veto(tick, group, REASON_UNFAIR);
        else if (starving)
            veto(tick, group, REASON_BYSTANDER);
    }
}

static gint compare_idlest_first(gconstpointer left, gconstpointer right, gpointer snapshot)
{
    uint64_t left_ns = snapshot_cpu(snapshot, *(const int *)left)->idle_ns;
    uint64_t right_ns = snapshot_cpu(snapshot, *(const int *)right)->idle_ns;
    return (left_ns < right_ns) - (left_ns > right_ns);
}

/* Each CPU of the home watches one of the idlest CPUs outside it. While none is idle, the homes take different ones,
 * so that whichever falls idle is likely to be seen. */
static void watch_home(const Tick *tick, const GArray *idlest, const Group *group, GArray *watches, guint *turn)
{
    Home *home = group->home;
    uint64_t max_wait_usec = group->profile->max_wait_usec;
    if (home->size >= (int)idlest->len || (home->watched_tick == tick->number && home->max_wait_usec <= max_wait_usec))
        return;
    home->watched_tick = tick->number;
    home->max_wait_usec = max_wait_usec;
    const int *candidates = (const int *)(void *)idlest->data;
    bool any_idle = false;
    for (guint i = 0; i < idlest->len && snapshot_cpu(tick->snapshot, candidates[i])->idle_ns > 0 && !any_idle; i++)
        any_idle = !cpuset_has(home->cpus, candidates[i]);
    guint next = any_idle ? 0 : *turn;
    ARRAY_FOREACH (int, cpu, home->cpu_list) {
        while (cpuset_has(home->cpus, candidates[next % idlest->len]))
            next++;
        g_array_index(watches, Watch, *cpu) =
            (Watch){candidates[next % idlest->len], max_wait_usec, group_is_packed(group)};
        if (!any_idle)
            *turn = ++next;
    }
}

void guard_watch(const Tick *tick, Pool *pool, GArray *watches)
{
    g_autoptr(GArray) idlest = g_array_copy(pool->cpus);
    g_array_sort_with_data(idlest, compare_idlest_first, (gpointer)tick->snapshot);
    guint turn = (guint)tick->number;
    POINTERS_FOREACH (const Group, group, pool->groups) {
        /* A group on as many CPUs as its quota would only be throttled on more. */
        if (group->home && !group->observed && !group->paused && group->quota == 0)
            watch_home(tick, idlest, group, watches, &turn);
    }
}
