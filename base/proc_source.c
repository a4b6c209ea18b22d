/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "base/proc_source.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/cgroup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/proc.h"
#include "base/text.h"

/* The search for newly busy threads reads every process in scope, so it waits this many times its own length. */
#define SEARCH_REST_FACTOR 400
#define MIN_SEARCH_REST_USEC (200 * USEC_PER_MSEC)
#define MIN_BUSY_SHARE 0.02
#define MIN_BYSTANDER_SHARE 0.2
#define RETIRE_AFTER_USEC (2 * USEC_PER_SEC)
/* With more new pids than this between two ticks, a sweep of /proc is no dearer than trying each. */
#define MAX_BIRTHS 4096
#define MAX_BIRTH_ATTEMPTS 8
#define MAX_PROC_STAT_BYTES (4 * 1024 * 1024)

typedef struct {
    ThreadRecord record;
    uint64_t cpu_usec;
    uint64_t last_fork_usec;
    uint32_t name_hash;
    uint64_t stack_address;
    uint64_t exec_usec; /* when we saw the stack address change */
} Process;

typedef struct {
    ThreadRecord record;
    pid_t pid;
    uint64_t run_ns, wait_ns, sleeps, preemptions, migrations;
    uint64_t last_ran_usec;
} Thread;

typedef struct {
    uint64_t idle_ticks;
    uint64_t stolen_ticks;
} CpuTimes;

/* A pid is counted as used a little before its thread shows in /proc. */
typedef struct {
    pid_t tid;
    int attempts;
} Awaited;

struct ProcSource {
    Scope scope;
    SourceHooks hooks;
    ThreadTable *processes; /* all in scope */
    ThreadTable *threads;
    GArray *active; /* pid_t: the tids in `threads` */
    GArray *cpu_times;
    GArray *awaited;
    pid_t last_pid;
    uint64_t last_search_usec;
    uint64_t next_search_usec;
};

static pid_t read_last_pid(void)
{
    char text[128];
    const char *last = file_read_start(text, sizeof text, "/proc/loadavg") > 0 ? strrchr(text, ' ') : NULL;
    return last ? (pid_t)strtol(last, NULL, 10) : -1;
}

ProcSource *proc_source_new(const Scope *scope, const SourceHooks *hooks)
{
    ProcSource *source = g_new(ProcSource, 1);
    *source = (ProcSource){
        .scope = *scope,
        .hooks = *hooks,
        .processes = thread_table_new(sizeof(Process), NULL, NULL),
        .threads = thread_table_new(sizeof(Thread), NULL, NULL),
        .active = array_new(pid_t),
        .cpu_times = array_new(CpuTimes),
        .awaited = array_new(Awaited),
        .last_pid = read_last_pid(),
    };
    return source;
}

void proc_source_free(ProcSource *source)
{
    thread_table_free(source->processes);
    thread_table_free(source->threads);
    g_array_unref(source->active);
    g_array_unref(source->cpu_times);
    g_array_unref(source->awaited);
    g_free(source);
}

static bool is_known(const ProcSource *source, ThreadId process)
{
    const Process *known = thread_table_find(source->processes, process.tid);
    return known && thread_id_equal(known->record.id, process);
}

/* The record of a process that has gone stays until the next search, and a stranger may have its pid by then. */
static bool has_known_parent(const ProcSource *source, const ProcStat *stat)
{
    ProcStat parent;
    return thread_table_find(source->processes, stat->parent) && proc_read_stat(stat->parent, &parent) &&
           is_known(source, parent.id);
}

static bool is_in_scope(const ProcSource *source, const ProcStat *stat)
{
    if (stat->kernel_thread)
        return false;
    const Scope *scope = &source->scope;
    /* A process that was seen in a tree stays in scope when its parent exits. Beside cgroups, what is known may have
     * been in one of those, and have left it. */
    if (scope->pid_count == 0 || scope->cgroup_count > 0)
        return scope_contains(scope, stat->id.tid);
    return scope_has_root(scope, stat->id.tid) || is_known(source, stat->id) || has_known_parent(source, stat);
}

