/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/unit/check.h"

#include "base/clock.h"
#include "daemon/engine/pace.h"

#define INTERVAL_USEC (50 * USEC_PER_MSEC)
#define SLEEP_USEC (5 * USEC_PER_SEC)

/* Two CPUs whose work never changes. */
typedef struct {
    double busy;
    double switches_per_second;
    guint threads;
    bool is_holding;
    Decision decision;
    double messages_per_second; /* of each thread */
} Host;

typedef struct {
    double ticks;     /* a second */
    double shares[3]; /* of the time, by Probes */
} Looking;

static void tick(Pacer *pacer, Snapshot *snapshot, uint64_t span_usec, Host host)
{
    g_autoptr(GArray) actions = array_new(Action);
    host.decision.actions = actions;
    snapshot_begin(snapshot, snapshot->time_usec + span_usec);
    snapshot->traced = true;
    snapshot->unsettled = host.is_holding;
    snapshot->wakes_unsampled = pacer->probes != PROBES_ALL;
    g_array_set_size(snapshot->threads, host.threads);
    ARRAY_FOREACH (ThreadSample, thread, snapshot->threads)
        thread->messages = (uint32_t)(host.messages_per_second * usec_to_seconds(span_usec));
    ARRAY_FOREACH (CpuSample, cpu, snapshot->cpus) {
        cpu->mean_queue = (float)host.busy;
        cpu->idle_ns = (uint64_t)((1 - host.busy) * (double)span_usec * NSEC_PER_USEC);
        cpu->switches =
            (uint64_t)((pacer->probes != PROBES_NONE) * host.switches_per_second * usec_to_seconds(span_usec));
    }
    pacer_update(pacer, snapshot, &host.decision, INTERVAL_USEC);
}

static Looking watch_for_ten_minutes(Host host)
{
    Pacer pacer = PACER_INIT;
    g_autoptr(Snapshot) snapshot = snapshot_new(2);
    Looking looking = {0};
    for (uint64_t rest_usec = INTERVAL_USEC; snapshot->time_usec < 600 * USEC_PER_SEC; rest_usec = pacer.rest_usec) {
        tick(&pacer, snapshot, rest_usec, host);
        looking.ticks += 1.0 / 600;
        looking.shares[pacer.probes] += usec_to_seconds(pacer.rest_usec) / 600;
    }
    return looking;
}

static void test_probes_that_cost_little_stay_and_dear_ones_come_only_for_a_look(void **state)
{
    Host host = {1, 500, 3, .decision.futile = true};
    assert_true(watch_for_ten_minutes(host).shares[PROBES_ALL] > 0.99);
    host.switches_per_second = 100000;
    Looking looking = watch_for_ten_minutes(host);
    assert_float_equal(looking.shares[PROBES_ALL], 0.025, 0.01);
    assert_true(looking.shares[PROBES_SWITCHES] == 0 && looking.ticks < 4);
    host.is_holding = true;
    assert_true(watch_for_ten_minutes(host).shares[PROBES_NONE] == 0);
}

static void test_endless_news_is_followed_only_as_far_as_the_budget_goes(void **state)
{
    Host host = {1, 100000, 3, .decision = {.futile = true, .has_news = true}};
    assert_float_equal(watch_for_ten_minutes(host).shares[PROBES_ALL], 0.1, 0.02);
    host.switches_per_second = 500;
    assert_float_equal(watch_for_ten_minutes(host).ticks, 20, 0.1);
}

static void test_messages_that_need_no_switch_or_packet_are_paid_for_too(void **state)
{
    Host host = {1, 500, 3, .decision.has_news = true, .messages_per_second = 500000};
    /* The probes then take 7.5% of the two CPUs, and the budget is 0.3%. */
    assert_true(watch_for_ten_minutes(host).shares[PROBES_ALL] < 0.06);
}

static void test_many_threads_or_little_work_lengthen_the_rest(void **state)
{
    assert_float_equal(watch_for_ten_minutes((Host){1, 100, 3, true}).ticks, 8, 0.1);
    assert_true(watch_for_ten_minutes((Host){1, 100, 1000, true}).ticks < 2);
    assert_true(watch_for_ten_minutes((Host){0.05, 100, 3, true}).ticks < 2);
}

static void test_a_daemon_that_is_roused_looks_for_a_while_before_it_sleeps_again(void **state)
{
    const Host idle = {.decision = {.dormant = true, .futile = true}};
    Pacer pacer = PACER_INIT;
    g_autoptr(Snapshot) snapshot = snapshot_new(2);
    tick(&pacer, snapshot, INTERVAL_USEC, idle);
    tick(&pacer, snapshot, SLEEP_USEC, idle);
    assert_int_equal(pacer.rest_usec, SLEEP_USEC);
    tick(&pacer, snapshot, USEC_PER_SEC, idle);
    for (int count = 0; count < 5; count++) {
        assert_int_equal(pacer.rest_usec, INTERVAL_USEC);
        tick(&pacer, snapshot, INTERVAL_USEC, idle);
    }
    assert_int_equal(pacer.rest_usec, SLEEP_USEC);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_probes_that_cost_little_stay_and_dear_ones_come_only_for_a_look),
        cmocka_unit_test(test_endless_news_is_followed_only_as_far_as_the_budget_goes),
        cmocka_unit_test(test_messages_that_need_no_switch_or_packet_are_paid_for_too),
        cmocka_unit_test(test_many_threads_or_little_work_lengthen_the_rest),
        cmocka_unit_test(test_a_daemon_that_is_roused_looks_for_a_while_before_it_sleeps_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
