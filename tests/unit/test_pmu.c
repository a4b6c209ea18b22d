/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Where a test needs counters that count, software clocks stand in for the hardware: both count this thread's
 * nanoseconds, so their ratio is 1. */
#include "tests/unit/check.h"

#include <ftw.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/proc.h"
#include "daemon/lease/hold.h"
#include "pmu/counters.h"

#define TICK_USEC 50000

static void add_device(const char *devices, const char *name, const char *type, const char *cpu_file)
{
    g_autofree char *folder = g_build_filename(devices, name, NULL);
    g_autofree char *type_path = g_build_filename(folder, "type", NULL);
    g_autofree char *cpus_path = g_build_filename(folder, cpu_file, NULL);
    assert_true(mkdir(folder, 0700) == 0 && g_file_set_contents(type_path, type, -1, NULL) &&
                g_file_set_contents(cpus_path, "0-3\n", -1, NULL));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    return remove(path);
}

static void test_events_for_plain_and_hybrid_cpus(void **state)
{
    g_autofree char *devices = g_dir_make_tmp("plbd-XXXXXX", NULL);
    Events events;
    add_device(devices, "uncore_imc", "17\n", "cpumask");
    add_device(devices, "cpu_core", "4\n", "cpus");
    assert_true(events_encode(devices, &events, NULL));
    assert_int_equal(events.pmu_count, 1);
    assert_int_equal(events.instructions[0].type, PERF_TYPE_HARDWARE);
    assert_int_equal(events.instructions[0].config, PERF_COUNT_HW_INSTRUCTIONS);
    assert_int_equal(events.cycles[0].config, PERF_COUNT_HW_CPU_CYCLES);
    assert_int_equal(events.migrations.config, PERF_COUNT_SW_CPU_MIGRATIONS);
    assert_false(events.migrations.exclude_kernel || events.instructions[0].pinned);

    add_device(devices, "cpu_atom", "10\n", "cpus");
    assert_true(events_encode(devices, &events, NULL));
    assert_int_equal(events.pmu_count, 2);
    assert_int_equal((events.cycles[0].config >> 32) + (events.cycles[1].config >> 32), 14);
    assert_int_equal(events.instructions[1].config, events.cycles[1].config | PERF_COUNT_HW_INSTRUCTIONS);
    nftw(devices, remove_entry, 4, FTW_DEPTH);
}

static void add_event(const char *devices, const char *device, const char *name, const char *encoding)
{
    g_autofree char *folder = g_build_filename(devices, device, "events", NULL);
    g_autofree char *path = g_build_filename(folder, name, NULL);
    assert_true(g_mkdir_with_parents(folder, 0700) == 0 && g_file_set_contents(path, encoding, -1, NULL));
}

/* For two PMUs, of types 8 and 9, that list the same two events. */
static Events encode_for_two_kinds(const char *const names[2], const char *const encodings[2])
{
    g_autofree char *devices = g_dir_make_tmp("plbd-XXXXXX", NULL);
    add_device(devices, "big", "8\n", "cpus");
    add_device(devices, "little", "9\n", "cpus");
    for (int event = 0; event < 2; event++) {
        add_event(devices, "big", names[event], encodings[event]);
        add_event(devices, "little", names[event], encodings[event]);
    }
    Events events;
    assert_true(events_encode(devices, &events, NULL));
    nftw(devices, remove_entry, 4, FTW_DEPTH);
    assert_int_equal(events.pmu_count, 2);
    return events;
}

