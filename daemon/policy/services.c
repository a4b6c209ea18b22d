/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/policy/services.h"

#include "base/text.h"

/* No more programs are named beyond this. */
#define MAX_NAME_BYTES 400

/* A scope's name and a pod's change at each start, so they are left out. */
static char *name_program(const ThreadSample *sample)
{
    const char *program = *sample->program ? sample->program : sample->name;
    if (sample->pod)
        return g_strjoin("/", sample->pod->namespace_name, sample->pod->container, program, NULL);
    bool is_in_service = sample->unit && g_str_has_suffix(sample->unit, ".service");
    return is_in_service ? g_strjoin("/", sample->unit, program, NULL) : g_strdup(program);
}

static void name_group(Group *group)
{
    g_autoptr(GHashTable) programs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    group->key.cgroup_hash = 0;
    GROUP_FOREACH (member, group) {
        g_hash_table_add(programs, name_program(member->sample));
        group->key.cgroup_hash = MAX(group->key.cgroup_hash, member->sample->cgroup_hash);
    }
    g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_keys(programs), (GCompareFunc)g_strcmp0);
    g_autoptr(GString) name = g_string_new(NULL);
    for (GList *program = sorted; program && name->len < MAX_NAME_BYTES; program = program->next)
        g_string_append_printf(name, "%s%s", program->prev ? " + " : "", (char *)program->data);
    g_autofree char *safe = text_safe(name->str);
    g_clear_pointer(&group->key.name, g_ref_string_release);
    group->key.name = g_ref_string_new_intern(safe);
}

static guint hash_key(gconstpointer pointer)
{
    const ServiceKey *key = pointer;
    return g_direct_hash(key->name) ^ key->cgroup_hash;
}

static gboolean are_same_key(gconstpointer left, gconstpointer right)
{
    const ServiceKey *first = left;
    const ServiceKey *second = right;
    return first->name == second->name && first->cgroup_hash == second->cgroup_hash &&
           first->is_observed == second->is_observed && first->is_cpu_bound == second->is_cpu_bound;
}

bool service_has_home(const Service *service)
{
    POINTERS_FOREACH (Group, group, service->groups)
        if (group->home)
            return true;
    return false;
}

static void service_free(gpointer pointer)
{
    Service *service = pointer;
    g_ref_string_release(service->key.name);
    g_ptr_array_unref(service->groups);
    g_free(service->tracker);
    g_free(service);
}

static void join_service(const Tick *tick, Pool *pool, GHashTable *by_key, Group *group)
{
    if (group->size != group->last_size)
        name_group(group);
    group->key.is_observed = group->observed;
    group->key.is_cpu_bound = group_is_lone_hog(group);
    Service *service = g_hash_table_lookup(by_key, &group->key);
    if (!service) {
        service = g_new(Service, 1);
        *service = (Service){group->key, pool, g_ptr_array_new(), .assignment.plan = PLAN_STOCK};
        g_ref_string_acquire(service->key.name);
        g_hash_table_insert(by_key, &service->key, service);
        g_ptr_array_add(pool->services, service);
        traffic_begin_tick(&service->traffic, tick);
    }
    service->profile = service->threads > 0 ? profile_strictest(&service->profile, group->profile) : *group->profile;
    g_ptr_array_add(service->groups, group);
    GROUP_FOREACH (member, group) {
        service->migrations += thread_all_migrations(member->sample);
        /* A runtime's timers wake its threads from outside too, but nothing follows from those. */
        service->traffic.latest.outside_wakes +=
            MIN(member->sample->outside_wakes, member->talk.woke + member->sample->messages);
    }
    service->threads += group->size;
    group->service = service;
}

/* Its groups share data without waking each other. They move one at a time, and none would leave the others for a
 * larger cache, so the choice is made for all. */
static const Home *choose_domain(const Tick *tick, const Pool *pool, const Service *service)
{
    const Home *most = NULL;
    double lead = 0;
    double want = 0;
    for (guint i = 0; service->groups->len > 1 && !service->key.is_cpu_bound && i < service->groups->len; i++) {
        const Group *group = group_at(service->groups, i);
        const Home *now = group->home ?: homes_around(&pool->homes, group->members->sample->cpu, HOME_CPU);
        want += group->load.want;
        lead += now && most && most->place.llc == now->place.llc ? group->load.want : -group->load.want;
        most = now && (!most || lead < 0) ? now->domain : most;
        lead = fabs(lead);
    }
    const GPtrArray *domains = pool->homes.levels[HOME_DOMAIN];
    for (guint i = 0; most && i < domains->len; i++)
        if (home_at(domains, i)->place.cache_deficit < most->place.cache_deficit &&
            home_distance(most, home_at(domains, i), tick->settings->cross_numa) >= 0)
            most = home_at(domains, i);
    for (guint i = 0; most && i < domains->len; i++)
        want -= home_at(domains, i)->place.llc == most->place.llc ? home_at(domains, i)->cores : 0;
    return want <= 0 ? most : NULL;
}

void services_gather(const Tick *tick, Pool *pool, GPtrArray *all)
{
    g_autoptr(GHashTable) by_key = g_hash_table_new(hash_key, are_same_key);
    g_ptr_array_set_free_func(pool->services, service_free);
    POINTERS_FOREACH (Service, service, pool->services) {
        g_ptr_array_set_size(service->groups, service->threads = 0);
        service->migrations = 0;
        traffic_begin_tick(&service->traffic, tick);
        g_hash_table_insert(by_key, &service->key, service);
    }
    POINTERS_FOREACH (Group, group, pool->groups)
        join_service(tick, pool, by_key, group);
    for (guint i = pool->services->len; i-- > 0;) {
        if (service_at(pool, i)->threads == 0)
            g_ptr_array_remove_index_fast(pool->services, i);
        else
            service_at(pool, i)->domain = choose_domain(tick, pool, service_at(pool, i));
    }
    g_ptr_array_extend(all, pool->services, NULL, NULL);
    traffic_begin_tick(&pool->traffic, tick);
}

void services_add_requests(const Tick *tick, const ThreadTable *table)
{
    for (int is_ranked = 0; is_ranked <= 1; is_ranked++) {
        ARRAY_FOREACH (RequestSample, request, tick->snapshot->requests) {
            const ThreadState *replier = thread_table_find(table, request->tid);
            if (replier && replier->pool)
                (is_ranked ? traffic_add : traffic_rank)(&replier->pool->traffic, request, replier->sample);
            if (replier && replier->group)
                (is_ranked ? traffic_add : traffic_rank)(&replier->group->service->traffic, request, replier->sample);
        }
    }
}
