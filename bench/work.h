/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the benchmark's small loads share. */
#pragma once

#include "base/clock.h"

static inline void spin(long loops)
{
    for (volatile long i = 0; i < loops; i++)
        continue;
}

/* By the thread's own clock, so that the work is the same wherever, and beside whatever, it runs. */
static inline void work_for(uint64_t usec)
{
    uint64_t until_usec = clock_read_usec(CLOCK_THREAD_CPUTIME_ID) + usec;
    while (clock_read_usec(CLOCK_THREAD_CPUTIME_ID) < until_usec)
        spin(5000);
}
