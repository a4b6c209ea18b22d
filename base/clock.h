/* SPDX-License-Identifier: GPL-2.0-or-later */
/* All times count from boot, suspend included, as a thread's start time does. */
#pragma once

#include <stdint.h>
#include <time.h>

#define USEC_PER_MSEC UINT64_C(1000)
#define USEC_PER_SEC UINT64_C(1000000)
#define NSEC_PER_USEC UINT64_C(1000)
/* /proc gives times in ticks of USER_HZ, which is 100 on every architecture but Alpha. */
#define USEC_PER_TICK UINT64_C(10000)

static inline uint64_t clock_read_usec(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * USEC_PER_SEC + (uint64_t)now.tv_nsec / NSEC_PER_USEC;
}

static inline uint64_t clock_now_usec(void)
{
    return clock_read_usec(CLOCK_BOOTTIME);
}

static inline double usec_to_seconds(uint64_t usec)
{
    return (double)usec / (double)USEC_PER_SEC;
}

/* Since 1970. */
static inline double clock_wall_seconds(void)
{
    return usec_to_seconds(clock_read_usec(CLOCK_REALTIME));
}

/* At most a year, so that a sum of times cannot overflow. What is negative or no number gives 0. */
static inline uint64_t seconds_to_usec(double seconds)
{
    const double year = 365 * 24 * 3600;
    return seconds > 0 ? (uint64_t)((seconds < year ? seconds : year) * (double)USEC_PER_SEC) : 0;
}

/* How far a counter has advanced; 0 if it went back. */
static inline uint64_t advance(uint64_t from, uint64_t to)
{
    return to > from ? to - from : 0;
}
