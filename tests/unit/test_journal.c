/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/unit/check.h"

#include "daemon/lease/journal.h"

#define HOLDS 6

static void parse(const char *text, size_t length, JournalContent *content)
{
    g_autofree char *copy = g_malloc0(length + 1);
    memcpy(copy, text, length);
    assert_true(journal_parse(copy, length, content, NULL));
}

static GString *random_journal(GRand *random)
{
    GString *text = g_string_new(NULL);
    for (int i = 0; i < HOLDS; i++) {
        CpuSet mask = random_cpus(random);
        CpuSet release = random_cpus(random);
        Hold hold = {{i + 1, g_rand_int(random)},
                     g_rand_int_range(random, 1, 4194304),
                     &mask,
                     &release,
                     g_rand_int(random),
                     g_rand_boolean(random) ? HOLD_OPEN : g_rand_int(random) + UINT64_C(1),
                     g_rand_int_range(random, 0, 4194304),
                     g_rand_int(random),
                     (uint64_t)g_rand_int(random) << 16};
        journal_format_hold(text, &hold);
    }
    return text;
}

static void assert_all_were_written(const JournalContent *content, const GString *original)
{
    for (guint i = 0; i < content->holds->len; i++) {
        g_autoptr(GString) line = g_string_new(NULL);
        journal_format_hold(line, content->holds->pdata[i]);
        assert_mentions(original->str, line->str);
    }
}

static void test_version_1_opens(void **state)
{
    g_autofree char *text = read_sample("journal-v1");
    g_auto(JournalContent) content = {0};
    parse(text, strlen(text), &content);
    assert_int_equal(content.damaged_lines, 0);
    assert_int_equal(content.pid_namespace, 4026531836);
    assert_int_equal(content.holds->len, 2);
    const Hold *ended = content.holds->pdata[0];
    const Hold *open = content.holds->pdata[1];
    assert_int_equal(ended->until_ticks, 5300);
    assert_cpus(ended->mask, "0-3");
    assert_true(thread_id_equal(open->thread, (ThreadId){4712, 5000}));
    assert_int_equal(open->pid, 4711);
    assert_int_equal(open->since_ticks, 5300);
    assert_int_equal(open->until_ticks, HOLD_OPEN);
    assert_cpus(open->mask, "4-7,12");
    assert_int_equal(cpuset_count(open->release), CPUSET_CAPACITY);
}

static void test_a_journal_cut_anywhere_keeps_its_whole_lines(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(PROPERTY_SEED);
    g_autoptr(GString) text = random_journal(random);
    guint whole = 0;
    for (size_t length = 0; length <= text->len; length++) {
        whole += text->str[length] == '\n';
        g_auto(JournalContent) content = {0};
        parse(text->str, length, &content);
        assert_int_equal(content.holds->len, whole);
        assert_all_were_written(&content, text);
    }
    assert_int_equal(whole, HOLDS);
}

static void test_a_damaged_byte_costs_at_most_two_lines_and_invents_none(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(PROPERTY_SEED);
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        g_autoptr(GString) text = random_journal(random);
        g_autoptr(GString) damaged = g_string_new(text->str);
        damaged->str[g_rand_int_range(random, 0, (int)text->len)] = (char)g_rand_int_range(random, 0, 256);
        g_auto(JournalContent) content = {0};
        parse(damaged->str, damaged->len, &content);
        assert_in_range(content.holds->len, HOLDS - 2, HOLDS);
        assert_all_were_written(&content, text);
    }
}

static void test_our_mask_is_known_through_changes_of_the_cpuset(void **state)
{
    static const char *const cases[][2] = {{"0-7", "0-3"}, {"2-5", "2-3"}, {"4-7", "4-7"}};
    CpuSet requested = cpus_of("0-3");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        CpuSet cpuset = cpus_of(cases[i][0]);
        CpuSet effective;
        hold_effective_mask(&requested, &cpuset, &effective);
        assert_cpus(&effective, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_version_1_opens),
        cmocka_unit_test(test_a_journal_cut_anywhere_keeps_its_whole_lines),
        cmocka_unit_test(test_a_damaged_byte_costs_at_most_two_lines_and_invents_none),
        cmocka_unit_test(test_our_mask_is_known_through_changes_of_the_cpuset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
