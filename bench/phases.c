/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Two threads that take turns over pipes, then work side by side, and so on. For each phase it prints how long they
 * took to be rightly placed: on one CPU while they take turns, and on two otherwise. It never reads its mask. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "bench/work.h"

/* Longer than two windows of a trial, so that one of those is not taken for the result. */
#define LASTING_USEC (250 * USEC_PER_MSEC)
#define TURN_LOOPS 1000

static int there[2];
static int back[2];
static atomic_bool side_by_side;
static atomic_int helper_cpu;

static void *help(void *unused)
{
    for (char ball = 0; read(there[0], &ball, 1) == 1;) {
        do {
            spin(TURN_LOOPS);
            helper_cpu = sched_getcpu();
        } while (side_by_side);
        if (write(back[1], &ball, 1) != 1)
            break;
    }
    return NULL;
}

static void pass(int to, int from)
{
    char ball = 0;
    if ((to >= 0 && write(to, &ball, 1) != 1) || (from >= 0 && read(from, &ball, 1) != 1))
        exit(1);
}

/* Gives the time until the placement was right for good, or the whole phase if it never was. */
static uint64_t run_phase(bool takes_turns, uint64_t length_usec)
{
    uint64_t began_usec = clock_now_usec();
    uint64_t wrong_usec = 0;
    bool settled = false;
    side_by_side = !takes_turns;
    if (!takes_turns)
        pass(there[1], -1);
    for (uint64_t usec = 0; usec < length_usec; usec = clock_now_usec() - began_usec) {
        spin(TURN_LOOPS);
        if (takes_turns)
            pass(there[1], back[0]);
        if (!settled && (sched_getcpu() == helper_cpu) != takes_turns)
            wrong_usec = usec;
        settled |= usec > wrong_usec + LASTING_USEC;
    }
    side_by_side = false;
    if (!takes_turns)
        pass(-1, back[0]);
    return settled ? wrong_usec : length_usec;
}

int main(int argc, char **argv)
{
    long seconds = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
    pthread_t helper;
    if (seconds < 1) {
        fputs("usage: phases SECONDS COUNT\n", stderr);
        return 2;
    }
    if (pipe(there) != 0 || pipe(back) != 0 || pthread_create(&helper, NULL, help, NULL) != 0)
        return 1;
    for (long phase = 0; phase < strtol(argv[2], NULL, 10); phase++) {
        uint64_t usec = run_phase(phase % 2 == 0, (uint64_t)seconds * USEC_PER_SEC);
        printf("%s %.3f\n", phase % 2 == 0 ? "turns" : "side_by_side", usec_to_seconds(usec));
        fflush(stdout);
    }
    return 0;
}
