/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "base/clock.h"
#include "base/log.h"
#include "ctl/command.h"
#include "ctl/dry_run.h"

/* A mask such as 0-8191 takes a few bytes of a trace, but the policy builds a core and a domain for each of its CPUs,
 * and keeps them for a while after their last use. The first two figures must cover that. */
#define MASK_BYTES_PER_CPU 3072
#define MASK_KEEP_USEC (10 * USEC_PER_SEC)
#define MEBIBYTE (UINT64_C(1) << 20)
#define MAX_KEPT_BYTES (512 * MEBIBYTE)
/* Time is counted in visits: the policy visits each CPU of each mask in each tick. A recording lists every CPU in
 * every tick, so it is long enough to pay for them. */
#define VISITS_TO_BUILD 8
#define FREE_VISITS 2000000
#define VISITS_PER_BYTE 4

typedef struct {
    uint64_t cpus;
    uint64_t bytes;
    uint64_t used_usec;
    uint64_t used_tick;
} MaskCost;

/* What the policy spends on the trace's masks, reckoned before it does. */
typedef struct {
    GHashTable *masks; /* CpuSet -> MaskCost */
    CpuSet online;
    guint cpu_limit;
    uint64_t tick;
    uint64_t last_tick_usec;
    uint64_t kept_bytes;
    uint64_t visits;
} Budget;

typedef struct {
    DryRun *dry_run;
    Budget budget;
    bool verbose;
    json_object *log; /* takes the actions in place of standard output; or NULL */
    uint64_t ticks;
    uint64_t rows;
    uint64_t elapsed_usec;
    uint64_t migrations;
    uint64_t actions[REASON_COUNT];
} Replay;

static void replay_clear(Replay *replay)
{
    g_clear_pointer(&replay->dry_run, dry_run_free);
    json_object_put(replay->log);
    g_hash_table_unref(replay->budget.masks);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Replay, replay_clear)

static void budget_forget_unused(Budget *budget, const TraceTick *tick)
{
    GHashTableIter masks;
    g_hash_table_iter_init(&masks, budget->masks);
    for (gpointer value; g_hash_table_iter_next(&masks, NULL, &value);) {
        const MaskCost *cost = value;
        if (tick->places || cost->used_usec + MASK_KEEP_USEC < budget->last_tick_usec) {
            budget->kept_bytes -= cost->bytes;
            g_hash_table_iter_remove(&masks);
        }
    }
    budget->last_tick_usec = tick->snapshot->time_usec;
}

static void budget_set_machine(Budget *budget, const GArray *places)
{
    budget->online = (CpuSet){0};
    budget->cpu_limit = places->len;
    for (guint cpu = 0; cpu < places->len; cpu++)
        if (g_array_index(places, CpuPlace, cpu).online)
            cpuset_add(&budget->online, (int)cpu);
}

static void budget_add_mask(Budget *budget, const CpuSet *mask, uint64_t now_usec)
{
    MaskCost *cost = g_hash_table_lookup(budget->masks, mask);
    if (!cost) {
        CpuSet cpus = *mask;
        cpuset_intersect(&cpus, &budget->online);
        cost = g_new0(MaskCost, 1);
        cost->cpus = (uint64_t)cpuset_count(&cpus);
        cost->bytes = cost->cpus * MASK_BYTES_PER_CPU + budget->cpu_limit * sizeof(void *);
        g_hash_table_insert(budget->masks, (gpointer)mask, cost);
        budget->kept_bytes += cost->bytes;
        budget->visits += cost->cpus * VISITS_TO_BUILD;
    }
    budget->visits += cost->used_tick == budget->tick ? 0 : cost->cpus;
    cost->used_tick = budget->tick;
    cost->used_usec = now_usec;
}

static bool budget_admit(Budget *budget, const TraceTick *tick, GError **error)
{
    budget->tick++;
    budget_forget_unused(budget, tick);
    if (tick->places)
        budget_set_machine(budget, tick->places);
    ARRAY_FOREACH (ThreadSample, thread, tick->snapshot->threads)
        if (thread->allowed && !(thread->traits & (TRAIT_OWN_MASK | TRAIT_REALTIME)))
            budget_add_mask(budget, thread->allowed, tick->snapshot->time_usec);
    if (budget->kept_bytes > MAX_KEPT_BYTES)
        return fail(error, "%u different masks on %d CPUs need more than the limit of %u MiB: record a narrower scope",
                    g_hash_table_size(budget->masks), cpuset_count(&budget->online),
                    (unsigned)(MAX_KEPT_BYTES / MEBIBYTE));
    return budget->visits <= FREE_VISITS + tick->bytes_read * VISITS_PER_BYTE ||
           fail(error,
                "its masks on %d CPUs take far more work than a recording of its size does: keep the column cpus "
                "whole, or record a narrower scope",
                cpuset_count(&budget->online));
}

static void show_action(const Replay *replay, const Action *action)
{
    g_autofree char *home = action->home ? cpuset_format(action->home) : NULL;
    double seconds = usec_to_seconds(replay->elapsed_usec);
    if (!replay->log) {
        printf("%9.3f s  thread %d: %s%s (%s)\n", seconds, action->thread.tid, home ? "hold on " : "release",
               home ?: "", reason_names[action->reason]);
        return;
    }
    json_object *entry = json_append_object(replay->log);
    json_set_number(entry, "seconds", seconds);
    json_set_int(entry, "tid", action->thread.tid);
    json_set_text(entry, "home", home);
    json_set_text(entry, "reason", reason_names[action->reason]);
}