static void test_big_and_little_pmus_are_asked_by_their_own_types_and_codes(void **state)
{
    static const struct {
        const char *names[2];
        const char *encodings[2];
        uint64_t codes[2];
    } cases[] = {
        {{"inst_retired", "cpu_cycles"}, {"event=0x0008\n", "event=0x0011\n"}, {0x08, 0x11}},
        {{"instructions", "cycles"}, {"event=0x008c\n", "event=0x0002\n"}, {0x8c, 0x02}},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        Events events = encode_for_two_kinds(cases[i].names, cases[i].encodings);
        assert_int_equal(events.instructions[0].type + events.instructions[1].type, 8 + 9);
        for (int pmu = 0; pmu < 2; pmu++) {
            assert_int_equal(events.cycles[pmu].type, events.instructions[pmu].type);
            assert_int_equal(events.instructions[pmu].config, cases[i].codes[0]);
            assert_int_equal(events.cycles[pmu].config, cases[i].codes[1]);
        }
    }
}

static void test_intels_hybrid_pmus_keep_the_generic_events(void **state)
{
    Events events = encode_for_two_kinds((const char *[]){"instructions", "cpu-cycles"},
                                         (const char *[]){"event=0xc0\n", "event=0x3c\n"});
    assert_int_equal(events.instructions[0].type, PERF_TYPE_HARDWARE);
    assert_int_equal((events.instructions[0].config >> 32) + (events.instructions[1].config >> 32), 8 + 9);
}

static void test_guests_are_left_out_unless_the_pmu_refuses_that(void **state)
{
    /* One that counts, and one that is absent. */
    static const uint64_t stand_ins[] = {PERF_COUNT_SW_TASK_CLOCK, 1000};
    for (size_t i = 0; i < G_N_ELEMENTS(stand_ins); i++) {
        Events events;
        assert_true(events_encode("/nonexistent", &events, NULL));
        events.instructions[0].type = PERF_TYPE_SOFTWARE;
        events.instructions[0].config = stand_ins[i];
        events_fit_to_pmus(&events);
        assert_true(events.instructions[0].exclude_guest && events.cycles[0].exclude_guest);
    }
}

/* The kernel's msr PMU is such a one. Its event 0 is the time stamp counter. */
static void test_a_pmu_that_can_exclude_nothing_still_counts(void **state)
{
    char type[32];
    file_read_start(type, sizeof type, PMU_DEVICES "/msr/type");
    Events events;
    assert_true(events_encode("/nonexistent", &events, NULL));
    events.instructions[0].type = events.cycles[0].type = (uint32_t)g_ascii_strtoull(type, NULL, 10);
    events.instructions[0].config = events.cycles[0].config = 0;
    auto_close int refused = events_open(&events.instructions[0], 0, -1);
    if (!*type || refused >= 0 || errno != EINVAL) {
        print_message("there is no msr PMU that we may use\n");
        skip();
    }
    g_autoptr(Counters) counters = counters_open(&events, 1);
    assert_null(counters_state(counters)->ipc_lack);
}

static void test_multiplexed_groups_are_scaled_and_hybrid_ones_are_summed(void **state)
{
    uint64_t instructions = 0;
    uint64_t cycles = 0;
    assert_true(events_combine(&(GroupReading){1000, 250, 300, 200}, 1, &instructions, &cycles));
    assert_true(instructions == 1200 && cycles == 800);
    assert_true(
        events_combine((GroupReading[]){{1000, 750, 900, 300}, {1000, 250, 100, 200}}, 2, &instructions, &cycles));
    assert_true(instructions == 1000 && cycles == 500);
    /* A thread that ran on the small cores alone. */
    assert_true(events_combine((GroupReading[]){{1000, 0, 0, 0}, {1000, 1000, 70, 100}}, 2, &instructions, &cycles));
    assert_true(instructions == 70 && cycles == 100);
    assert_false(events_combine(&(GroupReading){1000, 0, 5, 5}, 1, &instructions, &cycles));
    assert_false(events_combine(&(GroupReading){1000, 1000, 5, 0}, 1, &instructions, &cycles));
}

