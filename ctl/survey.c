/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/survey.h"

#include <math.h>

#include "base/clock.h"
#include "base/proc.h"
#include "base/proc_source.h"
#include "base/text.h"
#include "daemon/policy/progress.h"
#include "kpatch/probe.h"

#define SAMPLE_USEC (100 * USEC_PER_MSEC)
#define LEAST_CPUS 0.05
#define LEAST_WAKEUPS 100
#define LEAST_MIGRATIONS 1
#define LEAST_REQUESTS 10
/* Of the quieter side's wake-ups. Less is a logger or a health check, and joins nobody. */
#define LEAST_LINK_SHARE 0.05
#define TURN_TAKING_WAKEUPS 5000
#define TURN_TAKING_SLACK_CPUS 0.35

typedef struct Account {
    Party party;
    double run_seconds;
    double migrations;
    double requests;
    double outside_wakeups;
    double wakeups;       /* that it gave or got */
    GHashTable *wakees;   /* Account -> the count of wake-ups that it gave */
    struct Account *peer; /* one step towards the account that stands for its workload; or NULL */
} Account;

typedef struct {
    char *own_unit;
    GHashTable *by_key; /* owns the accounts */
    GHashTable *by_pid;
    GHashTable *by_tid;
} Survey;

static void free_account(gpointer pointer)
{
    Account *account = pointer;
    g_free(account->party.name);
    g_hash_table_unref(account->wakees);
    g_free(account);
}

static char *read_unit(pid_t pid)
{
    g_auto(Cgroups) cgroups = {0};
    return cgroups_read(pid, &cgroups) ? cgroup_unit(cgroups.unified) : NULL;
}

/* A login's unit has all that its user does. */
static bool is_one_workload(const Survey *survey, const char *unit)
{
    return unit && g_strcmp0(unit, survey->own_unit) != 0 && !g_str_has_prefix(unit, "session-") &&
           !g_str_has_prefix(unit, "user@") && !g_str_equal(unit, "init.scope");
}

/* NULL for a process that has gone, and for our own. */
static Account *open_account(Survey *survey, pid_t pid)
{
    ProcStat root;
    if (!proc_read_stat(pid, &root) || pid == getpid() || g_str_equal(root.name, "plbd"))
        return NULL;
    g_autofree char *unit = read_unit(pid);
    bool is_unit = is_one_workload(survey, unit);
    for (ProcStat parent;
         !is_unit && root.never_execed && proc_read_stat(root.parent, &parent) && g_str_equal(parent.name, root.name);)
        root = parent;
    g_autofree char *key = is_unit ? g_strdup(unit) : g_strdup_printf("%d", root.id.tid);
    Account *account = g_hash_table_lookup(survey->by_key, key);
    if (!account) {
        account = g_new(Account, 1);
        *account = (Account){{text_safe(is_unit ? unit : root.name), is_unit, root.id.tid},
                             .wakees = g_hash_table_new(NULL, NULL)};
        g_hash_table_insert(survey->by_key, g_steal_pointer(&key), account);
    }
    return account;
}

static void take_snapshot(Survey *survey, const Snapshot *snapshot)
{
    ARRAY_FOREACH (ThreadSample, thread, snapshot->threads) {
        gpointer pid = GINT_TO_POINTER(thread->pid);
        if (!g_hash_table_contains(survey->by_pid, pid))
            g_hash_table_insert(survey->by_pid, pid, open_account(survey, thread->pid));
        Account *account = g_hash_table_lookup(survey->by_pid, pid);
        if (!account)
            continue;
        g_hash_table_insert(survey->by_tid, GINT_TO_POINTER(thread->id.tid), account);
        account->run_seconds += (double)thread->run_ns / 1e9;
        account->migrations += (double)thread_all_migrations(thread);
        account->outside_wakeups += thread->outside_wakes;
    }
    ARRAY_FOREACH (RequestSample, request, snapshot->requests) {
        Account *replier = g_hash_table_lookup(survey->by_tid, GINT_TO_POINTER(request->tid));
        if (replier)
            replier->requests += request->count;
    }
    ARRAY_FOREACH (Wake, wake, snapshot->wakes) {
        Account *waker = g_hash_table_lookup(survey->by_tid, GINT_TO_POINTER(wake->waker));
        Account *wakee = g_hash_table_lookup(survey->by_tid, GINT_TO_POINTER(wake->wakee));
        if (!waker || !wakee)
            continue;
        gsize count = GPOINTER_TO_SIZE(g_hash_table_lookup(waker->wakees, wakee)) + wake->count;
        g_hash_table_insert(waker->wakees, wakee, GSIZE_TO_POINTER(count));
        waker->wakeups += wake->count;
        wakee->wakeups += wake->count;
    }
}

static void ignore_birth(const Birth *birth, void *context)
{
}

