/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Usage: spells SECONDS SEED. Two threads compute all the time, and a third in spells. On two CPUs they are steady
 * between the spells, and migrate during them. It prints their work a second, their migrations, and the share of their
 * busy time for which they were held on one CPU. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "bench/work.h"

#define THREADS 3
#define LOOK_USEC (10 * USEC_PER_MSEC)
#define STEP_LOOPS 10000
#define SHORTEST_SPELL_USEC (500 * USEC_PER_MSEC)
#define LONGEST_SPELL_USEC (2500 * USEC_PER_MSEC)

typedef struct {
    pthread_t thread;
    GRand *spells; /* NULL for one that never rests */
    uint64_t ends_usec;
    uint64_t steps;
    uint64_t busy_usec;
    uint64_t held_usec;
    uint64_t migrations;
} Worker;

/* plbd lets go of a program that asks with sched_getaffinity. */
static bool is_held(void)
{
    char text[4096];
    const char *list =
        file_read_start(text, sizeof text, "/proc/thread-self/status") > 0 ? strstr(text, "Cpus_allowed_list:") : NULL;
    return list && list[strcspn(list, ",-\n")] == '\n';
}

static uint64_t count_migrations(void)
{
    char text[8192];
    const char *line =
        file_read_start(text, sizeof text, "/proc/thread-self/sched") > 0 ? strstr(text, "se.nr_migrations") : NULL;
    if (!line)
        g_error("this kernel's /proc has no count of migrations");
    return g_ascii_strtoull(strchr(line, ':') + 1, NULL, 10);
}

static void compute_until(Worker *worker, uint64_t until_usec)
{
    for (uint64_t began_usec; (began_usec = clock_now_usec()) < until_usec;) {
        for (; clock_now_usec() < began_usec + LOOK_USEC; worker->steps++)
            spin(STEP_LOOPS);
        uint64_t took_usec = clock_now_usec() - began_usec;
        worker->busy_usec += took_usec;
        worker->held_usec += is_held() ? took_usec : 0;
    }
}

static uint64_t end_of_spell(const Worker *worker)
{
    uint64_t usec = (uint64_t)g_rand_int_range(worker->spells, SHORTEST_SPELL_USEC, LONGEST_SPELL_USEC);
    return MIN(clock_now_usec() + usec, worker->ends_usec);
}

static void *work(void *context)
{
    Worker *worker = context;
    while (clock_now_usec() < worker->ends_usec) {
        if (worker->spells) {
            uint64_t wakes_usec = end_of_spell(worker);
            g_usleep(advance(clock_now_usec(), wakes_usec));
        }
        compute_until(worker, worker->spells ? end_of_spell(worker) : worker->ends_usec);
    }
    worker->migrations = count_migrations();
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    double seconds = g_ascii_strtod(argv[1], NULL);
    g_autoptr(GRand) spells = g_rand_new_with_seed((guint32)g_ascii_strtoull(argv[2], NULL, 10));
    Worker workers[THREADS] = {{.spells = spells}};
    for (int i = 0; i < THREADS; i++) {
        workers[i].ends_usec = clock_now_usec() + (uint64_t)(seconds * USEC_PER_SEC);
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i]) != 0)
            return 1;
    }
    Worker sum = {0};
    for (int i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, NULL);
        sum.steps += workers[i].steps;
        sum.busy_usec += workers[i].busy_usec;
        sum.held_usec += workers[i].held_usec;
        sum.migrations += workers[i].migrations;
    }
    printf("per_second=%.0f\nmigrations=%" G_GUINT64_FORMAT "\nheld=%.4f\n", (double)sum.steps / seconds,
           sum.migrations, (double)sum.held_usec / (double)MAX(sum.busy_usec, 1));
    return 0;
}
