/* SPDX-License-Identifier: GPL-2.0-or-later */
/* When a CPU's periodic balancer will first take a cache-hot thread. */
#pragma once

#include <glib.h>
#include <math.h>
#include <stdbool.h>

#include "kpatch/bpf/shared.h"

/* An interval grows while every thread is pinned, but only so far. */
#define LONGEST_INTERVAL_MSEC_PER_CPU 100

/* The kernel takes a jiffy off a busy CPU's interval, so that the levels of domains do not fall due together. */
static inline float balance_interval_jiffies(const struct probe_domain *domain, __u32 msec, bool busy, float jiffy_msec)
{
    float jiffies = ceilf((float)msec * (float)(busy ? domain->busy_factor : 1) / jiffy_msec);
    return MAX(jiffies - busy, 1);
}

/* That is once more balances have failed in a row than cache_nice_tries. All before it are taken to fail. */
static inline float balance_forced_pull_msec(const struct probe_domain *domain, bool busy, float jiffy_msec, int cpus)
{
    float interval = balance_interval_jiffies(domain, domain->interval_msec, busy, jiffy_msec);
    float retry = balance_interval_jiffies(domain, domain->retry_interval_msec, busy, jiffy_msec);
    float longest = (float)cpus * LONGEST_INTERVAL_MSEC_PER_CPU / jiffy_msec;
    float next = MAX(MIN(interval, longest) - (float)domain->jiffies_since_balance, 0);
    float tries_left = MAX((float)domain->cache_nice_tries + 1 - (float)domain->failures, 0);
    return (next + tries_left * retry) * jiffy_msec;
}
