/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pmu/counters.h"

#include <sys/resource.h>

#include "base/clock.h"
#include "base/file.h"

#define MIN_RUN_SHARE 0.1
#define TURN_USEC USEC_PER_SEC
/* Counters are saved and restored at every switch, so a thread that switches this often is counted for one tick at a
 * time, with a rest between. While any thread has an event open, and for a second after, every switch on the machine
 * takes a slower path: so no event stays open without need. */
#define FAST_SWITCHES_PER_SECOND 2000
#define REST_USEC USEC_PER_SEC
#define REFUSED_REST_USEC (30 * USEC_PER_SEC)
#define IDLE_LIMIT_USEC (500 * USEC_PER_MSEC)
#define MAX_OPENS_PER_TICK 4
/* Fewer cycles than this are mostly the switch itself. */
#define MIN_CYCLES 100000
#define SELF_TEST_LOOPS 200000
/* Each call on a running thread's counter interrupts its CPU and spins for the answer. On a crowded hypervisor that
 * takes milliseconds. Time beyond the usual is a debt, which this much of all time pays off; past the limit, nothing
 * is counted until it is paid. */
#define USUAL_USEC_PER_THREAD 100
#define DEBT_PAYING_SHARE 0.01
#define MAX_DEBT_USEC (100 * USEC_PER_MSEC)

typedef struct {
    int migrations;
    int leaders[MAX_PMUS];
    int followers[MAX_PMUS];
    int user_followers[MAX_PMUS]; /* of instructions in user mode; only for a thread on trial */
    uint64_t migration_count;
    GroupReading readings[MAX_PMUS];
} Descriptors;

typedef struct {
    ThreadRecord record;
    bool counted;
    bool on_trial;
    Descriptors descriptors;
    uint64_t opened_usec;
    uint64_t migrations_read_usec;
    uint64_t busy_usec;
    uint64_t next_turn_usec;
} Thread;

struct Counters {
    Events events;
    ThreadTable *threads;
    unsigned max_threads;
    uint64_t debt_usec;
    bool in_debt;
    char *ipc_lack;
    char *migrations_lack;
    CountersState state;
};

static void close_descriptors(Descriptors *descriptors)
{
    close_descriptor(&descriptors->migrations);
    for (int pmu = 0; pmu < MAX_PMUS; pmu++) {
        close_descriptor(&descriptors->user_followers[pmu]);
        close_descriptor(&descriptors->followers[pmu]);
        close_descriptor(&descriptors->leaders[pmu]);
    }
}

/* A PMU that cannot tell the modes apart refuses this, and the trial then does without. */
static int open_user_instructions(const Events *events, int pmu, pid_t tid, int leader)
{
    struct perf_event_attr attributes = events->instructions[pmu];
    attributes.exclude_kernel = attributes.exclude_hv = 1;
    return events_open(&attributes, tid, leader);
}

/* The software event stays out of the hardware group, or it would be multiplexed out with it. */
static bool open_descriptors(const Events *events, pid_t tid, bool on_trial, Descriptors *descriptors)
{
    *descriptors = (Descriptors){.migrations = events_open(&events->migrations, tid, -1)};
    bool complete = descriptors->migrations >= 0;
    for (int pmu = 0; pmu < MAX_PMUS; pmu++) {
        bool wanted = complete && pmu < events->pmu_count;
        int leader = descriptors->leaders[pmu] = wanted ? events_open(&events->instructions[pmu], tid, -1) : -1;
        descriptors->followers[pmu] = leader >= 0 ? events_open(&events->cycles[pmu], tid, leader) : -1;
        descriptors->user_followers[pmu] =
            on_trial && descriptors->followers[pmu] >= 0 ? open_user_instructions(events, pmu, tid, leader) : -1;
        complete &= !wanted || descriptors->followers[pmu] >= 0;
    }
    if (!complete)
        close_descriptors(descriptors);
    return complete;
}

/* What the groups have counted since the last read. */
static bool read_hardware(Descriptors *descriptors, int pmu_count, uint64_t *instructions, uint64_t *cycles,
                          uint64_t *user_instructions)
{
    double all = 0;
    double in_user_mode = 0;
    GroupReading changes[MAX_PMUS] = {0};
    for (int pmu = 0; pmu < pmu_count; pmu++) {
        struct {
            uint64_t members;
            GroupReading reading;
        } now = {0};
        if (read(descriptors->leaders[pmu], &now, sizeof now) <= 0)
            continue;
        GroupReading *before = &descriptors->readings[pmu];
        changes[pmu] = (GroupReading){
            advance(before->enabled_ns, now.reading.enabled_ns),
            advance(before->running_ns, now.reading.running_ns),
            advance(before->instructions, now.reading.instructions),
            advance(before->cycles, now.reading.cycles),
        };
        all += (double)changes[pmu].instructions;
        in_user_mode += (double)advance(before->user_instructions, now.reading.user_instructions);
        *before = now.reading;
    }
    if (!events_combine(changes, pmu_count, instructions, cycles))
        return false;
    *user_instructions = (uint64_t)((double)*instructions * in_user_mode / all);
    return true;
}

