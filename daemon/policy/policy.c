/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One tick of the policy: the order of its steps. */
#include "daemon/policy/policy.h"

#include "daemon/policy/actions.h"
#include "daemon/policy/contention.h"
#include "daemon/policy/cost.h"
#include "daemon/policy/guard.h"
#include "daemon/policy/ipc_rule.h"
#include "daemon/policy/judge.h"
#include "daemon/policy/partners.h"
#include "daemon/policy/plans.h"
#include "daemon/policy/search.h"
#include "daemon/policy/shares.h"

/* A tick this late means that we were stopped, starved or suspended, and that every measurement is stale. */
#define OVERDUE_USEC USEC_PER_SEC
/* ctl/replay.c reckons its memory by this. */
#define POOL_KEEP_USEC (10 * USEC_PER_SEC)

struct Policy {
    Tick tick;
    ThreadTable *table;
    GPtrArray *threads; /* ThreadState, in the snapshot's order */
    Partners partners;
    GHashTable *pools_by_mask;
    GPtrArray *pools;
    GPtrArray *services; /* Service: those of all pools, in this tick */
    Judge *judge;
    Decision decision;
    GArray *holds;   /* Action: appended to the releases at the end */
    GArray *watched; /* Watch: those of the last decision, under which the snapshot was taken */
    double move_budget;
};

static void forget_thread(void *record, void *policy)
{
    actions_release(record, REASON_GONE, ((Policy *)policy)->decision.actions);
}

Policy *policy_new(const Topology *topology, Bands *bands)
{
    Policy *policy = g_new(Policy, 1);
    *policy = (Policy){
        .tick.topology = topology,
        .table = thread_table_new(sizeof(ThreadState), forget_thread, policy),
        .threads = g_ptr_array_new(),
        .pools_by_mask = g_hash_table_new(NULL, NULL),
        .pools = g_ptr_array_new_with_free_func((GDestroyNotify)pool_free),
        .services = g_ptr_array_new(),
        .judge = judge_new(bands),
        .decision.actions = array_new(Action),
        .decision.outcomes = array_new(Outcome),
        .decision.watches = g_array_set_size(array_new(Watch), topology->places->len),
        .decision.results = array_new(TrialResult),
        .decision.pairs = array_new(Pair),
        .decision.services = array_new(ServiceState),
        .holds = array_new(Action),
        .watched = array_new(Watch),
    };
    partners_init(&policy->partners);
    return policy;
}

void policy_free(Policy *policy)
{
    thread_table_free(policy->table);
    g_ptr_array_unref(policy->threads);
    partners_clear(&policy->partners);
    g_hash_table_unref(policy->pools_by_mask);
    g_ptr_array_unref(policy->pools);
    g_ptr_array_unref(policy->services);
    judge_free(policy->judge);
    g_array_unref(policy->decision.actions);
    g_array_unref(policy->decision.outcomes);
    g_array_unref(policy->decision.watches);
    g_array_unref(policy->decision.results);
    g_array_unref(policy->decision.pairs);
    g_array_unref(policy->decision.services);
    g_array_unref(policy->holds);
    g_array_unref(policy->watched);
    g_free(policy);
}

static void begin_tick(Policy *policy, const Snapshot *snapshot, const Settings *settings, double credit)
{
    Tick *tick = &policy->tick;
    Decision *decision = &policy->decision;
    double seconds = usec_to_seconds(MAX(snapshot->span_usec, 1));
    double rate = (double)settings->max_moves;
    policy->move_budget = MIN(policy->move_budget + rate * seconds, rate * usec_to_seconds(STEADY_USEC));
    *tick = (Tick){tick->topology,      snapshot, settings, tick->number + 1, snapshot->time_usec, seconds,
                   policy->move_budget, credit};
    decision->dormant = decision->futile = true;
    decision->has_news = false;
    decision->won_seconds = 0;
    g_array_set_size(decision->actions, 0);
    g_array_set_size(decision->results, 0);
    g_array_set_size(decision->pairs, 0);
    g_array_set_size(decision->services, 0);
    g_array_set_size(policy->holds, 0);
    g_ptr_array_set_size(policy->services, 0);
    g_array_append_vals(g_array_set_size(policy->watched, 0), decision->watches->data, decision->watches->len);
    ARRAY_FOREACH (Watch, watch, decision->watches)
        *watch = (Watch){.peer = -1};

    for (guint i = policy->pools->len; i-- > 0;) {
        Pool *pool = policy->pools->pdata[i];
        if (pool->members->len == 0 && tick->now_usec > pool->used_usec + POOL_KEEP_USEC) {
            g_hash_table_remove(policy->pools_by_mask, pool->allowed);
            g_ptr_array_remove_index(policy->pools, i);
        } else {
            g_ptr_array_set_size(pool->members, 0);
            pool_drop_unused_spans(pool);
        }
    }
}

static Pool *find_pool(Policy *policy, const ThreadSample *sample)
{
    /* All of a thread's CPUs can have gone offline since its mask was read. */
    if (!sample->allowed || !cpuset_overlaps(sample->allowed, &policy->tick.topology->online) ||
        (sample->traits & (TRAIT_OWN_MASK | TRAIT_REALTIME)))
        return NULL;
    Pool *pool = g_hash_table_lookup(policy->pools_by_mask, sample->allowed);
    if (!pool) {
        pool = pool_new(policy->tick.topology, sample->allowed);
        g_hash_table_insert(policy->pools_by_mask, (gpointer)sample->allowed, pool);
        g_ptr_array_add(policy->pools, pool);
    }
    return pool;
}

