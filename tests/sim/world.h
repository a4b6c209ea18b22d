/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A simulated machine and its threads. It knows the engine only through engine.h. Times are in seconds. */
#pragma once

#include <stdlib.h>

#include "daemon/engine/engine.h"

#define FIRST_TID 1000
#define QUOTA_PERIOD_SECONDS 0.1

/* A stream of random numbers. The machine's speed and each thread's work have their own, so that two arms with one
 * seed meet the same luck, and differ only by where the threads ran. */
typedef struct {
    unsigned short state[3];
} Draws;

typedef struct {
    double from;
    double duty;     /* the share of the time that it would run if it never waited */
    double ipc;      /* with its domain to itself; 0 if it has no counters */
    double pressure; /* on its domain's cache; the pressure of the others, times its own, lowers its IPC */
    double risk;
    double hold_cost; /* the share of its work that a lease costs it, for a cause that no sample shows; or gains it */
    double job;       /* the work of one job; 0 if its duty says when it runs */
    int jobs;         /* that it is handed as the phase begins */
    double rate;      /* of the jobs that reach it from outside, at random; they end at the last thread of its group */
} Phase;

typedef struct {
    const GPtrArray *group; /* Task */
    double per_second;
} Talk;

typedef struct Cpu Cpu;

typedef struct Task {
    GArray *phases; /* Phase */
    GArray *talks;  /* Talk */
    double start;
    double end;
    double burst;       /* mean run time between two sleeps */
    double spin;        /* how long it spins for its next job before it sleeps */
    bool barrier;       /* its group's threads all finish a job before any starts the next; else it passes each on */
    bool is_event_loop; /* it works through its queue before it lets another thread have its CPU */
    bool silent;        /* it passes jobs on through memory, and so sends no message */
    GPtrArray *group;   /* Task */
    guint place_in_group;
    bool bystander;
    bool refuses;
    bool forks;
    double cache_need;   /* the share of its work that it would lose with no last-level cache at all */
    int interrupt;       /* the CPU that requests from outside arrive on; -1 for any */
    bool is_multiplexed; /* they share a connection, and so cannot be timed */
    bool throttled;
    const CpuSet *allowed;
    Draws draws;

    const Phase *phase; /* NULL while it does not exist */
    double work_left;
    double wakes_at;
    int64_t owed_ns;
    const GArray *mask;    /* int */
    const Cpu *spilt_from; /* while it has its whole mask for a burst */
    ThreadSample sample;   /* also its identity, its place and its lease */

    GQueue jobs;       /* the step in which the request of each was due; no sample shows how many there are */
    GQueue done;       /* those that it has not passed on yet */
    GArray *responses; /* double: the times of the requests that have ended here since the warm-up */
    double spun;
    double delay; /* until the CPU that it was woken on is awake */
    const struct Task *waker;
    double messages; /* these two are since the last snapshot */
    double wakes;
    const struct Task *woken;

    Outcome outcome;
    double run; /* since the warm-up, as are the next three */
    double work;
    double migrations;
    double held;
} Task;

struct Cpu {
    const CpuPlace *place;
    int queue;
    int held; /* of those in the queue */
    double weight;
    double idle_for;
    double crowded_for;
    int64_t unreported_ns;
    Watch watch;
    CpuSample sample;

    bool has_long_turn;
    double open_for;
    double open_until;
};

/* What the simulator saw for itself. */
typedef struct {
    double run;       /* CPU time since the warm-up, as are the next two */
    double stranded;  /* held threads queued while a CPU of their node was idle */
    double misplaced; /* a held hog had a slow or shared core while a better one of its node was idle */
    int node_crossings;
    int broken_actions; /* those that policy.h or the thread's own mask rules out */
} Oracle;