/* False if there is no such thread, or none yet. */
static bool note_birth(ProcSource *source, pid_t tid)
{
    ProcStat stat;
    ProcStatus status;
    if (!proc_read_stat(tid, &stat) || !proc_read_status(tid, &status))
        return false;
    Process *maker = thread_table_find(source->processes, status.pid == tid ? stat.parent : status.pid);
    if (maker)
        maker->last_fork_usec = clock_now_usec();
    if (status.pid == tid && is_in_scope(source, &stat))
        thread_table_touch(source->processes, stat.id);
    source->hooks.on_birth(&(Birth){.child = tid}, source->hooks.context);
    return true;
}

bool proc_source_drain(ProcSource *source)
{
    pid_t first = source->last_pid;
    pid_t last = source->last_pid = read_last_pid();
    if (first < 0 || last < first || last - first > MAX_BIRTHS)
        return false;
    for (pid_t tid = first + 1; tid <= last; tid++)
        g_array_append_vals(source->awaited, &(Awaited){.tid = tid}, 1);
    guint kept = 0;
    ARRAY_FOREACH (Awaited, awaited, source->awaited)
        if (!note_birth(source, awaited->tid) && ++awaited->attempts < MAX_BIRTH_ATTEMPTS)
            g_array_index(source->awaited, Awaited, kept++) = *awaited;
    g_array_set_size(source->awaited, kept);
    return true;
}

static bool read_counters(pid_t tid, Thread *counters)
{
    char text[4096];
    if (file_read_start(text, sizeof text, "/proc/%d/task/%d/schedstat", tid, tid) <= 0)
        return false;
    char *rest = NULL;
    counters->run_ns = strtoull(text, &rest, 10);
    counters->wait_ns = strtoull(rest, NULL, 10);
    /* Some kernels lack this file. Its first line holds the thread's name, which could imitate a key. */
    file_read_start(text, sizeof text, "/proc/%d/task/%d/sched", tid, tid);
    const char *figures = strstr(text, "-------------------\n");
    if (figures) {
        proc_find_number(figures, "se.nr_migrations", &counters->migrations);
        proc_find_number(figures, "nr_voluntary_switches", &counters->sleeps);
        proc_find_number(figures, "nr_involuntary_switches", &counters->preemptions);
    }
    return true;
}

static void activate_threads(ProcSource *source, pid_t pid, uint64_t now_usec)
{
    g_autoptr(GArray) tids = proc_list_threads(pid);
    ARRAY_FOREACH (pid_t, tid, tids) {
        ProcStat stat;
        if (thread_table_find(source->threads, *tid) || !proc_read_stat(*tid, &stat) || stat.state != 'R')
            continue;
        Thread *thread = thread_table_touch(source->threads, stat.id);
        thread->pid = pid;
        thread->last_ran_usec = now_usec;
        read_counters(*tid, thread);
        g_array_append_vals(source->active, tid, 1);
    }
}

static void note_exec(Process *process, const ProcStat *stat, uint64_t now_usec)
{
    if (stat->stack_address == 0)
        return;
    if (process->stack_address != 0 && process->stack_address != stat->stack_address)
        process->exec_usec = now_usec;
    process->stack_address = stat->stack_address;
}