static Counters *open_stand_ins(uint64_t config, unsigned max_threads)
{
    Events events;
    assert_true(events_encode("/nonexistent", &events, NULL));
    events.instructions[0].type = events.cycles[0].type = PERF_TYPE_SOFTWARE;
    events.instructions[0].config = events.cycles[0].config = config;
    g_autoptr(Counters) counters = counters_open(&events, max_threads);
    if (!counters_state(counters)->migrations_lack)
        return g_steal_pointer(&counters);
    print_message("%s\n", counters_state(counters)->migrations_lack);
    g_clear_pointer(&counters, counters_close);
    skip();
    return NULL;
}

static void tick(Counters *counters, Snapshot *snapshot, const pid_t *tids, int count, uint32_t switches)
{
    for (uint64_t end = clock_read_usec(CLOCK_THREAD_CPUTIME_ID) + 2000;
         clock_read_usec(CLOCK_THREAD_CPUTIME_ID) < end;)
        continue;
    snapshot_begin(snapshot, snapshot->time_usec + TICK_USEC);
    for (int i = 0; i < count; i++) {
        ThreadSample busy = {
            .id = {tids[i]}, .run_ns = TICK_USEC * NSEC_PER_USEC, .switches = switches, .may_be_counted = true};
        g_array_append_val(snapshot->threads, busy);
    }
    counters_sample(counters, snapshot);
}

static const ThreadSample *tick_self(Counters *counters, Snapshot *snapshot, uint32_t switches)
{
    tick(counters, snapshot, &(pid_t){getpid()}, 1, switches);
    return &g_array_index(snapshot->threads, ThreadSample, 0);
}

static void test_a_group_gives_ipc_and_a_move_is_counted(void **state)
{
    g_autoptr(Counters) counters = open_stand_ins(PERF_COUNT_SW_TASK_CLOCK, 4);
    g_autoptr(Snapshot) snapshot = snapshot_new(1);
    assert_false(tick_self(counters, snapshot, 0)->has_ipc);
    CpuSet original;
    assert_true(proc_read_affinity(0, &original));
    CPUSET_FOREACH (cpu, &original) {
        CpuSet one = {0};
        cpuset_add(&one, cpu);
        hold_set_mask(0, &one);
    }
    hold_set_mask(0, &original);
    const ThreadSample *sample = tick_self(counters, snapshot, 0);
    assert_true(sample->has_ipc);
    assert_float_equal(sample->ipc, 1, 0.1);
    assert_true((int)sample->migrations[CAUSE_UNKNOWN] >= cpuset_count(&original) - 1);
}

static void test_counters_that_are_absent_or_stay_at_zero_leave_ipc_unknown(void **state)
{
    static const struct {
        uint64_t config;
        const char *lack;
    } cases[] = {{PERF_COUNT_SW_DUMMY, "stay at zero"}, {1000, "no PMU"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Counters) counters = open_stand_ins(cases[i].config, 4);
        g_autoptr(Snapshot) snapshot = snapshot_new(1);
        assert_mentions(counters_state(counters)->ipc_lack, cases[i].lack);
        for (int round = 0; round < 3; round++)
            assert_false(tick_self(counters, snapshot, 0)->has_ipc);
        assert_int_equal(counters_state(counters)->threads, 1);
    }
}

static void test_a_thread_that_switches_fast_is_counted_in_short_windows(void **state)
{
    g_autoptr(Counters) counters = open_stand_ins(PERF_COUNT_SW_TASK_CLOCK, 4);
    g_autoptr(Snapshot) snapshot = snapshot_new(1);
    int readings = 0;
    for (int round = 0; round < 60; round++)
        readings += tick_self(counters, snapshot, 5000)->has_ipc;
    assert_int_equal(readings, 3);
}

static gpointer announce_and_wait(gpointer queues)
{
    g_async_queue_push(((GAsyncQueue **)queues)[0], GINT_TO_POINTER(gettid()));
    return g_async_queue_pop(((GAsyncQueue **)queues)[1]);
}