static char *explain_refusal(int cause)
{
    if (cause == EACCES || cause == EPERM)
        return g_strdup("perf events need CAP_SYS_ADMIN, or a lower kernel.perf_event_paranoid");
    if (cause == ENOENT || cause == ENODEV || cause == EOPNOTSUPP)
        return g_strdup("this machine has no PMU, as is usual in a virtual one");
    return g_strdup_printf("perf_event_open: %s", g_strerror(cause));
}

static char *test_software(const Events *events)
{
    auto_close int descriptor = events_open(&events->migrations, 0, -1);
    return descriptor < 0 ? explain_refusal(errno) : NULL;
}

/* Some hypervisors let the counters open, and never count. */
static char *test_hardware(const Events *events)
{
    Descriptors descriptors;
    if (!open_descriptors(events, 0, false, &descriptors))
        return explain_refusal(errno);
    for (volatile int loop = 0; loop < SELF_TEST_LOOPS; loop++)
        continue;
    uint64_t instructions = 0;
    uint64_t cycles = 0;
    bool counted = read_hardware(&descriptors, events->pmu_count, &instructions, &cycles, &(uint64_t){0});
    /* Other users of the PMU may have kept us off it for so short a time, which proves nothing. */
    bool ran = false;
    for (int pmu = 0; pmu < events->pmu_count; pmu++)
        ran |= descriptors.readings[pmu].running_ns > 0;
    close_descriptors(&descriptors);
    return counted || !ran ? NULL : g_strdup("the hardware counters stay at zero");
}

/* Since the last read. */
static uint64_t read_migrations(Counters *counters, Descriptors *descriptors)
{
    uint64_t count = descriptors->migration_count;
    if (read(descriptors->migrations, &count, sizeof count) != sizeof count)
        return 0;
    uint64_t migrations = advance(descriptors->migration_count, count);
    descriptors->migration_count = count;
    counters->state.migrations += migrations;
    return migrations;
}

static void stop_counting(void *record, void *context)
{
    Thread *thread = record;
    if (!thread->counted)
        return;
    read_migrations(context, &thread->descriptors);
    close_descriptors(&thread->descriptors);
    thread->counted = false;
    ((Counters *)context)->state.threads--;
}

static uint64_t count_open_descriptors(void)
{
    uint64_t count = 0;
    g_autoptr(DIR) directory = opendir("/proc/self/fd");
    for (struct dirent *entry; directory && (entry = readdir(directory));)
        count += *entry->d_name != '.';
    return count;
}

Counters *counters_open(const Events *events, unsigned max_threads)
{
    Counters *counters = g_new0(Counters, 1);
    counters->events = *events;
    counters->threads = thread_table_new(sizeof(Thread), stop_counting, counters);
    counters->migrations_lack = max_threads > 0 ? test_software(events) : g_strdup("sources.counted_threads is 0");
    if (!counters->migrations_lack)
        events_fit_to_pmus(&counters->events);
    counters->ipc_lack =
        counters->migrations_lack ? g_strdup(counters->migrations_lack) : test_hardware(&counters->events);
    if (counters->ipc_lack)
        counters->events.pmu_count = 0;
    counters->state = (CountersState){.ipc_lack = counters->ipc_lack, .migrations_lack = counters->migrations_lack};

    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    uint64_t fitting = advance(count_open_descriptors() + SPARE_DESCRIPTORS, limit.rlim_cur) /
                       (1 + 3 * (uint64_t)counters->events.pmu_count);
    counters->max_threads = counters->migrations_lack ? 0 : (unsigned)MIN(max_threads, fitting);
    return counters;
}

void counters_close(Counters *counters)
{
    thread_table_free(counters->threads);
    g_free(counters->ipc_lack);
    g_free(counters->migrations_lack);
    g_free(counters);
}

static void read_thread(Counters *counters, Thread *thread, ThreadSample *sample, const Snapshot *snapshot)
{
    Descriptors *descriptors = &thread->descriptors;
    /* BPF has each tick's migrations already, so then only the total is kept up. */
    if (!snapshot->traced) {
        sample->migrations[CAUSE_UNKNOWN] = (uint32_t)read_migrations(counters, descriptors);
    } else if (snapshot->time_usec >= thread->migrations_read_usec + TURN_USEC) {
        read_migrations(counters, descriptors);
        thread->migrations_read_usec = snapshot->time_usec;
    }
    uint64_t instructions = 0;
    uint64_t cycles = 0;
    if (!read_hardware(descriptors, counters->events.pmu_count, &instructions, &cycles, &sample->user_instructions))
        return;
    counters->state.instructions += instructions;
    counters->state.cycles += cycles;
    sample->has_ipc = cycles >= MIN_CYCLES;
    sample->ipc = sample->has_ipc ? (float)((double)instructions / (double)cycles) : 0;
}