static void search(ProcSource *source, uint64_t now_usec)
{
    uint64_t began_usec = clock_read_usec(CLOCK_THREAD_CPUTIME_ID);
    bool seeding = source->scope.pid_count > 0 && source->last_search_usec == 0;
    g_autoptr(GArray) pids = seeding ? scope_list_processes(&source->scope) : proc_list_processes();
    double enough_usec = seeding ? 0 : MIN_BUSY_SHARE * (double)MIN(now_usec - source->last_search_usec, USEC_PER_SEC);
    ARRAY_FOREACH (pid_t, pid, pids) {
        ProcStat stat;
        clockid_t cpu_clock = 0;
        if (!proc_read_stat(*pid, &stat) || !(seeding || is_in_scope(source, &stat)) ||
            clock_getcpuclockid(*pid, &cpu_clock) != 0)
            continue;
        Process *process = thread_table_touch(source->processes, stat.id);
        note_exec(process, &stat, now_usec);
        process->name_hash = g_str_hash(stat.name);
        uint64_t cpu_usec = clock_read_usec(cpu_clock);
        if ((double)advance(process->cpu_usec, cpu_usec) > enough_usec)
            activate_threads(source, *pid, now_usec);
        process->cpu_usec = cpu_usec;
    }
    thread_table_sweep(source->processes);
    uint64_t cost_usec = clock_read_usec(CLOCK_THREAD_CPUTIME_ID) - began_usec;
    source->last_search_usec = now_usec;
    source->next_search_usec = now_usec + MAX(MIN_SEARCH_REST_USEC, cost_usec * SEARCH_REST_FACTOR);
}

static bool sample_thread(ProcSource *source, Thread *thread, uint64_t now_usec, ThreadSample *sample)
{
    Process *process = thread_table_find(source->processes, thread->pid);
    pid_t tid = thread->record.id.tid;
    ProcStat stat;
    Thread now = *thread;
    if (!process || !proc_read_stat(tid, &stat) || !thread_id_equal(stat.id, thread->record.id) || stat.state == 'Z' ||
        !read_counters(tid, &now))
        return false;
    note_exec(process, &stat, now_usec);
    if (tid == thread->pid)
        process->name_hash = g_str_hash(stat.name);
    *sample = (ThreadSample){
        .id = stat.id,
        .pid = thread->pid,
        .cpu = stat.cpu,
        .runnable = stat.state == 'R',
        .run_ns = advance(thread->run_ns, now.run_ns),
        .wait_ns = advance(thread->wait_ns, now.wait_ns),
        .switches = (uint32_t)advance(thread->sleeps + thread->preemptions, now.sleeps + now.preemptions),
        .preemptions = (uint32_t)advance(thread->preemptions, now.preemptions),
        .migrations[CAUSE_UNKNOWN] = (uint32_t)advance(thread->migrations, now.migrations),
        /* Each step of nice is worth a quarter. */
        .weight = (uint32_t)(NICE_0_WEIGHT * pow(1.25, -stat.nice)),
        .process_start_usec = MAX(process->record.id.start_ticks * USEC_PER_TICK, process->exec_usec),
        .last_fork_usec = process->last_fork_usec,
        .program_stamp = (uint32_t)((stat.stack_address >> 4) + process->record.id.start_ticks) ^ process->name_hash,
        .traits = (stat.realtime ? TRAIT_REALTIME : 0) | (stat.never_execed ? TRAIT_WORKER : 0),
    };
    memcpy(sample->name, stat.name, sizeof sample->name);
    if (sample->run_ns > 0 || sample->runnable)
        now.last_ran_usec = now_usec;
    *thread = now;
    return now_usec - now.last_ran_usec < RETIRE_AFTER_USEC;
}

static void sample_cpu(ProcSource *source, char *line, Snapshot *snapshot, CpuSet *online)
{
    enum {
        USER,
        NICE,
        SYSTEM,
        IDLE,
        IOWAIT,
        IRQ,
        SOFTIRQ,
        STEAL,
        COLUMNS
    };
    uint64_t cpu = 0;
    uint64_t ticks[COLUMNS] = {0};
    if (!g_str_has_prefix(line, "cpu") || !text_to_u64(text_next_field(&line) + 3, snapshot->cpus->len - 1, &cpu))
        return;
    for (int column = 0; column < COLUMNS; column++)
        text_to_u64(text_next_field(&line), UINT64_MAX, &ticks[column]);
    CpuTimes now = {ticks[IDLE] + ticks[IOWAIT], ticks[STEAL]};
    CpuTimes *before = &g_array_index(source->cpu_times, CpuTimes, cpu);
    CpuSample *sample = &g_array_index(snapshot->cpus, CpuSample, cpu);
    if (before->idle_ticks > 0) {
        sample->idle_ns = advance(before->idle_ticks, now.idle_ticks) * USEC_PER_TICK * NSEC_PER_USEC;
        sample->stolen_ns = advance(before->stolen_ticks, now.stolen_ticks) * USEC_PER_TICK * NSEC_PER_USEC;
    }
    *before = now;
    cpuset_add(online, (int)cpu);
}

