/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/thread_info.h"

#include <string.h>

#include "base/cgroup.h"
#include "base/clock.h"
#include "base/proc.h"
#include "base/stint.h"
#include "daemon/lease/hold.h"
#include "daemon/service/programs.h"
#include "daemon/settings/rules.h"

/* For what no stamp shows, such as a cgroup that is renamed. /proc has fewer stamps than BPF. */
#define TRACED_REFRESH_USEC (30 * USEC_PER_SEC)
#define UNTRACED_REFRESH_USEC (2 * USEC_PER_SEC)
#define CGROUP_REFRESH_USEC USEC_PER_SEC
#define POD_INDEX_REFRESH_USEC USEC_PER_SEC
#define THROTTLE_MEMORY_USEC (10 * USEC_PER_SEC)
/* Keeps one tick short when thousands of threads turn busy at once. */
#define MAX_EXAMINATIONS_PER_TICK 256

/* Shared by the threads that are in the same cgroups, and counted by reference. */
typedef struct {
    GHashTable *owner;
    char *key; /* the text of /proc/TID/cgroup */
    Cgroups paths;
    uint32_t hash;
    char *unit; /* or NULL */
    char **units;
    char *container_path; /* NULL if no hierarchy has a sign of one */
    bool has_all_names;   /* of its pod and container */
    PodIds pod_ids;
    PodNames pod;
    bool in_reach;
    const CpuSet *cpuset;
    Quota quota;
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
    bool is_nested; /* in a pid namespace, and so perhaps in a container, whatever its cgroups are called */
    bool is_claimed;

    int rule;
    /* What it was matched with. */
    uint64_t matched_usec;
    uint64_t matched_revision;
    char name[THREAD_NAME_SIZE];

    /* What `allowed` and `has_own_mask` were worked out from. */
    uint32_t mask_stamp;
    const CpuSet *cpuset;
    bool narrowed;
    bool mask_is_stale;

    const CpuSet *allowed;
    const CpuSet *baseline; /* the one that gives `allowed` */
    bool has_own_mask;
    const CpuSet *held_cpuset; /* the cpuset when the thread was last seen free */
} ThreadFacts;