typedef struct {
    Settings *settings;
    Topology *topology;
    GRand *random;
    Draws speed_draws;
    double seconds;
    double warm_up;
    double step;
    double stall_from; /* no tick comes in this span */
    double stall_until;
    double stray;      /* the share of wake-ups that go to any thread at all */
    int wake_sampling; /* one in this many is seen */
    double ipc_noise;
    double turn;        /* run time is reported in whole turns of this length; 0 for as it accrues */
    double idle_wake;   /* the time that a wake-up of another, idle CPU takes */
    double cache_miss;  /* the work that a job costs more when it comes from another cache */
    double cold_start;  /* the work that a job costs more on a CPU that has been idle for a millisecond */
    double remote_wake; /* and when another CPU has woken its thread */
    double noise;       /* the standard deviation of the machine's speed over a tenth of a second */
    double probe_cost;  /* the work that the attached programs add to each switch or packet */
    bool traced;
    bool soft;
    bool networked; /* every message is a packet, and every round of a ring a request */
    bool has_pmu;
    bool uses_model; /* the shipped one, in place of each thread's `risk` */

    bool futile;         /* the last decision was */
    Probes probes;       /* those on the hot paths that are attached */
    bool is_holding;     /* and the watch on syscalls */
    double quota_left;   /* of the threads that have a quota, which share one; in this period */
    double throttled_at; /* when that last ran out; 0 if never */
    double now;
    double speed;
    double wander[2];   /* the slow and the fast part of its logarithm */
    GArray *tasks;      /* Task */
    GArray *cpus;       /* Cpu, by number */
    GArray *requests;   /* RequestSample, since the last snapshot */
    int *core_queue;    /* runnable threads, by the topology's core */
    GHashTable *groups; /* name -> GPtrArray of Task */
    CpuSetPool *masks;
    GHashTable *cpu_lists; /* a set in `masks` -> GArray of int */
    Oracle oracle;
    json_object *actions; /* NULL if they are not logged */
    json_object *trials;
} World;

static inline Cpu *world_cpu(const World *world, int cpu)
{
    return &g_array_index(world->cpus, Cpu, cpu);
}

static inline bool world_chance(const World *world, double chance)
{
    return chance >= 1 || g_rand_double(world->random) < chance;
}

static inline gint compare_doubles(gconstpointer left, gconstpointer right)
{
    double difference = *(const double *)left - *(const double *)right;
    return (difference > 0) - (difference < 0);
}

static inline double draw_between(Draws *draws, double low, double high)
{
    return low + (high - low) * erand48(draws->state);
}

/* scenario.c */
World *world_new(const json_object *scenario, GError **error);
void world_free(World *world);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(World, world_free)
/* `set` must be in the world's pool. */
const GArray *world_list_cpus(World *world, const CpuSet *set);

/* kernel.c */
/* Runs for one step. Returns whether a watch has raised the alarm. */
bool kernel_step(World *world);
/* NULL gives the thread its own mask back. */
void kernel_set_mask(World *world, Task *task, const CpuSet *home);
/* Gives it its whole mask while its lease stands, and lets an idle CPU fetch it. */
void kernel_widen(World *world, Task *task);

/* spills.c */
/* For each task that runs, before the CPU is asked about. */
void spills_note_turn(Cpu *cpu, const Task *task);
/* Whether the threads that wait on a packed CPU are doing more than taking turns. */
bool spills_is_burst(const Cpu *cpu);
void spills_open(World *world, Cpu *cpu);
/* For a task that has spilt: narrows it again once its burst is over. */
void spills_close(World *world, Task *task);

/* jobs.c */
/* How many real jobs one simulated job stands for. */
double jobs_batch_size(const World *world, const Task *task);
/* Hands the task the jobs that reach it from outside in one step. */
void jobs_arrive(const World *world, Task *task);
/* Gives the task this many new jobs, in place of those that it has. */
void jobs_replace(const World *world, Task *task, int count);
/* For a task whose phase has jobs. Says whether it wants a CPU. */
bool jobs_want_cpu(const Task *task);
/* Gives the part of `work` that was spent in user mode. */
double jobs_run(World *world, Task *task, double work);
/* Charges a task that has been woken, and is not yet in its CPU's queue, for that. */
void jobs_charge_wake(const World *world, Task *task);
/* Those of the requests that end at the task, with any that its group still has. */
void jobs_report_requests(const World *world, const Task *task, json_object *entry);

/* sources.c */
/* The work that the attached programs add to one wake-up and what it carries. They do so out of scope too. */
double sources_cost_per_wake(const World *world);
void sources_fill(World *world, Snapshot *snapshot);

/* leases.c */
void leases_apply(World *world, const Snapshot *snapshot, const Decision *decision);

/* oracle.c */
void oracle_observe(World *world);
json_object *oracle_report(const World *world);
