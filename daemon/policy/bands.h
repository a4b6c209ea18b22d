/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The evidence on every service, by band of load. It outlives threads, connections and the policy itself. */
#pragma once

#include "daemon/policy/evidence.h"

#define MAX_BANDS 1024

/* The loads that look alike while the service is free. */
typedef struct {
    int cpus; /* that it may use */
    LoadLevel load;
    bool serves;
    Signal signal;
    double migrations; /* a second, of all free windows: one just after a hold still has the hold's placement */
    bool is_open;      /* of its requests: one caller can look just like such traffic, and gains far more */
    Evidence plans[PLAN_STOCK];
    uint64_t used, paired; /* by the store's clock */
    uint64_t made_usec;    /* 0 for one that was stored */
} Band;

typedef struct {
    GHashTable *by_service; /* name -> GPtrArray of Band */
    guint count;
    uint64_t clock;   /* counts ticks; a band that was used in this one or the last is never dropped */
    uint64_t changes; /* to any evidence */
} Bands;

void bands_init(Bands *bands);
void bands_clear(Bands *bands);
/* Keeps a copy, in place of the band that has been unused for longest if it is full. NULL if all are in use. */
Band *bands_add(Bands *bands, const char *service, const Band *band);
/* The nearest band that holds a free window's load; or NULL. */
Band *bands_find(const Bands *bands, const char *service, int cpus, const Window *window);
bool band_holds(const Band *band, int cpus, const Window *window);
/* The factor within which these two loads are alike. */
double band_width(LoadLevel left, LoadLevel right, int cpus);