struct ThreadInfo {
    CpuSet baselines[SCOPE_MAX_ROOTS + 1]; /* those of the scope's roots, then PID 1's */
    int baseline_count;
    Scope claim;
    uint64_t claimed_until_usec; /* 0 if there is no claim */
    CpuSetPool *masks;
    ThreadTable *threads;
    Programs *programs;
    GHashTable *cgroups;   /* key -> CgroupFacts */
    GArray *matched_rules; /* bool, by rule */
    GArray *mask_changes;  /* MaskChange */
    PodIndex *pods;        /* NULL until a thread is seen in one */
    uint64_t pods_read_usec;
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
    g_free(cgroup->container_path);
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

ThreadInfo *thread_info_new(const Scope *scope, const char *runtime_directory)
{
    ThreadInfo *info = g_new0(ThreadInfo, 1);
    info->masks = cpuset_pool_new();
    info->threads = thread_table_new(sizeof(ThreadFacts), drop_thread, NULL);
    info->programs = programs_new(runtime_directory);
    info->cgroups = g_hash_table_new(g_str_hash, g_str_equal);
    info->matched_rules = array_new(bool);
    info->mask_changes = array_new(MaskChange);
    info->baseline_count = scope->pid_count + 1;
    for (int i = 0; i < info->baseline_count; i++)
        read_baseline(i < scope->pid_count ? scope->pids[i] : 1, &info->baselines[i]);
    return info;
}

void thread_info_free(ThreadInfo *info)
{
    thread_table_free(info->threads);
    programs_free(info->programs);
    g_hash_table_unref(info->cgroups);
    g_array_unref(info->matched_rules);
    g_array_unref(info->mask_changes);
    g_clear_pointer(&info->pods, pod_index_free);
    cpuset_pool_free(info->masks);
    g_free(info);
}

void thread_info_invalidate(ThreadInfo *info)
{
    info->valid_from_usec = info->now_usec + 1;
}

bool thread_info_claim(ThreadInfo *info, const Scope *claim, uint64_t until_usec)
{
    bool is_new = info->claimed_until_usec == 0 || memcmp(&info->claim, claim, sizeof *claim) != 0;
    if (is_new)
        thread_info_invalidate(info);
    info->claim = *claim;
    info->claimed_until_usec = until_usec;
    return is_new;
}

void thread_info_forget_rules(ThreadInfo *info)
{
    g_array_set_size(info->matched_rules, 0);
    thread_info_invalidate(info);
}

static bool is_fresh(const ThreadInfo *info, uint64_t read_usec, uint64_t lifetime_usec)
{
    return read_usec > 0 && read_usec >= info->valid_from_usec && info->now_usec < read_usec + lifetime_usec;
}

static void name_pod(ThreadInfo *info, CgroupFacts *cgroup)
{
    cgroup->has_all_names = info->pods && pod_index_find(info->pods, &cgroup->pod_ids, &cgroup->pod);
    if (cgroup->has_all_names || is_fresh(info, info->pods_read_usec, POD_INDEX_REFRESH_USEC))
        return;
    g_clear_pointer(&info->pods, pod_index_free);
    info->pods = pod_index_read(POD_LINK_DIRECTORY);
    info->pods_read_usec = info->now_usec;
    cgroup->has_all_names = pod_index_find(info->pods, &cgroup->pod_ids, &cgroup->pod);
}

static const PodNames *pod_of(const CgroupFacts *cgroup)
{
    return *cgroup->pod.pod ? &cgroup->pod : NULL;
}

static void refresh_cgroup(ThreadInfo *info, CgroupFacts *cgroup, uint64_t lifetime_usec)
{
    if (is_fresh(info, cgroup->read_usec, lifetime_usec))
        return;
    if (cgroup->container_path && !cgroup->has_all_names)
        name_pod(info, cgroup);
    CpuSet cpuset;
    cgroups_effective_cpus(&cgroup->paths, &cpuset);
    cgroup->cpuset = cpuset_pool_intern(info->masks, &cpuset);
    uint64_t count = cgroups_read_throttling(&cgroup->paths, &cgroup->quota);
    /* A first reading cannot say when the throttling was, so it counts only until the next can. */
    if (count != cgroup->throttle_count)
        cgroup->throttled_until_usec =
            info->now_usec + (cgroup->read_usec > 0 ? THROTTLE_MEMORY_USEC : 2 * CGROUP_REFRESH_USEC);
    cgroup->throttle_count = count;
    cgroup->read_usec = info->now_usec;
}

static CgroupFacts *acquire_cgroup(ThreadInfo *info, pid_t tid)
{
    g_autofree char *text = cgroups_read_text(tid);
    if (!text)
        return NULL;
    CgroupFacts *cgroup = g_hash_table_lookup(info->cgroups, text);
    if (cgroup)
        return g_rc_box_acquire(cgroup);
    cgroup = g_rc_box_new(CgroupFacts);
    *cgroup = (CgroupFacts){.owner = info->cgroups, .key = g_steal_pointer(&text)};
    const Cgroups *paths = &cgroup->paths;
    cgroups_parse(cgroup->key, &cgroup->paths);
    cgroup->container_path = pod_find_cgroup(cgroup->key, &cgroup->pod_ids);
    /* Threads that differ only in another hierarchy, such as the freezer's, are treated alike. */
    g_autofree char *relevant_paths =
        g_strjoin("\n", paths->unified, paths->cpuset ?: "", paths->cpu ?: "", cgroup->container_path, NULL);
    cgroup->hash = g_str_hash(relevant_paths);
    cgroup->unit = cgroup_unit(paths->unified);
    g_autofree char *both_paths = g_strconcat(paths->unified, cgroup->container_path, NULL);
    cgroup->units = cgroup_list_units(both_paths);
    cgroup->in_reach = cgroups_are_in_reach(paths);
    g_hash_table_insert(info->cgroups, cgroup->key, cgroup);
    return cgroup;
}

static void examine(ThreadInfo *info, ThreadFacts *thread, const ThreadSample *sample)
{
    stint_end_if_long();
    ProcStatus status = {0};
    CgroupFacts *cgroup = proc_read_status(sample->id.tid, &status) ? acquire_cgroup(info, sample->id.tid) : NULL;
    drop_thread(thread, NULL);
    thread->cgroup = cgroup;
    thread->uid = status.uid;
    thread->is_nested = status.is_nested;
    thread->is_claimed = info->claimed_until_usec > 0 && scope_contains(&info->claim, sample->id.tid);
    thread->examined_usec = info->now_usec;
    thread->setting_stamp = sample->setting_stamp;
    thread->matched_revision = 0;
    thread->cpuset = NULL;
}

/* False while something that a rule could match on is unknown: no thread is held on a guess. */
static bool match_rule(ThreadInfo *info, ThreadFacts *thread, const ThreadSample *sample, const Program *program,
                       uint64_t revision, const Settings *settings)
{
    const char *user = NULL;
    if (info->needs_user_names && !programs_find_user_name(info->programs, thread->uid, &user))
        return false;
    bool may_have_new_names = thread->rule == RULE_UNKNOWN && thread->matched_usec <= thread->cgroup->read_usec;
    if (thread->matched_revision == revision && thread->matched_usec >= info->valid_from_usec &&
        g_str_equal(thread->name, sample->name) && !may_have_new_names)
        return thread->rule != RULE_UNKNOWN;
    RuleSubject subject = {
        .thread = sample->name,
        .process = program->name,
        .programs = (const char *const *)program->aliases,
        .cgroup = thread->cgroup->paths.unified,
        .container_cgroup = thread->cgroup->container_path,
        .units = (const char *const *)thread->cgroup->units,
        .user = user,
        .uid = thread->uid,
        .pod = thread->cgroup->container_path || thread->is_nested ? &thread->cgroup->pod : NULL,
    };
    thread->rule = rules_match(settings, &subject);
    thread->matched_revision = revision;
    thread->matched_usec = info->now_usec;
    memcpy(thread->name, sample->name, sizeof thread->name);
    return thread->rule != RULE_UNKNOWN;
}

/* Sets `allowed` to the baseline that explains the thread's mask. False if none does. */
static bool explain_mask(ThreadInfo *info, ThreadFacts *thread, const CpuSet *mask)
{
    for (int i = 0; i < info->baseline_count; i++) {
        CpuSet expected;
        hold_effective_mask(&info->baselines[i], thread->cgroup->cpuset, &expected);
        thread->allowed = cpuset_pool_intern(info->masks, &expected);
        thread->baseline = &info->baselines[i];
        if (cpuset_equal(mask, &expected))
            return true;
    }
    return false;
}

static bool is_narrowed(const LeaseTable *leases, ThreadId thread)
{
    LeaseView lease;
    return lease_find(leases, thread, &lease) && lease.kind == LEASE_HARD;
}

static void note_mask_change(ThreadInfo *info, const ThreadSample *sample, const LeaseTable *leases)
{
    ThreadFacts *thread = thread_table_find(info->threads, sample->id.tid);
    if (!thread->cgroup)
        return;
    refresh_cgroup(info, thread->cgroup, CGROUP_REFRESH_USEC);
    bool narrowed = is_narrowed(leases, sample->id);
    thread->mask_is_stale = sample->mask_stamp == 0 || sample->mask_stamp != thread->mask_stamp ||
                            thread->cpuset != thread->cgroup->cpuset || thread->narrowed != narrowed;
    MaskChange change = {sample->id, narrowed && thread->held_cpuset != thread->cgroup->cpuset};
    if (thread->mask_is_stale)
        g_array_append_val(info->mask_changes, change);
}

static void read_mask(ThreadInfo *info, ThreadFacts *thread, const ThreadSample *sample, bool narrowed)
{
    CgroupFacts *cgroup = thread->cgroup;
    CpuSet mask;
    if (!narrowed && proc_read_affinity(sample->id.tid, &mask)) {
        bool was_own = thread->has_own_mask;
        thread->has_own_mask = !explain_mask(info, thread, &mask);
        if (thread->has_own_mask && !was_own) {
            refresh_cgroup(info, cgroup, 1);
            thread->has_own_mask = !explain_mask(info, thread, &mask);
        }
        thread->held_cpuset = cgroup->cpuset;
    }
    thread->mask_stamp = sample->mask_stamp;
    thread->cpuset = cgroup->cpuset;
    thread->narrowed = narrowed;
}

const CpuSet *thread_info_asked_mask(const ThreadInfo *info, pid_t tid)
{
    const ThreadFacts *thread = thread_table_find(info->threads, tid);
    return thread ? thread->baseline : NULL;
}

/* The traits of the thread's program, with TRAIT_UNEXAMINED unless all is known that bears on holding it. */
static uint32_t identify(ThreadInfo *info, ThreadFacts *thread, ThreadSample *sample, const Settings *settings)
{
    uint64_t revision = 0;
    const Program *program = programs_find(info->programs, sample, &revision);
    if (!program || thread->setting_stamp != sample->setting_stamp ||
        !match_rule(info, thread, sample, program, revision, settings))
        return TRAIT_UNEXAMINED;
    sample->rule = thread->rule;
    memcpy(sample->program, program->name, sizeof sample->program);
    if (sample->rule >= 0)
        g_array_index(info->matched_rules, bool, sample->rule) = true;
    return program->traits | (thread->cgroup->in_reach ? 0 : TRAIT_UNEXAMINED);
}

static void annotate(ThreadInfo *info, ThreadSample *sample, const Settings *settings, const LeaseTable *leases)
{
    ThreadFacts *thread = thread_table_find(info->threads, sample->id.tid);
    sample->rule = -1;
    if (!thread->cgroup) {
        sample->traits |= TRAIT_UNEXAMINED;
    } else {
        if (thread->mask_is_stale)
            read_mask(info, thread, sample, is_narrowed(leases, sample->id));
        sample->traits |= identify(info, thread, sample, settings) | (thread->has_own_mask ? TRAIT_OWN_MASK : 0) |
                          (thread->is_claimed ? TRAIT_CLAIMED : 0) |
                          (info->now_usec < thread->cgroup->throttled_until_usec ? TRAIT_THROTTLED : 0);
        sample->cgroup_hash = thread->cgroup->hash;
        sample->quota = thread->cgroup->quota;
        sample->unit = thread->cgroup->unit;
        sample->pod = pod_of(thread->cgroup);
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

static void gather_facts(ThreadInfo *info, const Snapshot *snapshot, const Settings *settings)
{
    uint64_t min_age_usec = settings_least_min_age_usec(settings);
    uint64_t lifetime_usec = snapshot->traced ? TRACED_REFRESH_USEC : UNTRACED_REFRESH_USEC;
    int examinations = 0;
    info->has_backlog = false;
    ARRAY_FOREACH (ThreadSample, sample, snapshot->threads) {
        ThreadFacts *thread = thread_table_touch(info->threads, sample->id);
        /* Most processes are gone before they come of age, and cost no read at all. */
        if (thread_is_young(sample, min_age_usec, info->now_usec))
            continue;
        if (!is_fresh(info, thread->examined_usec, lifetime_usec) || thread->setting_stamp != sample->setting_stamp) {
            if (examinations++ < MAX_EXAMINATIONS_PER_TICK)
                examine(info, thread, sample);
            else
                info->has_backlog = true;
        }
        if (thread->cgroup)
            programs_ask(info->programs, snapshot, sample, thread->uid);
        if (thread->cgroup && info->needs_user_names)
            programs_ask_user_name(info->programs, snapshot, thread->uid);
    }
    thread_table_sweep(info->threads);
    programs_collect(info->programs);
}

const GArray *thread_info_update(ThreadInfo *info, const Snapshot *snapshot, const Settings *settings,
                                 const LeaseTable *leases)
{
    if (info->claimed_until_usec > 0 && snapshot->time_usec >= info->claimed_until_usec) {
        info->claimed_until_usec = 0;
        thread_info_invalidate(info);
    }
    info->now_usec = snapshot->time_usec;
    info->needs_user_names = rules_need_user_names(settings);
    g_array_set_size(info->matched_rules, settings->rules->len);
    gather_facts(info, snapshot, settings);
    g_array_set_size(info->mask_changes, 0);
    ARRAY_FOREACH (ThreadSample, sample, snapshot->threads)
        note_mask_change(info, sample, leases);
    return info->mask_changes;
}

void thread_info_annotate(ThreadInfo *info, Snapshot *snapshot, const Settings *settings, const LeaseTable *leases)
{
    ARRAY_FOREACH (ThreadSample, sample, snapshot->threads)
        annotate(info, sample, settings, leases);
}

bool thread_info_is_incomplete(const ThreadInfo *info)
{
    return info->has_backlog || programs_are_pending(info->programs, info->now_usec);
}

bool thread_info_rule_has_matched(const ThreadInfo *info, guint rule)
{
    return rule < info->matched_rules->len && g_array_index(info->matched_rules, bool, rule);
}