static void replay_tick(Replay *replay, const TraceTick *tick)
{
    const GArray *threads = tick->snapshot->threads;
    replay->ticks += threads->len > 0;
    replay->rows += threads->len;
    replay->elapsed_usec += tick->snapshot->span_usec;
    ARRAY_FOREACH (ThreadSample, thread, threads)
        replay->migrations += thread_all_migrations(thread);
    const Decision *decision = dry_run_tick(replay->dry_run, tick);
    ARRAY_FOREACH (Action, action, decision->actions) {
        replay->actions[action->reason]++;
        if (replay->verbose)
            show_action(replay, action);
    }
}

static bool replay_file(Replay *replay, const char *path, GError **error)
{
    g_autoptr(TraceReader) reader = trace_reader_open(path, error);
    for (TraceTick tick; reader && trace_reader_next(reader, &tick, error);) {
        if (!tick.snapshot)
            return replay->dry_run->topology ||
                   fail(error, "%s has no rows: record for longer, or a busier command", path);
        if (!budget_admit(&replay->budget, &tick, error)) {
            g_clear_pointer(&tick.places, g_array_unref);
            g_prefix_error(error, "cannot replay %s: ", path);
            return false;
        }
        replay_tick(replay, &tick);
    }
    return false;
}

static void warn_of_unmatchable_rules(const Settings *settings)
{
    ARRAY_FOREACH (Rule, rule, settings->rules)
        for (int match = 0; match < MATCH_COUNT; match++)
            if (match != MATCH_THREAD && rule->globs[match])
                log_warning("rule %s matches on %s, which a trace does not record", rule->name, match_names[match]);
}

static json_object *describe(const Replay *replay)
{
    json_object *summary = json_object_new_object();
    json_set_bool(summary, "open_loop", true);
    json_set_text(summary, "policy", policy_names[replay->dry_run->settings->policy]);
    json_set_int(summary, "ticks", (int64_t)replay->ticks);
    json_set_int(summary, "rows", (int64_t)replay->rows);
    json_set_number(summary, "seconds", usec_to_seconds(replay->elapsed_usec));
    json_set_int(summary, "recorded_migrations", (int64_t)replay->migrations);
    json_object_object_add(summary, "topology", topology_to_json(replay->dry_run->topology));
    json_object *leases = json_set_object(summary, "leases");
    json_set_int(leases, "taken", (int64_t)replay->dry_run->taken);
    json_set_int(leases, "moved", (int64_t)replay->dry_run->moved);
    json_set_int(leases, "released", (int64_t)replay->dry_run->released);
    json_object *actions = json_set_object(summary, "actions");
    for (int reason = 0; reason < REASON_COUNT; reason++)
        if (replay->actions[reason] > 0)
            json_set_int(actions, reason_names[reason], (int64_t)replay->actions[reason]);
    if (replay->log)
        json_object_object_add(summary, "log", json_object_get(replay->log));
    return summary;
}

static void print_summary(const Replay *replay, const json_object *summary)
{
    const json_object *leases = json_get(summary, "leases");
    printf("%-13sopen-loop: every action is taken to succeed, and the recorded threads do not react\n", "Replay:");
    printf("%-13s%s ticks in %.1f s, %s migrations, %zu domains\n", "Trace:", json_get_text(summary, "ticks"),
           json_get_number(summary, "seconds"), json_get_text(summary, "recorded_migrations"),
           json_length(json_get(json_get(summary, "topology"), "domains")));
    printf("%-13s%s taken, %s moved, %s released, by policy %s\n", "Leases:", json_get_text(leases, "taken"),
           json_get_text(leases, "moved"), json_get_text(leases, "released"), json_get_text(summary, "policy"));
    for (int reason = 0; reason < REASON_COUNT; reason++)
        if (replay->actions[reason] > 0)
            printf("%11" G_GUINT64_FORMAT "  %-13s %s\n", replay->actions[reason], reason_names[reason],
                   reason_meanings[reason]);
}

bool command_replay(Call *call, GError **error)
{
    g_auto(SettingsOrigin) origin = {0};
    gboolean verbose = FALSE;
    const GOptionEntry entries[] = {
        {"verbose", 'v', 0, G_OPTION_ARG_NONE, &verbose, "Show every hold and release", NULL},
        {0},
    };
    options_add_settings(call->context, &origin);
    if (!call_parse(call, entries, 1, error))
        return false;
    if (call->argc == 0)
        return fail_usage(error, "give the trace to replay: plbctl record makes one");
    g_autoptr(Settings) settings = settings_load(&origin, error);
    g_autoptr(Model) model = settings ? model_load(settings->model_path, error) : NULL;
    if (!model)
        return false;
    /* Recorded threads do not react, so a trial could find nothing. */
    settings->trials = false;
    g_auto(Replay) replay = {
        .dry_run = dry_run_new(settings, model),
        .budget = {.masks = g_hash_table_new_full(NULL, NULL, NULL, g_free)},
        .verbose = verbose,
        .log = verbose && call->json ? json_object_new_array() : NULL,
    };
    if (!replay_file(&replay, call->argv[0], error))
        return false;
    warn_of_unmatchable_rules(settings);
    g_autoptr(json_object) summary = describe(&replay);
    if (call->json)
        puts(json_pretty(summary));
    else
        print_summary(&replay, summary);
    return true;
}
