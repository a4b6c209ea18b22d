/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Threads that work in steps, and meet at a barrier after each. They spin there for a while before they sleep, as
 * OpenMP's do. */
#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bench/work.h"

#define MAX_THREADS 64

static long threads;
static long step_usec;
static long spin_usec;
static long steps;
static atomic_int arrived;
static atomic_int finished_steps;

static void meet(int step)
{
    if (++arrived == threads) {
        arrived = 0;
        finished_steps++;
        syscall(SYS_futex, &finished_steps, FUTEX_WAKE_PRIVATE, MAX_THREADS);
    }
    uint64_t until_usec = clock_now_usec() + (uint64_t)spin_usec;
    while (finished_steps == step)
        if (clock_now_usec() >= until_usec)
            syscall(SYS_futex, &finished_steps, FUTEX_WAIT_PRIVATE, step, NULL);
}

static void *run(void *unused)
{
    for (int step = 0; step < steps; step++) {
        work_for((uint64_t)step_usec);
        meet(step);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    long *values[] = {&threads, &step_usec, &spin_usec, &steps};
    for (int i = 0; argc == 5 && i < 4; i++)
        *values[i] = strtol(argv[i + 1], NULL, 10);
    if (threads < 1 || threads > MAX_THREADS) {
        fputs("usage: barrier THREADS STEP_USEC SPIN_USEC STEPS, with 1 to 64 threads\n", stderr);
        return 2;
    }
    pthread_t ids[MAX_THREADS];
    for (long i = 0; i < threads; i++)
        if (pthread_create(&ids[i], NULL, run, NULL) != 0)
            return 1;
    for (long i = 0; i < threads; i++)
        pthread_join(ids[i], NULL);
    return 0;
}
