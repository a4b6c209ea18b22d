/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/unit/check.h"

#include "base/clock.h"
#include "daemon/engine/pace.h"

#define INTERVAL_USEC (50 * USEC_PER_MSEC)
#define SLEEP_USEC (5 * USEC_PER_SEC)

/* Gives the rest after a tick that comes `span_usec` after the last, and takes no action. */
static uint64_t rest_after_tick(Pacer *pacer, Snapshot *snapshot, uint64_t span_usec, Decision decision)
{
    g_autoptr(GArray) actions = array_new(Action);
    decision.actions = actions;
    snapshot_begin(snapshot, snapshot->time_usec + span_usec);
    snapshot->traced = true;
    pacer_update(pacer, snapshot, &decision);
    return pacer_rest_usec(pacer, INTERVAL_USEC, true);
}

static uint64_t rest_after_empty_tick(Pacer *pacer, Snapshot *snapshot, uint64_t span_usec)
{
    return rest_after_tick(pacer, snapshot, span_usec, (Decision){.dormant = true, .futile = true});
}

static void test_ticks_are_sparse_while_all_that_is_busy_is_ruled_out(void **state)
{
    Pacer pacer = {0};
    g_autoptr(Snapshot) snapshot = snapshot_new(2);
    const Decision futile = {.futile = true};
    for (int round = 0; round < 2; round++) {
        assert_int_equal(rest_after_tick(&pacer, snapshot, INTERVAL_USEC, (Decision){0}), INTERVAL_USEC);
        for (int tick = 0; tick < 5; tick++)
            assert_int_equal(rest_after_tick(&pacer, snapshot, INTERVAL_USEC, futile), INTERVAL_USEC);
        assert_int_equal(rest_after_tick(&pacer, snapshot, INTERVAL_USEC, futile), 900 * USEC_PER_MSEC);
    }
}

static void test_a_server_that_is_ruled_out_is_looked_at_ever_more_seldom(void **state)
{
    Pacer pacer = {0};
    g_autoptr(Snapshot) snapshot = snapshot_new(2);
    const Decision futile = {.futile = true, .has_server = true};
    for (int tick = 0; tick < 6; tick++)
        assert_int_equal(rest_after_tick(&pacer, snapshot, INTERVAL_USEC, futile), INTERVAL_USEC);
    const uint64_t rests_msec[] = {900, 1200, 2400, 4800, 8000, 8000};
    uint64_t rest_usec = INTERVAL_USEC;
    for (size_t i = 0; i < G_N_ELEMENTS(rests_msec); i++) {
        rest_usec = rest_after_tick(&pacer, snapshot, rest_usec, futile);
        assert_int_equal(rest_usec, rests_msec[i] * USEC_PER_MSEC);
        assert_int_equal(pacer.pace, PACE_DETACHED);
    }
    assert_int_equal(rest_after_tick(&pacer, snapshot, rest_usec, (Decision){.has_server = true}), INTERVAL_USEC);
}

static void test_a_flood_of_packets_is_traced_only_as_far_as_it_must_be(void **state)
{
    Pacer pacer = {0};
    g_autoptr(Snapshot) snapshot = snapshot_new(2);
    g_autoptr(GArray) actions = array_new(Action);
    int sampled = 0;
    for (int tick = 0; tick <= 240; tick++) {
        bool is_held = tick < 240;
        snapshot_begin(snapshot, snapshot->time_usec + INTERVAL_USEC);
        snapshot->traced = snapshot->lingering = true;
        snapshot->unsettled = is_held;
        snapshot->wakes_unsampled = pacer.skips_wakes;
        g_array_index(snapshot->cpus, CpuSample, 1).packets = pacer.skips_wakes ? 0 : 5000;
        pacer_update(&pacer, snapshot, &(Decision){.actions = actions, .futile = !is_held});
        sampled += tick > 40 && !snapshot->wakes_unsampled;
    }
    /* Once a second, and no longer at all once it has been let go. */
    assert_in_range(sampled, 9, 11);
    assert_int_equal(pacer.pace, PACE_DETACHED);
}

static void test_a_daemon_that_is_roused_looks_for_a_while_before_it_sleeps_again(void **state)
{
    Pacer pacer = {0};
    g_autoptr(Snapshot) snapshot = snapshot_new(2);
    assert_int_equal(rest_after_empty_tick(&pacer, snapshot, INTERVAL_USEC), SLEEP_USEC);
    assert_int_equal(rest_after_empty_tick(&pacer, snapshot, SLEEP_USEC), SLEEP_USEC);

    assert_int_equal(rest_after_empty_tick(&pacer, snapshot, USEC_PER_SEC), INTERVAL_USEC);
    for (int tick = 0; tick < 5; tick++)
        assert_int_equal(rest_after_empty_tick(&pacer, snapshot, INTERVAL_USEC), INTERVAL_USEC);
    assert_int_equal(rest_after_empty_tick(&pacer, snapshot, INTERVAL_USEC), SLEEP_USEC);
}

static void test_rotations_alone_do_not_keep_the_pace_up(void **state)
{
    g_autoptr(Snapshot) snapshot = snapshot_new(2);
    g_autoptr(GArray) actions = g_array_set_size(array_new(Action), 1);
    const Reason reasons[] = {REASON_ROTATED, REASON_SPREAD};
    const uint64_t rests_usec[] = {150 * USEC_PER_MSEC, INTERVAL_USEC};
    for (size_t i = 0; i < G_N_ELEMENTS(reasons); i++) {
        Pacer pacer = {0};
        g_array_index(actions, Action, 0).reason = reasons[i];
        for (int tick = 0; tick < 50; tick++) {
            snapshot_begin(snapshot, snapshot->time_usec + INTERVAL_USEC);
            snapshot->traced = true;
            snapshot->unsettled = true;
            pacer_update(&pacer, snapshot, &(Decision){.actions = actions});
        }
        assert_int_equal(pacer_rest_usec(&pacer, INTERVAL_USEC, true), rests_usec[i]);
    }
}

static void test_long_queues_lengthen_the_calm_rest(void **state)
{
    Pacer pacer = {0};
    g_autoptr(Snapshot) snapshot = snapshot_new(2);
    g_autoptr(GArray) actions = array_new(Action);
    for (int tick = 0; tick < 50; tick++) {
        snapshot_begin(snapshot, snapshot->time_usec + INTERVAL_USEC);
        snapshot->traced = true;
        g_array_index(snapshot->cpus, CpuSample, 0).queue = 1000;
        pacer_update(&pacer, snapshot, &(Decision){.actions = actions});
    }
    assert_int_equal(pacer_rest_usec(&pacer, INTERVAL_USEC, true), 600 * USEC_PER_MSEC);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_long_queues_lengthen_the_calm_rest),
        cmocka_unit_test(test_rotations_alone_do_not_keep_the_pace_up),
        cmocka_unit_test(test_ticks_are_sparse_while_all_that_is_busy_is_ruled_out),
        cmocka_unit_test(test_a_server_that_is_ruled_out_is_looked_at_ever_more_seldom),
        cmocka_unit_test(test_a_flood_of_packets_is_traced_only_as_far_as_it_must_be),
        cmocka_unit_test(test_a_daemon_that_is_roused_looks_for_a_while_before_it_sleeps_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
