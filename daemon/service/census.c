/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/census.h"

#include <string.h>

#include "base/cgroup.h"
#include "base/clock.h"
#include "base/proc.h"
#include "daemon/lease/hold.h"
#include "daemon/service/programs.h"
#include "daemon/settings/rules.h"

/* For what no stamp shows, such as a cgroup that is renamed. /proc has fewer stamps than BPF. */
#define TRACED_REFRESH_USEC (30 * USEC_PER_SEC)
#define UNTRACED_REFRESH_USEC (2 * USEC_PER_SEC)
#define CGROUP_REFRESH_USEC USEC_PER_SEC
#define THROTTLE_MEMORY_USEC (10 * USEC_PER_SEC)
/* Keeps one tick short when thousands of threads turn busy at once. */
#define MAX_EXAMINATIONS_PER_TICK 256

/* Shared by the threads that are in the same cgroups, and counted by reference. */
typedef struct {
    GHashTable *owner;
    char *key;
    Cgroups paths;
    uint32_t hash;
    char *unit; /* or NULL */
    char **units;
    bool in_reach;
    const CpuSet *cpuset;
    uint64_t throttle_count;
    uint64_t throttled_until_usec;
    uint64_t read_usec;
} CgroupFacts;

typedef struct {
    ThreadRecord record;
    uint64_t examined_usec;
    uint32_t setting_stamp;
    uid_t uid;
    CgroupFacts *cgroup;

    int rule;
    /* What it was matched with. */
    uint64_t matched_usec;
    uint64_t matched_revision;
    char name[THREAD_NAME_SIZE];

    /* What `allowed` and `has_own_mask` were worked out from. */
    uint32_t mask_stamp;
    const CpuSet *cpuset;
    bool narrowed;

    const CpuSet *allowed;
    const CpuSet *baseline; /* the one that gives `allowed` */
    bool has_own_mask;
    const CpuSet *held_cpuset; /* the cpuset when the thread was last seen free */
} ThreadFacts;

struct Census {
    CpuSet baselines[2]; /* the scope's root's, then PID 1's */
    CpuSetPool *masks;
    ThreadTable *threads;
    Programs *programs;
    GHashTable *cgroups;   /* key -> CgroupFacts */
    GArray *matched_rules; /* bool, by rule */
    bool needs_user_names;
    bool has_backlog;
    uint64_t valid_from_usec;
    uint64_t now_usec;
};

static void clear_cgroup(gpointer pointer)
{
    CgroupFacts *cgroup = pointer;
    g_hash_table_remove(cgroup->owner, cgroup->key);
    g_free(cgroup->key);
    g_free(cgroup->unit);
    g_strfreev(cgroup->units);
    cgroups_clear(&cgroup->paths);
}

static void drop_thread(void *record, void *context)
{
    ThreadFacts *thread = record;
    if (thread->cgroup)
        g_rc_box_release_full(g_steal_pointer(&thread->cgroup), clear_cgroup);
}

/* A process that has its whole cpuset asks for nothing, so its descendants follow their cpusets as those grow. */
static void read_baseline(pid_t pid, CpuSet *baseline)
{
    g_auto(Cgroups) cgroups = {0};
    CpuSet cpuset;
    bool readable = proc_read_affinity(pid, baseline) && cgroups_read(pid, &cgroups);
    if (readable)
        cgroups_effective_cpus(&cgroups, &cpuset);
    if (!readable || cpuset_equal(baseline, &cpuset))
        cpuset_fill(baseline);
}

Census *census_new(const Scope *scope, const char *runtime_directory)
{
    Census *census = g_new0(Census, 1);
    census->masks = cpuset_pool_new();
    census->threads = thread_table_new(sizeof(ThreadFacts), drop_thread, NULL);
    census->programs = programs_new(runtime_directory);
    census->cgroups = g_hash_table_new(g_str_hash, g_str_equal);
    census->matched_rules = array_new(bool);
    read_baseline(scope->kind == SCOPE_PID ? scope->pid : 1, &census->baselines[0]);
    read_baseline(1, &census->baselines[1]);
    return census;
}

void census_free(Census *census)
{
    thread_table_free(census->threads);
    programs_free(census->programs);
    g_hash_table_unref(census->cgroups);
    g_array_unref(census->matched_rules);
    cpuset_pool_free(census->masks);
    g_free(census);
}

void census_invalidate(Census *census)
{
    census->valid_from_usec = census->now_usec + 1;
}

void census_forget_rules(Census *census)
{
    g_array_set_size(census->matched_rules, 0);
    census_invalidate(census);
}

static bool is_fresh(const Census *census, uint64_t read_usec, uint64_t lifetime_usec)
{
    return read_usec > 0 && read_usec >= census->valid_from_usec && census->now_usec < read_usec + lifetime_usec;
}

