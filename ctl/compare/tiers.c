/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/tiers.h"

#include "base/cleanup.h"
#include "base/proc.h"

/* Fewer are a monitor's, or a start-up's. */
#define LEAST_FRONT_SAMPLES 100

void tiers_init(Tiers *tiers)
{
    *tiers = (Tiers){g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free), g_hash_table_new(NULL, NULL)};
}

void tiers_clear(Tiers *tiers)
{
    g_hash_table_unref(tiers->by_pid);
    g_hash_table_unref(tiers->programs);
    g_free(tiers->front);
}

static Requests *find_requests(Tiers *tiers, pid_t pid)
{
    Requests *requests = g_hash_table_lookup(tiers->by_pid, GINT_TO_POINTER(pid));
    ProcStat stat;
    if (requests)
        return requests;
    /* A worker that has gone already is most likely one of a server that forks for each connection. */
    const char *name = proc_read_stat(pid, &stat) ? stat.name : tiers->front ?: "";
    if (!(requests = g_hash_table_lookup(tiers->programs, name)))
        g_hash_table_insert(tiers->programs, g_strdup(name), requests = g_new0(Requests, 1));
    g_hash_table_insert(tiers->by_pid, GINT_TO_POINTER(pid), requests);
    return requests;
}

void tiers_add(Tiers *tiers, const GArray *samples)
{
    ARRAY_FOREACH (RequestSample, sample, samples)
        requests_add(find_requests(tiers, sample->tid), sample, &(ThreadSample){0});
}

static char *choose_front(const Tiers *tiers)
{
    const char *front = NULL;
    double most_seconds = 0;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, tiers->programs);
    for (gpointer name, requests; g_hash_table_iter_next(&iterator, &name, &requests);) {
        const Histogram *times = &((Requests *)requests)->times;
        if (times->samples >= LEAST_FRONT_SAMPLES && histogram_sum(times) > most_seconds) {
            most_seconds = histogram_sum(times);
            front = name;
        }
    }
    return g_strdup(front);
}

Requests tiers_take(Tiers *tiers)
{
    tiers->front = tiers->front ?: choose_front(tiers);
    const Requests *front = tiers->front ? g_hash_table_lookup(tiers->programs, tiers->front) : NULL;
    Requests taken = front ? *front : (Requests){0};
    g_hash_table_remove_all(tiers->by_pid);
    g_hash_table_remove_all(tiers->programs);
    return taken;
}
