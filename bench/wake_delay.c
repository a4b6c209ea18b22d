/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Sleeps for a millisecond at a time, and prints the 99th percentile of how late it woke. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"

static int compare(const void *left, const void *right)
{
    return (*(const uint64_t *)left > *(const uint64_t *)right) - (*(const uint64_t *)left < *(const uint64_t *)right);
}

int main(int argc, char **argv)
{
    long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    uint64_t *delays = count > 0 ? calloc((size_t)count, sizeof *delays) : NULL;
    if (!delays) {
        fputs("usage: wake_delay COUNT\n", stderr);
        return 2;
    }
    for (long i = 0; i < count; i++) {
        uint64_t due_usec = clock_now_usec() + USEC_PER_MSEC;
        usleep(USEC_PER_MSEC);
        delays[i] = advance(due_usec, clock_now_usec());
    }
    qsort(delays, (size_t)count, sizeof *delays, compare);
    printf("p99_us=%lu\n", (unsigned long)delays[count * 99 / 100]);
    free(delays);
    return 0;
}