/* /proc says how many threads are runnable now, and how much CPU time is not our threads'. Where both suggest
 * CPU-bound threads that we do not see, take them for such, of ordinary weight, on the CPU with most of that time. */
static void guess_bystanders(Snapshot *snapshot, const CpuSet *online, uint64_t runnable)
{
    g_autofree int64_t *foreign_ns = g_new0(int64_t, snapshot->cpus->len);
    uint64_t known = 1; /* the daemon itself */
    ARRAY_FOREACH (ThreadSample, thread, snapshot->threads) {
        known += thread->runnable;
        if ((guint)thread->cpu < snapshot->cpus->len)
            foreign_ns[thread->cpu] -= (int64_t)thread->run_ns;
    }
    int64_t total_ns = 0;
    int busiest = -1;
    for (int cpu = 0; (guint)cpu < snapshot->cpus->len; cpu++) {
        const CpuSample *sample = snapshot_cpu(snapshot, cpu);
        if (!cpuset_has(online, cpu))
            continue;
        foreign_ns[cpu] += (int64_t)advance(sample->idle_ns + sample->stolen_ns, snapshot->span_usec * NSEC_PER_USEC);
        total_ns += foreign_ns[cpu];
        busiest = busiest < 0 || foreign_ns[cpu] > foreign_ns[busiest] ? cpu : busiest;
    }
    uint32_t count = (uint32_t)advance(known, runnable);
    if (count > 0 && total_ns > 0 && snapshot_share(snapshot, (uint64_t)total_ns) >= MIN_BYSTANDER_SHARE)
        g_array_index(snapshot->cpus, CpuSample, busiest).bystanders =
            (Bystanders){count, count * NICE_0_WEIGHT, (uint64_t)total_ns};
}

static void sample_cpus(ProcSource *source, Snapshot *snapshot)
{
    g_autoptr(GString) text = file_read("/proc/stat", MAX_PROC_STAT_BYTES, NULL);
    g_array_set_size(source->cpu_times, snapshot->cpus->len);
    CpuSet online = {0};
    uint64_t runnable = 0;
    for (char *rest = text ? text->str : NULL, *line; (line = strsep(&rest, "\n"));)
        if (!proc_find_number(line, "procs_running", &runnable))
            sample_cpu(source, line, snapshot, &online);
    guess_bystanders(snapshot, &online, runnable);

    /* /proc shows no run queue, so the threads that we see stand for it. */
    ARRAY_FOREACH (ThreadSample, thread, snapshot->threads) {
        if ((guint)thread->cpu >= snapshot->cpus->len)
            continue;
        CpuSample *cpu = &g_array_index(snapshot->cpus, CpuSample, thread->cpu);
        cpu->queue += thread->runnable;
        cpu->mean_queue += (float)snapshot_share(snapshot, thread->run_ns + thread->wait_ns);
    }
}

void proc_source_sample(ProcSource *source, Snapshot *snapshot)
{
    for (guint i = 0; i < source->active->len;) {
        Thread *thread = thread_table_find(source->threads, g_array_index(source->active, pid_t, i));
        ThreadSample sample;
        if (thread && sample_thread(source, thread, snapshot->time_usec, &sample)) {
            thread_table_touch(source->threads, sample.id);
            g_array_append_val(snapshot->threads, sample);
            i++;
        } else {
            g_array_remove_index_fast(source->active, i);
        }
    }
    sample_cpus(source, snapshot);
    if (snapshot->time_usec >= source->next_search_usec)
        search(source, snapshot->time_usec);
    thread_table_sweep(source->threads);
}