static gint compare_longest_rested_first(gconstpointer left, gconstpointer right)
{
    uint64_t left_usec = (*(Thread *const *)left)->next_turn_usec;
    uint64_t right_usec = (*(Thread *const *)right)->next_turn_usec;
    return (left_usec > right_usec) - (left_usec < right_usec);
}

static void give_turns(Counters *counters, GPtrArray *waiting, GPtrArray *expired, uint64_t now_usec)
{
    g_ptr_array_sort(waiting, compare_longest_rested_first);
    for (guint i = 0; i < waiting->len; i++) {
        Thread *thread = waiting->pdata[i];
        if (i >= MAX_OPENS_PER_TICK && !thread->on_trial)
            return;
        if (counters->state.threads >= counters->max_threads) {
            if (expired->len == 0)
                return;
            Thread *yielding = g_ptr_array_steal_index_fast(expired, 0);
            stop_counting(yielding, counters);
            yielding->next_turn_usec = now_usec;
        }
        thread->counted =
            open_descriptors(&counters->events, thread->record.id.tid, thread->on_trial, &thread->descriptors);
        thread->opened_usec = thread->migrations_read_usec = now_usec;
        thread->next_turn_usec = now_usec + REFUSED_REST_USEC;
        counters->state.threads += thread->counted;
    }
}

static void take_samples(Counters *counters, Snapshot *snapshot)
{
    uint64_t now_usec = snapshot->time_usec;
    g_autoptr(GPtrArray) waiting = g_ptr_array_new();
    g_autoptr(GPtrArray) expired = g_ptr_array_new();
    bool any_on_trial = false;
    ARRAY_FOREACH (ThreadSample, sample, snapshot->threads)
        any_on_trial |= sample->on_trial;
    ARRAY_FOREACH (ThreadSample, sample, snapshot->threads) {
        /* Left untouched, it loses any counters in the sweep below. */
        if (!sample->may_be_counted)
            continue;
        bool on_trial = sample->on_trial && counters->events.pmu_count > 0;
        bool busy = on_trial || snapshot_share(snapshot, sample->run_ns) >= MIN_RUN_SHARE;
        if (!busy && !thread_table_find(counters->threads, sample->id.tid))
            continue;
        Thread *thread = thread_table_touch(counters->threads, sample->id);
        bool fast = sample->switches > FAST_SWITCHES_PER_SECOND * usec_to_seconds(snapshot->span_usec);
        thread->busy_usec = busy ? now_usec : thread->busy_usec;
        /* A trial needs another event, in every window, so its threads go first and take no rest. */
        if (on_trial != thread->on_trial) {
            stop_counting(thread, counters);
            thread->on_trial = on_trial;
            thread->next_turn_usec = on_trial ? 0 : now_usec;
        }
        if (!thread->counted) {
            /* Without IPC to gain, a fast thread is not worth slowing. */
            if (busy && now_usec >= thread->next_turn_usec && (!fast || counters->events.pmu_count > 0))
                g_ptr_array_add(waiting, thread);
            continue;
        }
        read_thread(counters, thread, sample, snapshot);
        if (on_trial)
            continue;
        if (fast || now_usec > thread->busy_usec + IDLE_LIMIT_USEC) {
            stop_counting(thread, counters);
            thread->next_turn_usec = now_usec + (fast ? REST_USEC : 0);
        } else if (any_on_trial || now_usec >= thread->opened_usec + TURN_USEC) {
            g_ptr_array_add(expired, thread);
        }
    }
    thread_table_sweep(counters->threads);
    give_turns(counters, waiting, expired, now_usec);
}

void counters_sample(Counters *counters, Snapshot *snapshot)
{
    if (counters->max_threads == 0)
        return;
    uint64_t began_usec = clock_now_usec();
    uint64_t usual_usec = (uint64_t)USUAL_USEC_PER_THREAD * (counters->state.threads + MAX_OPENS_PER_TICK);
    uint64_t paid_usec = (uint64_t)(DEBT_PAYING_SHARE * (double)snapshot->span_usec);
    /* A sweep with no thread touched closes them all. */
    if (counters->in_debt)
        thread_table_sweep(counters->threads);
    else
        take_samples(counters, snapshot);
    counters->debt_usec = advance(paid_usec, counters->debt_usec + advance(began_usec + usual_usec, clock_now_usec()));
    /* One long stall, such as a paused machine, says little about the counters. */
    counters->debt_usec = MIN(counters->debt_usec, 2 * MAX_DEBT_USEC);
    counters->in_debt = counters->debt_usec > (counters->in_debt ? 0 : MAX_DEBT_USEC);
}

const CountersState *counters_state(const Counters *counters)
{
    return &counters->state;
}