static void refresh_cgroup(const Census *census, CgroupFacts *cgroup, uint64_t lifetime_usec)
{
    if (is_fresh(census, cgroup->read_usec, lifetime_usec))
        return;
    CpuSet cpuset;
    cgroups_effective_cpus(&cgroup->paths, &cpuset);
    cgroup->cpuset = cpuset_pool_intern(census->masks, &cpuset);
    uint64_t count = cgroups_throttle_count(&cgroup->paths);
    /* A first reading cannot say when the throttling was, so it counts only until the next can. */
    if (count != cgroup->throttle_count)
        cgroup->throttled_until_usec =
            census->now_usec + (cgroup->read_usec > 0 ? THROTTLE_MEMORY_USEC : 2 * CGROUP_REFRESH_USEC);
    cgroup->throttle_count = count;
    cgroup->read_usec = census->now_usec;
}

static CgroupFacts *acquire_cgroup(Census *census, pid_t tid)
{
    g_auto(Cgroups) paths = {0};
    if (!cgroups_read(tid, &paths))
        return NULL;
    g_autofree char *key = g_strjoin("\n", paths.unified, paths.cpuset ?: "", paths.cpu ?: "", NULL);
    CgroupFacts *cgroup = g_hash_table_lookup(census->cgroups, key);
    if (cgroup)
        return g_rc_box_acquire(cgroup);
    cgroup = g_rc_box_new(CgroupFacts);
    *cgroup = (CgroupFacts){.owner = census->cgroups, .key = g_steal_pointer(&key), .paths = paths};
    cgroup->hash = g_str_hash(cgroup->key);
    cgroup->unit = cgroup_unit(paths.unified);
    cgroup->units = cgroup_list_units(paths.unified);
    cgroup->in_reach = cgroups_are_in_reach(&paths);
    paths = (Cgroups){0};
    g_hash_table_insert(census->cgroups, cgroup->key, cgroup);
    return cgroup;
}

static void examine(Census *census, ThreadFacts *thread, const ThreadSample *sample)
{
    ProcStatus status = {0};
    CgroupFacts *cgroup = proc_read_status(sample->id.tid, &status) ? acquire_cgroup(census, sample->id.tid) : NULL;
    drop_thread(thread, NULL);
    thread->cgroup = cgroup;
    thread->uid = status.uid;
    thread->examined_usec = census->now_usec;
    thread->setting_stamp = sample->setting_stamp;
    thread->matched_revision = 0;
    thread->cpuset = NULL;
}

/* False while something that a rule could match on is unknown: no thread is held on a guess. */
static bool match_rule(Census *census, ThreadFacts *thread, const ThreadSample *sample, const Program *program,
                       uint64_t revision, const Settings *settings)
{
    const char *user = NULL;
    if (census->needs_user_names && !programs_find_user_name(census->programs, thread->uid, &user))
        return false;
    if (thread->matched_revision == revision && thread->matched_usec >= census->valid_from_usec &&
        g_str_equal(thread->name, sample->name))
        return true;
    RuleSubject subject = {
        .thread = sample->name,
        .process = program->name,
        .programs = (const char *const *)program->aliases,
        .cgroup = thread->cgroup->paths.unified,
        .units = (const char *const *)thread->cgroup->units,
        .user = user,
        .uid = thread->uid,
    };
    thread->rule = rules_match(settings, &subject);
    thread->matched_revision = revision;
    thread->matched_usec = census->now_usec;
    memcpy(thread->name, sample->name, sizeof thread->name);
    return true;
}

/* Sets `allowed` to the baseline that explains the thread's mask. False if none does. */
static bool explain_mask(Census *census, ThreadFacts *thread, const CpuSet *mask)
{
    for (size_t i = 0; i < G_N_ELEMENTS(census->baselines); i++) {
        CpuSet expected;
        hold_effective_mask(&census->baselines[i], thread->cgroup->cpuset, &expected);
        thread->allowed = cpuset_pool_intern(census->masks, &expected);
        thread->baseline = &census->baselines[i];
        if (cpuset_equal(mask, &expected))
            return true;
    }
    return false;
}

static void check_mask(Census *census, ThreadFacts *thread, const ThreadSample *sample, LeaseTable *leases)
{
    CgroupFacts *cgroup = thread->cgroup;
    LeaseView lease;
    bool narrowed = lease_find(leases, sample->id, &lease) && lease.kind == LEASE_HARD;
    if (sample->mask_stamp != 0 && sample->mask_stamp == thread->mask_stamp && thread->cpuset == cgroup->cpuset &&
        thread->narrowed == narrowed)
        return;
    /* The lease was decided for other CPUs than the thread has now. */
    if (narrowed && thread->held_cpuset != cgroup->cpuset)
        lease_release(leases, sample->id);
    narrowed = narrowed && lease_verify(leases, sample->id);
    if (!narrowed)
        lease_check_saved_mask(leases, sample->id);

    CpuSet mask;
    if (!narrowed && proc_read_affinity(sample->id.tid, &mask)) {
        bool was_own = thread->has_own_mask;
        thread->has_own_mask = !explain_mask(census, thread, &mask);
        if (thread->has_own_mask && !was_own) {
            refresh_cgroup(census, cgroup, 1);
            thread->has_own_mask = !explain_mask(census, thread, &mask);
        }
        thread->held_cpuset = cgroup->cpuset;
    }
    thread->mask_stamp = sample->mask_stamp;
    thread->cpuset = cgroup->cpuset;
    thread->narrowed = narrowed;
}

