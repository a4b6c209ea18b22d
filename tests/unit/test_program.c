/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Examining other people's programs, away from the tick. */
#include "tests/unit/check.h"

#include <semaphore.h>

#include "base/clock.h"
#include "daemon/service/program.h"
#include "daemon/service/workers.h"

#define LONG_PATIENCE_USEC (60 * USEC_PER_SEC)

static void assert_script(const char *name, const char *words, const char *expected)
{
    g_autofree char *command = g_strdup(words);
    for (size_t i = 0; words[i]; i++)
        command[i] = words[i] == ' ' ? '\0' : words[i];
    assert_string_equal(program_find_script(name, command, strlen(words) + 1) ?: "", expected);
}

static void test_which_argument_is_the_script(void **state)
{
    assert_script("python3", "/usr/bin/python3 -u -X dev job.py input", "job.py");
    assert_script("java", "java -cp lib -jar shop.jar", "shop.jar");
    assert_script("report", "/usr/bin/awk -f /srv/report", "/srv/report");
    assert_script("python3", "python3 -c pass", "");
    assert_script("gzip", "gzip job.py", "");
}

static void await_permission(void *semaphore)
{
    sem_wait(semaphore);
}

static void count(void *job, void *finished)
{
    ++*(int *)finished;
}

static void keep(gpointer job)
{
}

static void test_one_users_stalled_read_delays_nobody_else(void **state)
{
    static const JobKind kind = {await_permission, count, keep};
    static sem_t stalled;
    static sem_t ready;
    assert_int_equal(sem_init(&stalled, 0, 0) | sem_init(&ready, 0, 1), 0);
    Workers *workers = workers_new();
    int finished = 0;
    assert_true(workers_submit(workers, 1000, &kind, &stalled));
    workers_collect(workers, USEC_PER_MSEC, &finished);
    assert_int_equal(finished, 0);

    assert_true(workers_submit(workers, 1001, &kind, &ready));
    workers_collect(workers, LONG_PATIENCE_USEC, &finished);
    assert_int_equal(finished, 1);

    int queued = 0;
    while (queued < 100000 && workers_submit(workers, 1000, &kind, &ready))
        queued++;
    assert_in_range(queued, 1, 10000);
    workers_free(workers);
    sem_post(&stalled);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_which_argument_is_the_script),
        cmocka_unit_test(test_one_users_stalled_read_delays_nobody_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
