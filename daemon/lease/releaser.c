/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/lease/releaser.h"

#include <pthread.h>

#include "base/error.h"
#include "base/proc.h"
#include "daemon/lease/hold.h"

/* Above every ordinary thread, and below any program's real-time work. */
#define RELEASER_PRIORITY 1

typedef struct {
    Probe *probe;
    int number;
    pthread_t thread;
    int cpu; /* -1 if it has none to itself */
} Server;

struct Releaser {
    Probe *probe;
    Server servers[PROBE_RELEASERS];
    int started;
    int spare_cpu;
    bool is_realtime;
    bool serves_all_at_once;
    CpuSet every_cpu;
};

static void *serve(void *pointer)
{
    const Server *server = pointer;
    probe_serve_releases(server->probe, server->number);
    return NULL;
}

static bool start_server(Releaser *releaser)
{
    Server *server = &releaser->servers[releaser->started];
    *server = (Server){releaser->probe, releaser->started};
    if (!probe_open_releaser(releaser->probe, server->number, hold_set_mask) ||
        (errno = pthread_create(&server->thread, NULL, serve, server)) != 0)
        return false;
    releaser->started++;
    pthread_setname_np(server->thread, "plbd-releaser");
    /* Where this is refused, it keeps the daemon's nice value and short slice. */
    releaser->is_realtime &=
        pthread_setschedparam(server->thread, SCHED_FIFO, &(struct sched_param){RELEASER_PRIORITY}) == 0;
    return true;
}

/* Our own cpuset may lack any of them. */
static int pin_to_first(pthread_t thread, CpuSet *candidates)
{
    CPUSET_FOREACH (cpu, candidates) {
        CpuSet one = {0};
        cpuset_add(&one, cpu);
        cpuset_subtract(candidates, &one);
        if (pthread_setaffinity_np(thread, sizeof one, (const cpu_set_t *)&one) == 0)
            return cpu;
    }
    return -1;
}

void releaser_place(Releaser *releaser, const CpuSet *cpus)
{
    CpuSet preferred = *cpus;
    CpuSet others = {0};
    proc_read_online_cpus(&others);
    cpuset_subtract(&others, cpus);
    releaser->spare_cpu = -1;
    for (Server *server = releaser->servers; server < releaser->servers + PROBE_RELEASERS; server++) {
        server->cpu = pin_to_first(server->thread, &preferred);
        server->cpu = server->cpu >= 0 ? server->cpu : pin_to_first(server->thread, &others);
        server->cpu = server->cpu >= 0 ? server->cpu : releaser->servers[0].cpu;
        probe_place_releaser(releaser->probe, server->number, server->cpu);
        if (releaser->spare_cpu < 0 || !cpuset_has(cpus, server->cpu))
            releaser->spare_cpu = server->cpu;
    }
}

/* Holds itself on a releaser's CPU, and asks for its mask. Gives NULL unless that was whole. */
static void *read_own_narrowed_mask(void *pointer)
{
    Releaser *releaser = pointer;
    CpuSet home = {0};
    CpuSet seen;
    cpuset_add(&home, releaser->servers[0].cpu);
    probe_begin_wait_test(releaser->probe);
    if (probe_begin_narrowing(releaser->probe, gettid(), &home, &releaser->every_cpu) != NARROWING_BEGUN)
        return NULL;
    probe_end_narrowing(releaser->probe, gettid(), hold_set_mask(0, &home));
    return proc_read_affinity(0, &seen) && !cpuset_equal(&seen, &home) ? releaser : NULL;
}

/* No file says how this kernel preempts, or that a kprobe is not disarmed, so both are tried. */
static bool passes_test(Releaser *releaser)
{
    pthread_t tester;
    void *whole = NULL;
    if (pthread_create(&tester, NULL, read_own_narrowed_mask, releaser) == 0)
        pthread_join(tester, &whole);
    bool has_waited = probe_mask_counts(releaser->probe).waits > 0;
    releaser->serves_all_at_once = probe_end_wait_test(releaser->probe, whole != NULL, releaser->is_realtime);
    /* On a single CPU no mask is ever narrow. */
    releaser->serves_all_at_once |= sysconf(_SC_NPROCESSORS_ONLN) == 1;
    return has_waited;
}

Releaser *releaser_start(Probe *probe, const CpuSet *cpus, GError **error)
{
    g_autoptr(Releaser) releaser = g_new(Releaser, 1);
    *releaser = (Releaser){.probe = probe, .is_realtime = true};
    cpuset_fill(&releaser->every_cpu);
    while (releaser->started < PROBE_RELEASERS) {
        if (!start_server(releaser)) {
            fail_errno(error, "cannot start the releaser");
            return NULL;
        }
    }
    releaser_place(releaser, cpus);
    for (MaskWatch watch = MASK_WATCH_FENTRY; watch != MASK_WATCH_NONE; watch--) {
        if (probe_try_mask_watch(probe, watch) && passes_test(releaser)) {
            probe_rest_mask_watch(probe);
            return g_steal_pointer(&releaser);
        }
    }
    probe_try_mask_watch(probe, MASK_WATCH_NONE);
    fail(error, "this kernel offers no fentry, kprobe or syscall tracepoint that works");
    return NULL;
}

void releaser_stop(Releaser *releaser)
{
    for (int number = 0; number < releaser->started; number++) {
        probe_dismiss_releaser(releaser->probe, number);
        pthread_join(releaser->servers[number].thread, NULL);
    }
    g_free(releaser);
}

int releaser_spare_cpu(const Releaser *releaser)
{
    return releaser->serves_all_at_once ? -1 : releaser->spare_cpu;
}

char *releaser_describe_lack(const Releaser *releaser)
{
    const char *cause = releaser->is_realtime ? "this kernel does not preempt a thread that waits to read its mask"
                                              : "a real-time policy is refused, so a read of a mask can wait longer";
    if (!releaser->serves_all_at_once)
        return g_strdup_printf("%s; CPU %d is left out of every home for the releaser", cause, releaser->spare_cpu);
    return releaser->is_realtime ? NULL : g_strdup(cause);
}
