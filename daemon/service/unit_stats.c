/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/unit_stats.h"

#include <math.h>

#include "base/average.h"
#include "base/clock.h"
#include "base/text.h"

#define MEMORY_SECONDS 10.0
#define MAX_UNITS 50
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
    GHashTable *units; /* name -> Account */
    Account other;
};

UnitStats *unit_stats_new(void)
{
    UnitStats *unit_stats = g_new0(UnitStats, 1);
    unit_stats->units = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return unit_stats;
}

void unit_stats_free(UnitStats *unit_stats)
{
    g_hash_table_unref(unit_stats->units);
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

static gboolean begin_tick(gpointer unit, gpointer value, gpointer snapshot)
{
    Account *account = value;
    account->held_threads = 0;
    return ((const Snapshot *)snapshot)->time_usec > account->busy_usec + UNIT_KEEP_USEC;
}

void unit_stats_add(UnitStats *unit_stats, const Snapshot *snapshot, const Decision *decision)
{
    double keep = average_keep(usec_to_seconds(snapshot->span_usec), MEMORY_SECONDS);
    for (int reason = 0; reason < REASON_COUNT; reason++)
        unit_stats->run_by_reason[reason] *= keep;
    g_hash_table_foreach_remove(unit_stats->units, begin_tick, (gpointer)snapshot);
    unit_stats->other.held_threads = 0;
    for (guint i = 0; i < snapshot->threads->len; i++) {
        const ThreadSample *thread = &g_array_index(snapshot->threads, ThreadSample, i);
        bool busy = thread->narrowed || snapshot_share(snapshot, thread->run_ns + thread->wait_ns) >= MIN_RUN_SHARE;
        Account *account = find_account(unit_stats, thread->unit, busy);
        if (decision)
            unit_stats->run_by_reason[g_array_index(decision->outcomes, Outcome, i).reason] += (double)thread->run_ns;
        account->run_ns += thread->run_ns;
        account->wait_ns += thread->wait_ns;
        account->held_run_ns += thread->narrowed ? thread->run_ns : 0;
        account->held_threads += thread->narrowed;
        account->migrations += thread_all_migrations(thread);
        account->busy_usec = busy ? snapshot->time_usec : account->busy_usec;
    }
}

void unit_stats_rest(UnitStats *unit_stats)
{
    memset(unit_stats->run_by_reason, 0, sizeof unit_stats->run_by_reason);
    g_hash_table_foreach_remove(unit_stats->units, begin_tick, &(Snapshot){0});
    unit_stats->other.held_threads = 0;
}

void unit_stats_describe_shares(const UnitStats *unit_stats, json_object *object)
{
    double by_kind[KIND_COUNT] = {0};
    double total = 0;
    for (int reason = 0; reason < REASON_COUNT; reason++) {
        by_kind[reason_kinds[reason]] += unit_stats->run_by_reason[reason];
        total += unit_stats->run_by_reason[reason];
    }
    total = total > 0 ? total : NAN;
    json_set_number(object, "eligible", 1 - by_kind[KIND_BARRED] / total);
    json_set_number(object, "held", by_kind[KIND_HELD] / total);
    json_object *barred = json_set_object(object, "barred");
    json_object *reasons = json_set_object(object, "reasons");
    for (int reason = 0; reason < REASON_COUNT; reason++) {
        double share = unit_stats->run_by_reason[reason] / total;
        if (share >= LEAST_SHOWN_SHARE)
            json_set_number(reasons, reason_names[reason], share);
        if (share >= LEAST_SHOWN_SHARE && reason_kinds[reason] == KIND_BARRED)
            json_set_number(barred, reason_names[reason], share);
    }
}

static void describe_account(gpointer unit, gpointer value, gpointer array)
{
    const Account *account = value;
    json_object *entry = json_append_object(array);
    json_set_text(entry, "unit", unit);
    json_set_int(entry, "run_ns", (int64_t)account->run_ns);
    json_set_int(entry, "wait_ns", (int64_t)account->wait_ns);
    json_set_int(entry, "held_run_ns", (int64_t)account->held_run_ns);
    json_set_int(entry, "held_threads", account->held_threads);
    json_set_int(entry, "migrations", (int64_t)account->migrations);
}

void unit_stats_list_units(const UnitStats *unit_stats, json_object *array)
{
    g_hash_table_foreach(unit_stats->units, describe_account, array);
    describe_account("other", (gpointer)&unit_stats->other, array);
}
