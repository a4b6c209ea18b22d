/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/unit_stats.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"

/* Shares are of this time and the one before it. A mean that fades would never fall to nothing. */
#define SHARE_SPAN_USEC (5 * USEC_PER_SEC)
#define MAX_UNITS 50
#define MAX_CONTAINERS 100
#define OTHER_CONTAINER "_other"
/* Scopes come and go, and would soon take every place. */
#define UNIT_KEEP_USEC (600 * USEC_PER_SEC)
/* A unit that only twitches is not worth one of the places. */
#define MIN_RUN_SHARE 0.05
#define LEAST_SHOWN_SHARE 0.0005

typedef struct {
    uint64_t run_ns;
    uint64_t wait_ns;
    uint64_t held_run_ns;
    uint64_t migrations;
    uint32_t held_threads;
    uint64_t busy_usec;
} Account;

struct UnitStats {
    double run_by_reason[REASON_COUNT];
    double run_before[REASON_COUNT];
    uint64_t span_began_usec;
    GHashTable *units; /* name -> Account */
    Account other;
    GHashTable *containers; /* PodNames -> Account */
    Account other_containers;
};

static guint hash_names(gconstpointer pointer)
{
    const PodNames *names = pointer;
    return g_str_hash(names->pod) ^ g_str_hash(names->container);
}

static gboolean are_same_names(gconstpointer left, gconstpointer right)
{
    const PodNames *first = left;
    const PodNames *second = right;
    return g_str_equal(first->pod, second->pod) && g_str_equal(first->container, second->container) &&
           g_str_equal(first->namespace_name, second->namespace_name);
}

UnitStats *unit_stats_new(void)
{
    UnitStats *unit_stats = g_new0(UnitStats, 1);
    unit_stats->units = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    unit_stats->containers = g_hash_table_new_full(hash_names, are_same_names, g_free, g_free);
    return unit_stats;
}

void unit_stats_free(UnitStats *unit_stats)
{
    g_hash_table_unref(unit_stats->units);
    g_hash_table_unref(unit_stats->containers);
    g_free(unit_stats);
}

/* Two other names could be shown alike, and Prometheus refuses a series that comes twice. */
static bool is_plain(const char *name)
{
    g_autofree char *safe = text_safe(name);
    return g_str_equal(safe, name);
}

static Account *find_account(UnitStats *unit_stats, const char *unit, bool busy)
{
    Account *account = unit ? g_hash_table_lookup(unit_stats->units, unit) : NULL;
    if (!account && unit && busy && g_hash_table_size(unit_stats->units) < MAX_UNITS && is_plain(unit)) {
        account = g_new0(Account, 1);
        g_hash_table_insert(unit_stats->units, g_strdup(unit), account);
    }
    return account ?: &unit_stats->other;
}

static Account *find_container_account(UnitStats *unit_stats, const PodNames *names, bool busy)
{
    Account *account = g_hash_table_lookup(unit_stats->containers, names);
    if (!account && busy && *names->container && g_hash_table_size(unit_stats->containers) < MAX_CONTAINERS) {
        account = g_new0(Account, 1);
        g_hash_table_insert(unit_stats->containers, g_memdup2(names, sizeof *names), account);
    }
    return account ?: &unit_stats->other_containers;
}

static gboolean reset_or_drop(gpointer name, gpointer value, gpointer now_usec)
{
    Account *account = value;
    account->held_threads = 0;
    return *(const uint64_t *)now_usec > account->busy_usec + UNIT_KEEP_USEC;
}

static void begin_tick(UnitStats *unit_stats, uint64_t now_usec)
{
    g_hash_table_foreach_remove(unit_stats->units, reset_or_drop, &now_usec);
    g_hash_table_foreach_remove(unit_stats->containers, reset_or_drop, &now_usec);
    unit_stats->other.held_threads = unit_stats->other_containers.held_threads = 0;
}

static void charge(Account *account, const ThreadSample *thread, uint64_t busy_usec)
{
    account->run_ns += thread->run_ns;
    account->wait_ns += thread->wait_ns;
    account->held_run_ns += thread->narrowed ? thread->run_ns : 0;
    account->held_threads += thread->narrowed;
    account->migrations += thread_all_migrations(thread);
    account->busy_usec = MAX(account->busy_usec, busy_usec);
}

