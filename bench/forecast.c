/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Usage: forecast MODEL SECONDS TRACE... The daemon's forecaster learns from the first SECONDS of the traces before the
 * last. For each row of the last, it prints both risks, and goes on learning as the daemon would. */
#include <stdio.h>

#include "base/clock.h"
#include "base/error.h"
#include "bench/forecast_step.h"
#include "model/trace.h"

static CpuSet find_online(const GArray *places)
{
    CpuSet online = {0};
    for (guint cpu = 0; cpu < places->len; cpu++)
        if (g_array_index(places, CpuPlace, cpu).online)
            cpuset_add(&online, (int)cpu);
    return online;
}

/* Takes what it has replayed off `*left_usec`. Without that limit, it prints. */
static bool replay(Forecaster *forecaster, const Model *model, const char *path, uint64_t *left_usec, GError **error)
{
    g_autoptr(TraceReader) reader = trace_reader_open(path, error);
    CpuSet online = {0};
    for (TraceTick tick; reader && trace_reader_next(reader, &tick, error);) {
        g_autoptr(GArray) places = tick.places;
        if (!tick.snapshot || (left_usec && *left_usec == 0))
            return true;
        online = places ? find_online(places) : online;
        const Risk *risks = forecast_step(forecaster, model, FORECAST_AUTO, tick.snapshot, &online);
        for (guint i = 0; !left_usec && i < tick.snapshot->threads->len; i++)
            printf("%.9g %.9g\n", risks[i].forced, risks[i].any);
        if (left_usec)
            *left_usec = advance(tick.snapshot->span_usec, *left_usec);
    }
    return false;
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    if (argc < 4)
        fail_usage(&error, "give a model, the seconds to learn for, and traces");
    g_autoptr(Model) model = error ? NULL : model_load(argv[1], &error);
    g_autoptr(Forecaster) forecaster = forecaster_new();
    uint64_t left_usec = model ? g_ascii_strtoull(argv[2], NULL, 10) * USEC_PER_SEC : 0;
    for (int i = 3; !error && i < argc; i++)
        replay(forecaster, model, argv[i], i + 1 < argc ? &left_usec : NULL, &error);
    return error ? error_report(error) : 0;
}
