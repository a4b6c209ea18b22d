/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/unit/check.h"

#include <errno.h>
#include <math.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/stint.h"

static void test_a_time_that_is_out_of_range_saturates(void **state)
{
    assert_int_equal(seconds_to_usec(1.5), 1500000);
    assert_int_equal(seconds_to_usec(-1), 0);
    assert_int_equal(seconds_to_usec(NAN), 0);
    assert_int_equal(seconds_to_usec(INFINITY), USEC_PER_SEC * 365 * 24 * 3600);
}

/* Of the thread, while it does a millisecond of work. */
static long count_sleeps(void)
{
    struct rusage before;
    struct rusage after;
    getrusage(RUSAGE_THREAD, &before);
    for (uint64_t end = clock_read_usec(CLOCK_THREAD_CPUTIME_ID) + USEC_PER_MSEC;
         clock_read_usec(CLOCK_THREAD_CPUTIME_ID) < end;) {
        errno = EINPROGRESS;
        stint_end_if_long();
        assert_int_equal(errno, EINPROGRESS);
    }
    getrusage(RUSAGE_THREAD, &after);
    return after.ru_nvcsw - before.ru_nvcsw;
}

static void test_long_work_sleeps_between_stints_only_where_that_is_wanted(void **state)
{
    long sleeps = 0;
    /* On a crowded machine, a try can be kept from running until the time for breaks is over. */
    for (int try = 0; try < 20 && sleeps < 2; try++) {
        stints_begin(true);
        sleeps = count_sleeps();
    }
    assert_true(sleeps >= 2);
    stints_end();
    assert_int_equal(count_sleeps(), 0);
    stints_begin(false);
    assert_int_equal(count_sleeps(), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_time_that_is_out_of_range_saturates),
        cmocka_unit_test(test_long_work_sleeps_between_stints_only_where_that_is_wanted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