void unit_stats_add(UnitStats *unit_stats, const Snapshot *snapshot, const Decision *decision)
{
    if (snapshot->time_usec >= unit_stats->span_began_usec + SHARE_SPAN_USEC) {
        memcpy(unit_stats->run_before, unit_stats->run_by_reason, sizeof unit_stats->run_before);
        memset(unit_stats->run_by_reason, 0, sizeof unit_stats->run_by_reason);
        unit_stats->span_began_usec = snapshot->time_usec;
    }
    begin_tick(unit_stats, snapshot->time_usec);
    for (guint i = 0; i < snapshot->threads->len; i++) {
        const ThreadSample *thread = &g_array_index(snapshot->threads, ThreadSample, i);
        bool busy = thread->narrowed || snapshot_share(snapshot, thread->run_ns + thread->wait_ns) >= MIN_RUN_SHARE;
        unit_stats->run_by_reason[g_array_index(decision->outcomes, Outcome, i).reason] += (double)thread->run_ns;
        charge(find_account(unit_stats, thread->unit, busy), thread, busy ? snapshot->time_usec : 0);
        if (thread->pod)
            charge(find_container_account(unit_stats, thread->pod, busy), thread, busy ? snapshot->time_usec : 0);
    }
}

void unit_stats_rest(UnitStats *unit_stats)
{
    memset(unit_stats->run_by_reason, 0, sizeof unit_stats->run_by_reason);
    memset(unit_stats->run_before, 0, sizeof unit_stats->run_before);
    begin_tick(unit_stats, 0);
}

void unit_stats_describe_shares(const UnitStats *unit_stats, json_object *object)
{
    double by_kind[KIND_COUNT] = {0};
    double runs[REASON_COUNT];
    double total = 0;
    for (int reason = 0; reason < REASON_COUNT; reason++) {
        runs[reason] = unit_stats->run_by_reason[reason] + unit_stats->run_before[reason];
        by_kind[reason_kinds[reason]] += runs[reason];
        total += runs[reason];
    }
    total = total > 0 ? total : NAN;
    json_set_number(object, "eligible", 1 - by_kind[KIND_BARRED] / total);
    json_set_number(object, "held", by_kind[KIND_HELD] > 0 ? by_kind[KIND_HELD] / total : 0);
    json_object *barred = json_set_object(object, "barred");
    json_object *reasons = json_set_object(object, "reasons");
    for (int reason = 0; reason < REASON_COUNT; reason++) {
        double share = runs[reason] / total;
        if (share >= LEAST_SHOWN_SHARE)
            json_set_number(reasons, reason_names[reason], share);
        if (share >= LEAST_SHOWN_SHARE && reason_kinds[reason] == KIND_BARRED)
            json_set_number(barred, reason_names[reason], share);
    }
}

static void describe_account(json_object *entry, const Account *account)
{
    json_set_int(entry, "run_ns", (int64_t)account->run_ns);
    json_set_int(entry, "wait_ns", (int64_t)account->wait_ns);
    json_set_int(entry, "held_run_ns", (int64_t)account->held_run_ns);
    json_set_int(entry, "held_threads", account->held_threads);
    json_set_int(entry, "migrations", (int64_t)account->migrations);
}

static void append_unit(gpointer unit, gpointer account, gpointer array)
{
    json_object *entry = json_append_object(array);
    json_set_text(entry, "unit", unit);
    describe_account(entry, account);
}

static void append_container(gpointer names, gpointer account, gpointer array)
{
    json_object *entry = json_append_object(array);
    pod_describe(names, entry);
    describe_account(entry, account);
}

void unit_stats_describe_totals(const UnitStats *unit_stats, json_object *status)
{
    json_object *units = json_set_array(status, "units");
    g_hash_table_foreach(unit_stats->units, append_unit, units);
    append_unit("other", (gpointer)&unit_stats->other, units);
    json_object *containers = json_set_array(status, "containers");
    g_hash_table_foreach(unit_stats->containers, append_container, containers);
    if (json_length(containers) > 0 || unit_stats->other_containers.run_ns > 0)
        append_container(&(PodNames){OTHER_CONTAINER, OTHER_CONTAINER, OTHER_CONTAINER},
                         (gpointer)&unit_stats->other_containers, containers);
}