const CpuSet *census_asked_mask(const Census *census, pid_t tid)
{
    const ThreadFacts *thread = thread_table_find(census->threads, tid);
    return thread ? thread->baseline : NULL;
}

/* The traits of the thread's program, with TRAIT_UNEXAMINED unless all is known that bears on holding it. */
static uint32_t identify(Census *census, ThreadFacts *thread, ThreadSample *sample, const Settings *settings)
{
    uint64_t revision = 0;
    const Program *program = programs_find(census->programs, sample, &revision);
    if (!program || thread->setting_stamp != sample->setting_stamp ||
        !match_rule(census, thread, sample, program, revision, settings))
        return TRAIT_UNEXAMINED;
    sample->rule = thread->rule;
    if (sample->rule >= 0)
        g_array_index(census->matched_rules, bool, sample->rule) = true;
    return program->traits | (thread->cgroup->in_reach ? 0 : TRAIT_UNEXAMINED);
}

static void annotate(Census *census, ThreadSample *sample, const Settings *settings, LeaseTable *leases)
{
    ThreadFacts *thread = thread_table_find(census->threads, sample->id.tid);
    sample->rule = -1;
    if (!thread->cgroup) {
        sample->traits |= TRAIT_UNEXAMINED;
    } else {
        refresh_cgroup(census, thread->cgroup, CGROUP_REFRESH_USEC);
        check_mask(census, thread, sample, leases);
        sample->traits |= identify(census, thread, sample, settings) | (thread->has_own_mask ? TRAIT_OWN_MASK : 0) |
                          (census->now_usec < thread->cgroup->throttled_until_usec ? TRAIT_THROTTLED : 0);
        sample->cgroup_hash = thread->cgroup->hash;
        sample->unit = thread->cgroup->unit;
        sample->allowed = thread->allowed;
    }
    LeaseView lease;
    if (lease_find(leases, sample->id, &lease)) {
        sample->home = lease.home;
        sample->narrowed = lease.kind != LEASE_PAPER;
    }
    /* Preferred CPUs that another has given it are as good as a mask of its own. */
    if ((sample->traits & TRAIT_PREFERENCE) && !sample->narrowed)
        sample->traits |= TRAIT_OWN_MASK;
}

static void gather_facts(Census *census, const Snapshot *snapshot, const Settings *settings)
{
    uint64_t min_age_usec = settings_least_min_age_usec(settings);
    uint64_t lifetime_usec = snapshot->traced ? TRACED_REFRESH_USEC : UNTRACED_REFRESH_USEC;
    int examinations = 0;
    census->has_backlog = false;
    ARRAY_FOREACH (ThreadSample, sample, snapshot->threads) {
        ThreadFacts *thread = thread_table_touch(census->threads, sample->id);
        /* Most processes are gone before they come of age, and cost no read at all. */
        if (thread_is_young(sample, min_age_usec, census->now_usec))
            continue;
        if (!is_fresh(census, thread->examined_usec, lifetime_usec) || thread->setting_stamp != sample->setting_stamp) {
            if (examinations++ < MAX_EXAMINATIONS_PER_TICK)
                examine(census, thread, sample);
            else
                census->has_backlog = true;
        }
        if (thread->cgroup)
            programs_ask(census->programs, snapshot, sample, thread->uid);
        if (thread->cgroup && census->needs_user_names)
            programs_ask_user_name(census->programs, snapshot, thread->uid);
    }
    thread_table_sweep(census->threads);
    programs_collect(census->programs);
}

void census_annotate(Census *census, Snapshot *snapshot, const Settings *settings, LeaseTable *leases)
{
    census->now_usec = snapshot->time_usec;
    census->needs_user_names = rules_need_user_names(settings);
    g_array_set_size(census->matched_rules, settings->rules->len);
    gather_facts(census, snapshot, settings);
    ARRAY_FOREACH (ThreadSample, sample, snapshot->threads)
        annotate(census, sample, settings, leases);
}

bool census_is_incomplete(const Census *census)
{
    return census->has_backlog || programs_are_pending(census->programs, census->now_usec);
}

bool census_rule_has_matched(const Census *census, guint rule)
{
    return rule < census->matched_rules->len && g_array_index(census->matched_rules, bool, rule);
}