static void update_threads(Policy *policy, const Risk *risks)
{
    const GArray *samples = policy->tick.snapshot->threads;
    g_ptr_array_set_size(policy->threads, (gint)samples->len);
    for (guint i = 0; i < samples->len; i++) {
        const ThreadSample *sample = &g_array_index(samples, ThreadSample, i);
        ThreadState *thread = policy->threads->pdata[i] = thread_table_touch(policy->table, sample->id);
        thread_update(&policy->tick, thread, i, risks[i]);
        Pool *pool = find_pool(policy, sample);
        if (pool != thread->pool) {
            actions_release(thread, thread->obstacle ?: REASON_NO_ROOM, policy->decision.actions);
            thread->group = NULL;
            thread->pool = pool;
        }
        if (pool)
            g_ptr_array_add(pool->members, thread);
    }
    thread_table_sweep(policy->table);
}

static bool is_overdue(const Policy *policy)
{
    if (policy->tick.snapshot->span_usec <= OVERDUE_USEC + policy->tick.settings->interval_usec)
        return false;
    /* With nothing held, the daemon sleeps that long on purpose. */
    for (guint i = 0; i < policy->threads->len; i++)
        if (((ThreadState *)policy->threads->pdata[i])->lease.home)
            return true;
    return false;
}

static void survey_pool(Policy *policy, Pool *pool)
{
    Tick *tick = &policy->tick;
    pool->used_usec = pool->members->len > 0 ? tick->now_usec : pool->used_usec;
    groups_gather(tick, pool->groups, pool->members);
    if (tick->settings->policy == POLICY_IPC)
        return;
    shares_divide(tick, pool);
    contention_measure(tick, pool);
    services_gather(tick, pool, policy->services);
    guard_check(tick, pool, policy->watched);
}

static void propose_plans(Policy *policy)
{
    services_add_requests(&policy->tick, policy->table);
    POINTERS_FOREACH (Pool, pool, policy->pools)
        plans_propose(&policy->tick, pool);
}

static void place_pool(Policy *policy, Pool *pool, bool is_overdue)
{
    Tick *tick = &policy->tick;
    for (guint i = 0; is_overdue && i < pool->groups->len; i++)
        group_release(group_at(pool->groups, i), REASON_OVERDUE);
    if (is_overdue || pool->members->len == 0)
        return;
    if (tick->settings->policy == POLICY_IPC) {
        ipc_rule_apply(tick, pool);
        return;
    }
    plans_review(tick, pool);
    /* Those that are only observed come last, and so change nothing for the others. */
    for (int observed = 0; observed <= 1; observed++) {
        cost_fill(tick, pool, observed);
        plans_place(tick, pool, observed);
        search_improve(tick, pool, observed);
    }
    guard_watch(tick, pool, policy->decision.watches);
}

static void conclude(Policy *policy)
{
    Decision *decision = &policy->decision;
    g_array_set_size(decision->outcomes, policy->threads->len);
    for (guint i = 0; i < policy->threads->len; i++) {
        ThreadState *thread = policy->threads->pdata[i];
        const ThreadState *leader = partners_leader(thread);
        Reason reason = actions_follow_group(&policy->tick, thread, decision->actions, policy->holds);
        g_array_index(decision->outcomes, Outcome, i) =
            (Outcome){reason, leader->record.id.tid, thread->group ? judge_latest(thread->group->service) : NULL};
        thread->has_home = thread->group && thread->group->home;
        bool has_prospects = thread->group || reason == REASON_TOO_YOUNG || reason == REASON_FORKER;
        bool is_busy = MAX(leader->talk.cluster_want, thread->demand) >= thread->profile->min_busy / 2;
        if (thread->lease.home || (has_prospects && is_busy)) {
            decision->dormant = false;
            decision->futile &= !thread->lease.home && reason != REASON_LOW_RISK && reason != REASON_FORKER;
            decision->has_news |= reason == REASON_TOO_YOUNG || reason == REASON_PARTNERS ||
                                  reason == REASON_NEW_LOAD ||
                                  (reason == REASON_RATE_LIMITED && policy->tick.move_budget <= 0) ||
                                  thread->sample->deferred || policy->tick.settings->policy == POLICY_IPC;
        }
    }
    policy->move_budget -= policy->holds->len;
    g_array_append_vals(decision->actions, policy->holds->data, policy->holds->len);
}

const Decision *policy_decide(Policy *policy, const Snapshot *snapshot, const Risk *risks, const Settings *settings,
                              double credit)
{
    begin_tick(policy, snapshot, settings, credit);
    update_threads(policy, risks);
    partners_update(&policy->partners, &policy->tick, policy->table, policy->threads);
    bool overdue = is_overdue(policy);
    for (guint i = 0; i < policy->pools->len; i++)
        survey_pool(policy, policy->pools->pdata[i]);
    if (settings->policy != POLICY_IPC)
        propose_plans(policy);
    judge_assign(policy->judge, &policy->tick, policy->pools, policy->services, &policy->decision);
    for (guint i = 0; i < policy->pools->len; i++)
        place_pool(policy, policy->pools->pdata[i], overdue);
    judge_confirm(policy->judge, &policy->tick, policy->services, &policy->decision);
    conclude(policy);
    return &policy->decision;
}
