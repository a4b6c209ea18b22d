/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/unit/check.h"

#include <sched.h>

#include "base/cgroup.h"
#include "base/proc.h"
#include "base/text.h"

static char *stat_line(const char *name, int policy)
{
    return g_strdup_printf(
        "4711 (%s) S 17 4711 99 0 -1 4194304 1 0 0 0 5 6 0 0 15 -5 1 0 123456 1000 10 "
        "18446744073709551615 1 2 140737488345000 0 0 0 0 0 0 0 0 0 17 3 0 %d 0 0 0 1 2 3 4 5 6 7 0\n",
        name, policy);
}

static char *random_name(GRand *random)
{
    static const char awkward[] = ")( \n\"\\R1\xff\xe2\x80\xae\x1b";
    char *name = g_malloc0(THREAD_NAME_SIZE);
    for (int i = g_rand_int_range(random, 0, THREAD_NAME_SIZE) - 1; i >= 0; i--)
        name[i] = (char)(g_rand_boolean(random) ? awkward[g_rand_int_range(random, 0, sizeof awkward - 1)]
                                                : g_rand_int_range(random, 1, 256));
    return name;
}

static void test_no_name_shifts_the_fields_of_stat(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(PROPERTY_SEED);
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        g_autofree char *name = round == 0 ? g_strdup("a) R 1 (b") : random_name(random);
        g_autofree char *line = stat_line(name, SCHED_OTHER);
        ProcStat stat;
        assert_true(proc_parse_stat(line, &stat));
        assert_string_equal(stat.name, name);
        assert_int_equal(stat.id.tid, 4711);
        assert_int_equal(stat.id.start_ticks, 123456);
        assert_int_equal(stat.state, 'S');
        assert_int_equal(stat.parent, 17);
        assert_int_equal(stat.session, 99);
        assert_int_equal(stat.nice, -5);
        assert_int_equal(stat.cpu, 3);
        assert_int_equal(stat.stack_address, 140737488345000);
        assert_false(stat.realtime || stat.kernel_thread);
    }
}

static void test_stat_that_is_cut_short_is_refused(void **state)
{
    g_autofree char *line = stat_line("sh", SCHED_DEADLINE);
    size_t needed = (size_t)(strstr(line, " 3 0 6 ") - line) + strlen(" 3 0 6");
    for (size_t length = 0; length <= strlen(line); length++) {
        g_autofree char *start = g_strndup(line, length);
        ProcStat stat = {0};
        assert_int_equal(proc_parse_stat(start, &stat), length >= needed);
        assert_int_equal(stat.realtime, length >= needed);
    }
}

static void test_names_become_safe_text(void **state)
{
    static const char *const cases[][2] = {
        {"a\nb", "a\\x0ab"},        {"a\xff", "a\\xff"},     {"\x1b[2J", "\\x1b[2J"},
        {"<b>\"", "<b>\""},         {"gr\xc3\xbcn", "grün"}, {"cut\xe2\x82", "cut\\xe2\\x82"},
        {"\xc2\x9b", "\\xc2\\x9b"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *safe = text_safe(cases[i][0]);
        assert_string_equal(safe, cases[i][1]);
    }
    g_autoptr(GRand) random = g_rand_new_with_seed(PROPERTY_SEED);
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        g_autofree char *name = random_name(random);
        g_autofree char *safe = text_safe(name);
        g_autofree char *again = text_safe(safe);
        assert_true(g_utf8_validate(safe, -1, NULL));
        assert_false(g_regex_match_simple("[\\p{Cc}\\p{Cf}]", safe, 0, 0));
        assert_string_equal(again, safe);
    }
}

static void test_a_key_counts_only_at_the_start_of_a_line(void **state)
{
    uint64_t value = 0;
    const char *text = "Name:\tTgid: 1\nnonvoluntary_ctxt_switches:\t7\nvoluntary_ctxt_switches:\t9\nTgid:\t42\n";
    assert_true(proc_find_number(text, "Tgid", &value));
    assert_int_equal(value, 42);
    assert_true(proc_find_number(text, "voluntary_ctxt_switches", &value));
    assert_int_equal(value, 9);
    assert_false(proc_find_number(text, "voluntary", &value));
}

static void test_cgroups_of_both_versions(void **state)
{
    g_auto(Cgroups) unified = {0};
    cgroups_parse("0::/system.slice/a:b.service/payload\n", &unified);
    assert_string_equal(unified.unified, "/system.slice/a:b.service/payload");
    assert_null(unified.cpuset);
    g_autofree char *unit = cgroup_unit(unified.unified);
    assert_string_equal(unit, "a:b.service");
    g_autofree char *outer = cgroup_unit("/a.slice/a-b.slice/ci.service/job-7.scope");
    assert_string_equal(outer, "ci.service");
    assert_null(cgroup_unit("/docker/ci.service"));

    g_auto(Cgroups) legacy = {0};
    cgroups_parse("9:name=systemd:/x.scope\n3:cpuset:/pinned\n2:cpu,cpuacct:/limited\n0::/\n", &legacy);
    assert_string_equal(legacy.unified, "/x.scope");
    assert_string_equal(legacy.cpuset, "/pinned");
    assert_string_equal(legacy.cpu, "/limited");

    assert_true(cgroup_contains("/", "/a"));
    assert_true(cgroup_contains("/a", "/a/b"));
    assert_false(cgroup_contains("/a", "/ab"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_no_name_shifts_the_fields_of_stat),
        cmocka_unit_test(test_stat_that_is_cut_short_is_refused),
        cmocka_unit_test(test_names_become_safe_text),
        cmocka_unit_test(test_a_key_counts_only_at_the_start_of_a_line),
        cmocka_unit_test(test_cgroups_of_both_versions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
