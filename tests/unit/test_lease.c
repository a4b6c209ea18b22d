/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Leases on this test's own thread. */
#include "tests/unit/check.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/cgroup.h"
#include "base/proc.h"
#include "daemon/lease/journal.h"
#include "daemon/lease/lease.h"
#include "daemon/lease/runtime.h"

#define ABSENT_CPU (CPUSET_CAPACITY - 1)

typedef struct {
    char *directory;
    LeaseTable *leases;
    CpuSet original;
    CpuSet first;
    CpuSet second;
    LeaseRequest request;
} Fixture;

static int set_up(void **state)
{
    Fixture *fixture = *state = g_new0(Fixture, 1);
    ProcStat self;
    assert_true(proc_read_stat(getpid(), &self) && proc_read_affinity(0, &fixture->original));
    int first = cpuset_next(&fixture->original, 0);
    cpuset_add(&fixture->first, first);
    cpuset_add(&fixture->second, cpuset_next(&fixture->original, first + 1));
    fixture->directory = g_dir_make_tmp("plbd-XXXXXX", NULL);
    fixture->leases = lease_table_open(fixture->directory, NULL);
    fixture->request = (LeaseRequest){self.id, getpid(), &fixture->first, &fixture->original};
    return 0;
}

static int tear_down(void **state)
{
    Fixture *fixture = *state;
    assert_true(lease_restore(fixture->leases, NULL) && hold_set_mask(0, &fixture->original));
    assert_int_equal(rmdir(fixture->directory), 0);
    lease_table_free(fixture->leases);
    g_free(fixture->directory);
    g_free(fixture);
    return 0;
}

static Fixture *with_two_cpus(void **state)
{
    Fixture *fixture = *state;
    if (cpuset_is_empty(&fixture->second)) {
        print_message("a lease needs two CPUs\n");
        skip();
    }
    return fixture;
}

static void assert_mask(const CpuSet *expected)
{
    CpuSet mask;
    assert_true(proc_read_affinity(0, &mask));
    assert_memory_equal(&mask, expected, sizeof mask);
}

static void test_hold_move_and_release(void **state)
{
    Fixture *fixture = with_two_cpus(state);
    assert_true(lease_take(fixture->leases, &fixture->request, NULL));
    assert_mask(&fixture->first);
    fixture->request.home = &fixture->second;
    assert_true(lease_take(fixture->leases, &fixture->request, NULL));
    assert_mask(&fixture->second);
    lease_release(fixture->leases, fixture->request.thread);
    assert_mask(&fixture->original);
}

static void test_a_mask_is_replaced_only_if_it_is_still_the_one_that_was_seen(void **state)
{
    Fixture *fixture = with_two_cpus(state);
    assert_true(hold_set_mask(0, &fixture->second));
    assert_false(hold_replace_mask(getpid(), &fixture->original, &fixture->first));
    assert_int_equal(errno, EAGAIN);
    assert_mask(&fixture->second);
    assert_true(hold_replace_mask(getpid(), &fixture->second, &fixture->first));
    assert_mask(&fixture->first);
}

static void test_a_thread_with_its_whole_cpuset_is_released_to_every_cpu(void **state)
{
    Fixture *fixture = with_two_cpus(state);
    g_auto(Cgroups) cgroups = {0};
    CpuSet cpuset;
    assert_true(cgroups_read(getpid(), &cgroups));
    cgroups_effective_cpus(&cgroups, &cpuset);
    assert_true(hold_set_mask(0, &cpuset));
    fixture->request.original = &cpuset;
    assert_true(lease_take(fixture->leases, &fixture->request, NULL));

    g_auto(JournalContent) content = {0};
    assert_true(journal_read(fixture->directory, &content, NULL));
    assert_int_equal(cpuset_count(((Hold *)content.holds->pdata[0])->release), CPUSET_CAPACITY);
}

static void test_a_thread_with_less_is_released_to_that(void **state)
{
    Fixture *fixture = with_two_cpus(state);
    assert_true(hold_set_mask(0, &fixture->second));
    fixture->request.original = &fixture->second;
    assert_true(lease_take(fixture->leases, &fixture->request, NULL));
    lease_release(fixture->leases, fixture->request.thread);
    assert_mask(&fixture->second);
}

/* A CPU that this machine lacks is to the kernel like one that the cpuset has just lost. */
static void test_a_cpuset_that_shrinks_before_the_syscall_is_routine(void **state)
{
    Fixture *fixture = with_two_cpus(state);
    CpuSet home = {0};
    cpuset_add(&home, ABSENT_CPU);
    fixture->request.home = &home;
    GError *error = NULL;
    assert_false(lease_take(fixture->leases, &fixture->request, &error));
    assert_null(error);
    assert_mask(&fixture->original);

    cpuset_unite(&home, &fixture->first);
    assert_true(lease_take(fixture->leases, &fixture->request, NULL));
    assert_mask(&fixture->first);
    assert_true(lease_verify(fixture->leases, fixture->request.thread));
    lease_release(fixture->leases, fixture->request.thread);
    assert_mask(&fixture->original);
}

static void test_a_mask_set_since_the_decision_is_the_owners(void **state)
{
    Fixture *fixture = with_two_cpus(state);
    assert_true(hold_set_mask(0, &fixture->second));
    assert_false(lease_take(fixture->leases, &fixture->request, NULL));
    assert_mask(&fixture->second);
}

