/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/policy/bands.h"

/* Where this many threads queue for every CPU, the queues wander far by themselves, and say little of the load. */
#define LONG_QUEUE 2
#define QUEUED_BAND_FACTOR 8.0

void bands_init(Bands *bands)
{
    *bands = (Bands){g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref)};
}

void bands_clear(Bands *bands)
{
    g_hash_table_unref(bands->by_service);
}

static bool drop_oldest(Bands *bands)
{
    const char *owner = NULL;
    Band *oldest = NULL;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, bands->by_service);
    for (GPtrArray *name, *own; g_hash_table_iter_next(&iterator, (gpointer *)&name, (gpointer *)&own);) {
        for (guint i = 0; i < own->len; i++) {
            if (((Band *)own->pdata[i])->used + 1 < (oldest ? oldest->used + 1 : bands->clock)) {
                oldest = own->pdata[i];
                owner = (const char *)name;
            }
        }
    }
    GPtrArray *own = owner ? g_hash_table_lookup(bands->by_service, owner) : NULL;
    if (own && g_ptr_array_remove(own, oldest) && own->len == 0)
        g_hash_table_remove(bands->by_service, owner);
    bands->count -= owner != NULL;
    return owner != NULL;
}

Band *bands_add(Bands *bands, const char *service, const Band *band)
{
    if (bands->count >= MAX_BANDS && !drop_oldest(bands))
        return NULL;
    GPtrArray *own = g_hash_table_lookup(bands->by_service, service);
    if (!own)
        g_hash_table_insert(bands->by_service, g_strdup(service), own = g_ptr_array_new_with_free_func(g_free));
    g_ptr_array_add(own, g_memdup2(band, sizeof *band));
    bands->count++;
    return own->pdata[own->len - 1];
}

double band_width(LoadLevel left, LoadLevel right, int cpus)
{
    return MIN(left.demand, right.demand) > LONG_QUEUE * cpus ? QUEUED_BAND_FACTOR : BAND_FACTOR;
}

bool band_holds(const Band *band, int cpus, const Window *window)
{
    LoadLevel load = window_load(window);
    /* A band of timed requests lasts through a window that has few. */
    bool is_timed = band->signal == SIGNAL_REQUESTS;
    bool is_driven_alike =
        window->requests.timed == 0 || requests_are_open(&window->requests, band->is_open ? 2 : 0.5) == band->is_open;
    bool is_judged_alike = window->is_neighbour ? band->serves && !is_timed
                           : is_timed           ? requests_are_timed(&window->requests) && is_driven_alike
                                                : !band->serves && !window_serves(window);
    return band->cpus == cpus && (window->lacks_wakes || is_judged_alike) &&
           load_distance(band->load, load) <= band_width(band->load, load, cpus);
}

Band *bands_find(const Bands *bands, const char *service, int cpus, const Window *window)
{
    const GPtrArray *own = g_hash_table_lookup(bands->by_service, service);
    LoadLevel load = window_load(window);
    Band *nearest = NULL;
    for (guint i = 0; own && i < own->len; i++) {
        Band *band = own->pdata[i];
        if (band_holds(band, cpus, window) &&
            (!nearest || load_distance(band->load, load) < load_distance(nearest->load, load)))
            nearest = band;
    }
    return nearest;
}