/* Returns whether wake-ups were seen. */
static bool watch(Survey *survey, const Topology *topology, uint64_t usec, double *seconds)
{
    const SourceHooks hooks = {ignore_birth};
    g_autoptr(Probe) probe = probe_open(&(Scope){0}, &(ProbeOptions){.hooks = hooks}, NULL);
    ProcSource *source = probe ? NULL : proc_source_new(&(Scope){0}, &hooks);
    g_autoptr(Snapshot) snapshot = snapshot_new(proc_cpu_limit());
    if (probe)
        probe_set_places(probe, topology->places);
    uint64_t began_usec = snapshot->time_usec = clock_now_usec();
    do {
        g_usleep(SAMPLE_USEC);
        snapshot_begin(snapshot, clock_now_usec());
        if (probe) {
            probe_drain(probe);
            probe_sample(probe, snapshot);
        } else {
            proc_source_sample(source, snapshot);
        }
        take_snapshot(survey, snapshot);
    } while (snapshot->time_usec < began_usec + usec);
    *seconds = usec_to_seconds(snapshot->time_usec - began_usec);
    g_clear_pointer(&source, proc_source_free);
    return probe != NULL;
}

static Account *find_head(Account *account)
{
    while (account->peer)
        account = account->peer;
    return account;
}

static void join_partners(Account *waker, double seconds)
{
    GHashTableIter links;
    g_hash_table_iter_init(&links, waker->wakees);
    for (gpointer key, count; g_hash_table_iter_next(&links, &key, &count);) {
        Account *wakee = key;
        double least = MAX(LEAST_WAKEUPS * seconds / 2, LEAST_LINK_SHARE * MIN(waker->wakeups, wakee->wakeups));
        if ((double)GPOINTER_TO_SIZE(count) >= least && find_head(waker) != find_head(wakee))
            find_head(waker)->peer = find_head(wakee);
    }
}

static void clear_party(gpointer party)
{
    g_free(((Party *)party)->name);
}

static void clear_workload(gpointer workload)
{
    g_array_unref(((Workload *)workload)->parties);
}

static gint compare_parties(gconstpointer left, gconstpointer right)
{
    return ((const Party *)left)->pid - ((const Party *)right)->pid;
}

static Workload sum_workload(const GList *accounts, const Account *head, double seconds)
{
    Workload workload = {array_new(Party)};
    g_array_set_clear_func(workload.parties, clear_party);
    for (; accounts; accounts = accounts->next) {
        Account *account = accounts->data;
        Party party = account->party;
        ProcStat stat;
        if (find_head(account) != head || (!party.is_unit && !proc_read_stat(party.pid, &stat)))
            continue;
        party.name = g_strdup(party.name);
        party.answers = account->requests >= LEAST_REQUESTS * seconds;
        g_array_append_val(workload.parties, party);
        workload.requests = MAX(workload.requests, party.answers * account->requests / seconds);
        workload.outside_wakeups += account->outside_wakeups / seconds;
        workload.cpus += account->run_seconds / seconds;
        workload.wakeups += account->wakeups / 2 / seconds;
        workload.migrations += account->migrations / seconds;
    }
    g_array_sort(workload.parties, compare_parties);
    return workload;
}

static gint compare_workloads(gconstpointer left, gconstpointer right)
{
    const Workload *first = left;
    const Workload *second = right;
    double difference = fmax(second->wakeups, second->migrations) - fmax(first->wakeups, first->migrations);
    return (difference > 0) - (difference < 0);
}

GArray *survey_workloads(const Topology *topology, uint64_t usec)
{
    g_autofree char *own_unit = read_unit(getpid());
    g_autoptr(GHashTable) by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_account);
    g_autoptr(GHashTable) by_pid = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) by_tid = g_hash_table_new(NULL, NULL);
    double seconds = 0;
    bool sees_wakeups = watch(&(Survey){own_unit, by_key, by_pid, by_tid}, topology, usec, &seconds);
    g_autoptr(GList) accounts = g_hash_table_get_values(by_key);
    for (const GList *item = accounts; item; item = item->next)
        join_partners(item->data, seconds);

    GArray *workloads = array_new(Workload);
    g_array_set_clear_func(workloads, clear_workload);
    for (const GList *item = accounts; item; item = item->next) {
        if (find_head(item->data) != item->data)
            continue;
        Workload workload = sum_workload(accounts, item->data, seconds);
        workload.wakeups = sees_wakeups ? workload.wakeups : NAN;
        if (workload.cpus >= LEAST_CPUS &&
            (workload.wakeups >= LEAST_WAKEUPS || workload.requests > 0 || workload.migrations >= LEAST_MIGRATIONS))
            g_array_append_val(workloads, workload);
        else
            clear_workload(&workload);
    }
    g_array_sort(workloads, compare_workloads);
    return workloads;
}

bool workload_has_open_traffic(const Workload *workload)
{
    return workload->requests > 0 &&
           requests_are_open(&(Requests){.timed = workload->requests, .outside_wakes = workload->outside_wakeups}, 1);
}

bool workload_takes_turns(const Workload *workload)
{
    return workload->wakeups >= TURN_TAKING_WAKEUPS && fabs(workload->cpus - 1) <= TURN_TAKING_SLACK_CPUS &&
           !workload_has_open_traffic(workload);
}

bool workload_has_as_client(const Workload *workload, const Party *party)
{
    return workload->requests > 0 && !party->answers;
}

void party_append_option(const Party *party, GString *command)
{
    g_autofree char *quoted = text_quote(party->name);
    if (party->is_unit)
        g_string_append_printf(command, " --unit %s", quoted);
    else
        g_string_append_printf(command, " --pid %d", party->pid);
}