static void test_a_reused_tid_is_neither_held_nor_restored(void **state)
{
    Fixture *fixture = with_two_cpus(state);
    fixture->request.thread.start_ticks--;
    assert_false(lease_take(fixture->leases, &fixture->request, NULL));
    assert_mask(&fixture->original);

    /* The newcomer is in another process, and has by chance the very mask that its predecessor had. */
    Hold hold = {fixture->request.thread, INT32_MAX, &fixture->first, &fixture->original, .until_ticks = HOLD_OPEN};
    Journal *journal = journal_new(fixture->directory);
    assert_true(journal_append(journal, &hold, NULL) && hold_set_mask(0, &fixture->first));
    journal_free(journal);
    uint64_t restored = 0;
    assert_true(runtime_restore(fixture->directory, &restored, NULL));
    assert_int_equal(restored, 0);
    assert_mask(&fixture->first);
}

static void test_without_a_journal_no_lease_is_taken_but_releases_go_on(void **state)
{
    Fixture *fixture = with_two_cpus(state);
    assert_true(lease_take(fixture->leases, &fixture->request, NULL));
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, limit.rlim_max});
    g_autoptr(GError) error = NULL;
    fixture->request.home = &fixture->second;
    bool moved = lease_take(fixture->leases, &fixture->request, &error);
    bool stayed = hold_is_carried(getpid(), &fixture->first);
    lease_release(fixture->leases, fixture->request.thread);
    setrlimit(RLIMIT_FSIZE, &limit);
    assert_true(!moved && stayed);
    assert_mentions(error->message, "cannot write");
    assert_mask(&fixture->original);
}

/* Each line that the repair writes may be the last before a kill. */
static void test_a_kill_during_a_repair_leaves_the_child_to_the_restore(void **state)
{
    Fixture *fixture = with_two_cpus(state);
    assert_true(lease_take(fixture->leases, &fixture->request, NULL));
    fixture->request.home = &fixture->second;
    assert_true(lease_take(fixture->leases, &fixture->request, NULL));
    pid_t child = fork();
    if (child == 0)
        _exit((int)sleep(10));
    lease_repair_child(fixture->leases, &(Birth){.parent = getpid(), .child = child, .cpu_count = 1});
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);

    g_auto(JournalContent) content = {0};
    assert_true(journal_read(fixture->directory, &content, NULL));
    assert_int_equal(content.holds->len, 4);
    const Hold *first_of_child = content.holds->pdata[2];
    assert_int_equal(first_of_child->thread.tid, child);
    assert_true(cpuset_equal(first_of_child->mask, &fixture->second));
}

static void test_observing_changes_and_writes_nothing(void **state)
{
    Fixture *fixture = with_two_cpus(state);
    fixture->request.kind = LEASE_PAPER;
    assert_true(lease_take(fixture->leases, &fixture->request, NULL));
    assert_true(lease_find(fixture->leases, fixture->request.thread, NULL));
    assert_mask(&fixture->original);
    assert_false(runtime_has_journal(fixture->directory));
}

#define lease_test(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

typedef struct {
    _Atomic bool forking;
    _Atomic bool restored;
    _Atomic int narrowed;
} Family;

/* Its address space is so large that it is nearly always in a fork. Each child lives a moment, and then tells. */
G_GNUC_NORETURN static void keep_forking(Family *family, const CpuSet *original)
{
    const size_t bytes = 512 << 20;
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, bytes, MADV_NOHUGEPAGE);
    memset(memory, 1, bytes);
    signal(SIGCHLD, SIG_IGN);
    alarm(60);
    family->forking = true;
    while (fork() != 0)
        continue;
    g_usleep(200000);
    bool restored = family->restored;
    CpuSet mask;
    family->narrowed += restored && proc_read_affinity(0, &mask) && !cpuset_equal(&mask, original);
    _exit(0);
}

static void test_an_heir_that_is_forking_as_it_is_repaired_passes_nothing_on(void **state)
{
    Fixture *fixture = with_two_cpus(state);
    Family *family = mmap(NULL, sizeof *family, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(lease_take(fixture->leases, &fixture->request, NULL));
    pid_t child = fork();
    if (child == 0)
        keep_forking(family, &fixture->original);
    while (!family->forking)
        g_usleep(1000);
    family->restored = lease_restore(fixture->leases, NULL);
    g_usleep(500000);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_true(family->restored);
    assert_int_equal(family->narrowed, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        lease_test(test_hold_move_and_release),
        lease_test(test_a_mask_is_replaced_only_if_it_is_still_the_one_that_was_seen),
        lease_test(test_a_thread_with_its_whole_cpuset_is_released_to_every_cpu),
        lease_test(test_a_thread_with_less_is_released_to_that),
        lease_test(test_a_cpuset_that_shrinks_before_the_syscall_is_routine),
        lease_test(test_a_mask_set_since_the_decision_is_the_owners),
        lease_test(test_a_reused_tid_is_neither_held_nor_restored),
        lease_test(test_without_a_journal_no_lease_is_taken_but_releases_go_on),
        lease_test(test_a_kill_during_a_repair_leaves_the_child_to_the_restore),
        lease_test(test_observing_changes_and_writes_nothing),
        lease_test(test_an_heir_that_is_forking_as_it_is_repaired_passes_nothing_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
