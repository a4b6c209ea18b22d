/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/unit/check.h"

#include "base/thread.h"

#define TIDS 4

/* So few tids that a round often touches one twice, or under a new start time, and leaves another out. */
static void test_a_sweep_keeps_just_the_threads_touched_since_the_last(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(PROPERTY_SEED);
    ThreadTable *table = thread_table_new(sizeof(ThreadRecord), NULL, NULL);
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        bool touched[TIDS + 1] = {false};
        for (int left = g_rand_int_range(random, 0, 2 * TIDS); left > 0; left--) {
            ThreadId thread = {g_rand_int_range(random, 1, TIDS + 1), g_rand_boolean(random)};
            thread_table_touch(table, thread);
            touched[thread.tid] = true;
        }
        thread_table_sweep(table);
        for (pid_t tid = 1; tid <= TIDS; tid++)
            assert_int_equal(thread_table_find(table, tid) != NULL, touched[tid]);
    }
    thread_table_free(table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_sweep_keeps_just_the_threads_touched_since_the_last),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
