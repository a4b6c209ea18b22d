/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Usage: forecast_cost THREADS. Prints the nanoseconds a thread that the features take in a tick, and then those of the
 * rest of the forecast: the built-in model, learning, and the scores. Every thread is free, busy and made up. */
#include <stdio.h>

#include "base/clock.h"
#include "bench/forecast_step.h"

#define TICKS 400
#define TICK_USEC 50000

static void make_up(Snapshot *snapshot, guint threads, GRand *random)
{
    snapshot_begin(snapshot, snapshot->time_usec + TICK_USEC);
    snapshot->traced = snapshot->has_timing = true;
    for (guint i = 0; i < threads; i++) {
        ThreadSample thread = {
            .id = {(pid_t)i + 1},
            .run_ns = (uint64_t)(g_rand_double_range(random, 0.2, 1) * TICK_USEC * NSEC_PER_USEC),
            .migrations = {[CAUSE_FORCED] = g_rand_double(random) < 0.1},
        };
        g_array_append_val(snapshot->threads, thread);
    }
}

int main(int argc, char **argv)
{
    guint threads = argc > 1 ? MAX((guint)g_ascii_strtoull(argv[1], NULL, 10), 1) : 1;
    g_autoptr(Model) model = model_load(NULL, NULL);
    g_autoptr(Forecaster) forecaster = forecaster_new();
    g_autoptr(History) history = history_new();
    g_autoptr(Snapshot) snapshot = snapshot_new(1);
    g_autoptr(GRand) random = g_rand_new_with_seed(0);
    CpuSet online = {0};
    cpuset_add(&online, 0);
    double features_usec = 0;
    double all_usec = 0;
    for (int tick = 0; tick < TICKS; tick++) {
        make_up(snapshot, threads, random);
        uint64_t began_usec = clock_now_usec();
        history_update(history, snapshot, &online);
        uint64_t between_usec = clock_now_usec();
        forecast_step(forecaster, model, FORECAST_AUTO, snapshot, &online);
        features_usec += (double)(between_usec - began_usec);
        all_usec += (double)(clock_now_usec() - between_usec);
    }
    double scale = (double)NSEC_PER_USEC / TICKS / threads;
    printf("%.1f %.1f\n", features_usec * scale, (all_usec - features_usec) * scale);
    return 0;
}