static guint count_descriptors(void)
{
    guint count = 0;
    g_autoptr(DIR) directory = opendir("/proc/self/fd");
    while (directory && readdir(directory))
        count++;
    return count;
}

static void tick_spared(Counters *counters, Snapshot *snapshot)
{
    snapshot_begin(snapshot, snapshot->time_usec + TICK_USEC);
    ThreadSample spared = {.id = {getpid()}, .run_ns = TICK_USEC * NSEC_PER_USEC, .may_be_counted = false};
    g_array_append_val(snapshot->threads, spared);
    counters_sample(counters, snapshot);
}

static void test_a_thread_that_may_not_be_counted_gets_no_counter_and_loses_any(void **state)
{
    g_autoptr(Counters) counters = open_stand_ins(PERF_COUNT_SW_TASK_CLOCK, 4);
    g_autoptr(Snapshot) snapshot = snapshot_new(1);
    guint before = count_descriptors();
    tick_spared(counters, snapshot);
    assert_int_equal(count_descriptors(), before);
    tick_self(counters, snapshot, 0);
    assert_int_equal(count_descriptors(), before + 3);
    tick_spared(counters, snapshot);
    assert_int_equal(count_descriptors(), before);
    assert_int_equal(counters_state(counters)->threads, 0);
}

static void test_few_descriptors_and_constant_churn(void **state)
{
    enum {
        THREADS = 200,
        ALLOWED = 64
    };
    counters_close(open_stand_ins(PERF_COUNT_SW_TASK_CLOCK, 1));
    GAsyncQueue *queues[] = {g_async_queue_new(), g_async_queue_new()};
    GThread *threads[THREADS];
    pid_t tids[2 * THREADS];
    for (int i = 0; i < THREADS; i++) {
        threads[i] = g_thread_new(NULL, announce_and_wait, queues);
        tids[i] = tids[i + THREADS] = GPOINTER_TO_INT(g_async_queue_pop(queues[0]));
    }
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ALLOWED, limit.rlim_max});
    guint before = count_descriptors();
    Counters *counters = open_stand_ins(PERF_COUNT_SW_TASK_CLOCK, THREADS);
    g_autoptr(Snapshot) snapshot = snapshot_new(1);
    for (int round = 0; round < THREADS; round++) {
        tick(counters, snapshot, tids + round, THREADS - 20, 0);
        assert_in_range(counters_state(counters)->threads, 1, ALLOWED / 3);
        assert_in_range(count_descriptors(), before + 4, ALLOWED - 16);
    }
    counters_close(counters);
    assert_int_equal(count_descriptors(), before);
    setrlimit(RLIMIT_NOFILE, &limit);
    for (int i = 0; i < THREADS; i++)
        g_async_queue_push(queues[1], queues);
    for (int i = 0; i < THREADS; i++)
        g_thread_join(threads[i]);
    g_async_queue_unref(queues[0]);
    g_async_queue_unref(queues[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_events_for_plain_and_hybrid_cpus),
        cmocka_unit_test(test_big_and_little_pmus_are_asked_by_their_own_types_and_codes),
        cmocka_unit_test(test_intels_hybrid_pmus_keep_the_generic_events),
        cmocka_unit_test(test_guests_are_left_out_unless_the_pmu_refuses_that),
        cmocka_unit_test(test_a_pmu_that_can_exclude_nothing_still_counts),
        cmocka_unit_test(test_multiplexed_groups_are_scaled_and_hybrid_ones_are_summed),
        cmocka_unit_test(test_a_group_gives_ipc_and_a_move_is_counted),
        cmocka_unit_test(test_counters_that_are_absent_or_stay_at_zero_leave_ipc_unknown),
        cmocka_unit_test(test_a_thread_that_switches_fast_is_counted_in_short_windows),
        cmocka_unit_test(test_a_thread_that_may_not_be_counted_gets_no_counter_and_loses_any),
        cmocka_unit_test(test_few_descriptors_and_constant_churn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
