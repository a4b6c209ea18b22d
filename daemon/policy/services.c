/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/policy/services.h"

typedef struct {
    double want;
    int groups;
    /* A running vote, by want, for the domain whose cache most of it is in. */
    const Home *domain;
    double lead;
} Service;

/* A client is often in another cgroup than its server, and most of the work is the server's. */
static const ThreadSample *find_busiest(const Group *group)
{
    const ThreadState *busiest = group->members;
    GROUP_FOREACH (member, group)
        busiest = member->want > busiest->want ? member : busiest;
    return busiest->sample;
}

static void add_group(Service *service, const Group *group, const Home *domain)
{
    service->want += group->load.want;
    service->groups++;
    bool agrees = service->domain && service->domain->place.llc == domain->place.llc;
    service->lead += agrees ? group->load.want : -group->load.want;
    if (!service->domain || service->lead < 0) {
        service->domain = domain;
        service->lead = fabs(service->lead);
    }
}

static int count_cores(const Pool *pool, int llc)
{
    int cores = 0;
    for (guint i = 0; i < pool->homes.levels[HOME_DOMAIN]->len; i++) {
        const Home *domain = home_at(pool->homes.levels[HOME_DOMAIN], i);
        cores += domain->place.llc == llc ? domain->cores : 0;
    }
    return cores;
}

static bool has_several_caches(const Pool *pool)
{
    const GPtrArray *domains = pool->homes.levels[HOME_DOMAIN];
    for (guint i = 1; i < domains->len; i++)
        if (home_at(domains, i)->place.llc != home_at(domains, 0)->place.llc)
            return true;
    return false;
}

/* Its groups move one at a time, and none would leave the others for a larger cache. */
static const Home *choose_domain(const Tick *tick, const Pool *pool, const Service *service)
{
    const Home *best = service->domain;
    for (guint i = 0; i < pool->homes.levels[HOME_DOMAIN]->len; i++) {
        const Home *domain = home_at(pool->homes.levels[HOME_DOMAIN], i);
        if (domain->place.cache_deficit < best->place.cache_deficit &&
            home_distance(service->domain, domain, tick->settings->cross_numa) >= 0)
            best = domain;
    }
    return service->groups > 1 && service->want <= count_cores(pool, best->place.llc) ? best : NULL;
}

void services_locate(const Tick *tick, Pool *pool)
{
    if (!has_several_caches(pool))
        return;
    g_autoptr(GHashTable) services = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autofree Service **of_group = g_new0(Service *, pool->groups->len);
    for (guint i = 0; i < pool->groups->len; i++) {
        Group *group = group_at(pool->groups, i);
        group->service_domain = NULL;
        /* What a cache is worth to a program cannot be known beforehand, so only those that are tried look for one. */
        group->seeks_cache = group_needs_trial(tick, group);
        const ThreadSample *busiest = find_busiest(group);
        const Home *domain = group->home ? group->home->domain : homes_around(&pool->homes, busiest->cpu, HOME_DOMAIN);
        if (!group->seeks_cache || !domain || busiest->cgroup_hash == 0)
            continue;
        gpointer key = GUINT_TO_POINTER(busiest->cgroup_hash);
        of_group[i] = g_hash_table_lookup(services, key);
        if (!of_group[i])
            g_hash_table_insert(services, key, of_group[i] = g_new0(Service, 1));
        add_group(of_group[i], group, domain);
    }
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, services);
    for (gpointer service; g_hash_table_iter_next(&iterator, NULL, &service);)
        ((Service *)service)->domain = choose_domain(tick, pool, service);
    for (guint i = 0; i < pool->groups->len; i++)
        group_at(pool->groups, i)->service_domain = of_group[i] ? of_group[i]->domain : NULL;
}
