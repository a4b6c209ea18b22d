/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/unit/check.h"

static void test_lists_and_masks(void **state)
{
    static const char *const cases[][2] = {
        {"0x00000002,00000000,00000000", "65"},
        {"0x00000002,,0x0", "65"},
        {"0xff,ffffffff", "0-39"},
        {"0XF0", "4-7"},
        {"0x10000000000000001", "0,64"},
        {" 8 , 0 - 3,2\n", "0-3,8"},
        {"010", "10"},
        {"0-2047", "0-2047"},
        {"8191", "8191"},
        {"", ""},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        CpuSet set = cpus_of(cases[i][0]);
        assert_cpus(&set, cases[i][1]);
    }
}

static void test_refusals_name_the_cause_and_change_nothing(void **state)
{
    g_autofree char *endless = g_strnfill(100000, '1');
    const char *const cases[][2] = {
        {"1,2abc,3", "\"2abc\" is not a CPU number"},
        {"7-3", "backwards"},
        {"0--1", "\"-1\" is not a CPU number"},
        {"0-18446744073709551615", "out of range"},
        {"8192", "out of range"},
        {"1,,2", "not a CPU number"},
        {"1 2", "not a CPU number"},
        {"+1", "not a CPU number"},
        {"0x", "not hexadecimal"},
        {"0xfg", "not hexadecimal"},
        {"0x1,123456789", "at most 8 digits"},
        {endless, "at most"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        CpuSet set = cpus_of("5");
        g_autoptr(GError) error = NULL;
        assert_false(cpuset_parse(cases[i][0], &set, &error));
        assert_mentions(error->message, cases[i][1]);
        assert_cpus(&set, "5");
    }
}

static char *format_mask(const CpuSet *set)
{
    GString *mask = g_string_new("0x");
    for (int group = CPUSET_CAPACITY / 32 - 1; group >= 0; group--) {
        uint32_t bits = 0;
        for (int bit = 0; bit < 32; bit++)
            bits |= (uint32_t)cpuset_has(set, group * 32 + bit) << bit;
        g_string_append_printf(mask, group ? "%08x," : "%08x", bits);
    }
    return g_string_free(mask, FALSE);
}

static void test_any_set_survives_both_notations(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(PROPERTY_SEED);
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        CpuSet set = random_cpus(random);
        g_autofree char *list = cpuset_format(&set);
        g_autofree char *mask = format_mask(&set);
        CpuSet from_list = cpus_of(list);
        CpuSet from_mask = cpus_of(mask);
        assert_memory_equal(&from_list, &set, sizeof set);
        assert_memory_equal(&from_mask, &set, sizeof set);
    }
}

static void test_a_damaged_list_is_accepted_only_if_it_is_still_a_list(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(PROPERTY_SEED);
    g_autoptr(GRegex) grammar = g_regex_new("^(\\s*\\d+\\s*(-\\s*\\d+\\s*)?)(,(?1))*$|^\\s*0[xX]",
                                            G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0, NULL);
    int accepted = 0;
    for (int round = 0; round < 10 * PROPERTY_ROUNDS; round++) {
        g_autoptr(GString) text = mutated(random, "0-3,8,100-127");
        g_autoptr(GError) error = NULL;
        CpuSet set;
        bool parsed = cpuset_parse(text->str, &set, &error);
        assert_true(parsed ? g_regex_match(grammar, text->str, 0, NULL) : error != NULL);
        accepted += parsed;
    }
    assert_in_range(accepted, 1, 10 * PROPERTY_ROUNDS - 1);
}

static void test_equal_sets_are_interned_once(void **state)
{
    g_autoptr(CpuSetPool) pool = cpuset_pool_new();
    CpuSet sets[] = {cpus_of("0-2047"), cpus_of("0-1023,1024-2047"), cpus_of("0-2046")};
    assert_ptr_equal(cpuset_pool_intern(pool, &sets[0]), cpuset_pool_intern(pool, &sets[1]));
    assert_ptr_not_equal(cpuset_pool_intern(pool, &sets[0]), cpuset_pool_intern(pool, &sets[2]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_lists_and_masks),
        cmocka_unit_test(test_refusals_name_the_cause_and_change_nothing),
        cmocka_unit_test(test_any_set_survives_both_notations),
        cmocka_unit_test(test_a_damaged_list_is_accepted_only_if_it_is_still_a_list),
        cmocka_unit_test(test_equal_sets_are_interned_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
