/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The BPF programs' reasoning, on made-up readings from kernels that the lab does not boot. */
#include "tests/unit/check.h"

#include "kpatch/balance_timing.h"
#include "kpatch/bpf/context.h"
#include "kpatch/bpf/refusal.h"

static void test_interrupt_context_before_7_3(void **state)
{
    assert_int_equal(context_of(0x00010002, 0, false), CONTEXT_HARDIRQ);
    assert_int_equal(context_of(0x00100000, 0, false), CONTEXT_HARDIRQ);
    assert_int_equal(context_of(0x00000101, 0, false), CONTEXT_SOFTIRQ);
    /* An interrupt that arrives while a packet is delivered has nothing to do with its sender. */
    assert_int_equal(context_of(0x00010100, 0, false), CONTEXT_HARDIRQ);
    /* A thread that has only disabled soft interrupts, and x86's flag for rescheduling. */
    assert_int_equal(context_of(0x80000203, 0, false), CONTEXT_THREAD);
}

static void test_a_thread_that_disables_interrupts_on_7_3_is_still_a_thread(void **state)
{
    assert_int_equal(context_of(0x80010002, 0, true), CONTEXT_THREAD);
    assert_int_equal(context_of(0x01010002, 0, true), CONTEXT_HARDIRQ);
    assert_int_equal(context_of(0x00010100, 0, true), CONTEXT_SOFTIRQ);
}

static void test_preempt_rt_counts_soft_interrupts_in_the_thread(void **state)
{
    assert_int_equal(context_of(1, 0x100, false), CONTEXT_SOFTIRQ);
    assert_int_equal(context_of(1, 0x200, false), CONTEXT_THREAD);
}

static void test_refusals_before_6_14(void **state)
{
    assert_int_equal(refusal_explain(&(RefusalFacts){.ran_lately = true, .destination_has_queue = true}), BALANCE_HOT);
    assert_int_equal(refusal_explain(&(RefusalFacts){.ran_lately = true, .insisting = true}), BALANCE_REFUSED);
    assert_int_equal(refusal_explain(&(RefusalFacts){.ran_lately = true, .running = true}), BALANCE_RUNNING);
    assert_int_equal(refusal_explain(&(RefusalFacts){.running = true, .pinned = true}), BALANCE_PINNED);
}

static void test_the_later_refusals_are_not_cache_hot(void **state)
{
    RefusalFacts others[] = {{.delayed = true},
                             {.destination_has_queue = true},
                             {.blocked_on_mutex = true},
                             {.would_leave_preferred_llc = true}};
    RefusalFacts hot[] = {
        {0}, {.delayed = true, .moves_load = true}, {.destination_has_queue = true, .has_failed = true}};
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++) {
        others[i].tests_eligibility = others[i].ran_lately = true;
        assert_int_equal(refusal_explain(&others[i]), BALANCE_REFUSED);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(hot); i++) {
        hot[i].tests_eligibility = hot[i].ran_lately = true;
        assert_int_equal(refusal_explain(&hot[i]), BALANCE_HOT);
    }
}

static void test_a_pull_is_forced_after_the_balances_that_must_fail_first(void **state)
{
    struct probe_domain domain = {.jiffies_since_balance = 5,
                                  .interval_msec = 4,
                                  .retry_interval_msec = 2,
                                  .busy_factor = 16,
                                  .cache_nice_tries = 1};
    /* At 250 Hz, a busy CPU balances after 15 jiffies, and then after every 7. At 1000 Hz those are 63 and 31. */
    assert_float_equal(balance_forced_pull_msec(&domain, true, 4, 2), 96, 1e-3);
    assert_float_equal(balance_forced_pull_msec(&domain, true, 1, 2), 120, 1e-3);
    assert_float_equal(balance_forced_pull_msec(&domain, false, 4, 2), 8, 1e-3);
    domain.failures = 3;
    domain.interval_msec = 512;
    assert_float_equal(balance_forced_pull_msec(&domain, true, 4, 2), 180, 1e-3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_pull_is_forced_after_the_balances_that_must_fail_first),
        cmocka_unit_test(test_interrupt_context_before_7_3),
        cmocka_unit_test(test_a_thread_that_disables_interrupts_on_7_3_is_still_a_thread),
        cmocka_unit_test(test_preempt_rt_counts_soft_interrupts_in_the_thread),
        cmocka_unit_test(test_refusals_before_6_14),
        cmocka_unit_test(test_the_later_refusals_are_not_cache_hot),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
