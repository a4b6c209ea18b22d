/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "model/followup.h"

#include "base/clock.h"

/* Ticks do not fall on the horizon. A forecast is settled after the first of these, and never after the second. */
#define SHORTEST_USEC (80 * USEC_PER_MSEC)
#define LONGEST_USEC (200 * USEC_PER_MSEC)
#define SAMPLE_PER_TICK 32
/* Where ticks are short, this is the bound. */
#define MAX_PENDING (2 * SAMPLE_PER_TICK)

void followup_init(Followup *followup)
{
    *followup = (Followup){.pending = array_new(Forecast), .settled = array_new(Forecast)};
}

void followup_clear(Followup *followup)
{
    g_array_unref(followup->pending);
    g_array_unref(followup->settled);
}

static bool is_free(const ThreadSample *thread)
{
    return !thread->narrowed && !(thread->traits & TRAIT_OWN_MASK);
}

/* False once there is no more to see. */
static bool follow(Forecast *forecast, const Snapshot *snapshot, const History *history)
{
    const ThreadSample *thread = history_find(history, snapshot, forecast->thread);
    uint64_t seen_usec = forecast->free_usec + snapshot->span_usec;
    /* After a pause, or a rest with the probes detached, the span does not reach back to the tick before. */
    if (!thread || !is_free(thread) || seen_usec > LONGEST_USEC ||
        snapshot->time_usec > forecast->made_usec + seen_usec)
        return false;
    forecast->free_usec = seen_usec;
    forecast->traced &= snapshot->traced;
    forecast->migrated[TARGET_FORCED] |= thread_forced_migrations(thread) > 0;
    forecast->migrated[TARGET_ANY] |= thread_balancing_migrations(thread) > 0;
    return forecast->free_usec < SHORTEST_USEC;
}

void followup_settle(Followup *followup, const Snapshot *snapshot, const History *history)
{
    guint kept = 0;
    g_array_set_size(followup->settled, 0);
    ARRAY_FOREACH (Forecast, forecast, followup->pending) {
        if (follow(forecast, snapshot, history))
            g_array_index(followup->pending, Forecast, kept++) = *forecast;
        else if (forecast->free_usec > 0)
            g_array_append_vals(followup->settled, forecast, 1);
    }
    g_array_set_size(followup->pending, kept);
}

void followup_sample(Followup *followup, const Snapshot *snapshot, const FeatureRow *rows, const Risk *trained,
                     const Risk *corrected)
{
    guint count = snapshot->threads->len;
    guint limit = MIN(followup->pending->len + SAMPLE_PER_TICK, MAX_PENDING);
    float weight = MIN((float)snapshot->span_usec / FORECAST_HORIZON_USEC, 1);
    for (guint looks = 0; looks < count && followup->pending->len < limit; looks++) {
        guint i = followup->cursor = (followup->cursor + 1) % count;
        const ThreadSample *thread = &g_array_index(snapshot->threads, ThreadSample, i);
        bool is_busy = rows[i].values[FEATURE_RUN] + rows[i].values[FEATURE_WAIT] >= BUSY_DEMAND;
        if (is_busy && is_free(thread) && (!thread->allowed || cpuset_count(thread->allowed) > 1))
            g_array_append_vals(followup->pending,
                                &(Forecast){thread->id, rows[i], trained[i], corrected[i], weight, snapshot->traced,
                                            snapshot->time_usec},
                                1);
    }
}
