/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/unit/check.h"

#include "daemon/settings/value.h"
#include "tests/unit/settings_text.h"

static void test_durations(void **state)
{
    static const struct {
        const char *text;
        uint64_t usec;
    } good[] = {{"50ms", 50000}, {"1.5 S", 1500000}, {".5s", 500000}, {"2min", 120000000}, {"250µs", 250}, {"0", 0}};
    for (size_t i = 0; i < G_N_ELEMENTS(good); i++) {
        uint64_t usec = 1;
        assert_true(duration_parse(good[i].text, &usec, NULL));
        assert_int_equal(usec, good[i].usec);
    }
    static const char *const bad[] = {"50",   "ms",   "-1s",    "1,5s",  "1.2.3s",   "0x10s",
                                      "nans", "infs", "1e999s", "1s 2s", "1 ms msec"};
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        assert_false(duration_parse(bad[i], &(uint64_t){0}, NULL));

    g_autoptr(GRand) random = g_rand_new_with_seed(PROPERTY_SEED);
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        uint64_t usec = (uint64_t)g_rand_int(random) * (g_rand_boolean(random) ? 1000 : 1);
        uint64_t read_back = 0;
        g_autofree char *text = duration_format(usec);
        assert_true(duration_parse(text, &read_back, NULL));
        assert_int_equal(read_back, usec);
    }
}

static char *write_out(const Settings *settings)
{
    g_autoptr(json_object) sections = settings_to_json(settings);
    GString *text = g_string_new(NULL);
    json_object_object_foreach (sections, heading, section) {
        if (g_str_has_prefix(heading, "rule"))
            continue;
        g_string_append_printf(text, "[%s]\n", heading);
        json_object_object_foreach (section, key, value)
            g_string_append_printf(text, "%s = %s\n", key, json_object_get_string(value));
    }
    return g_string_free(text, FALSE);
}

static void test_a_damaged_file_gives_valid_settings_or_a_place_and_a_cause(void **state)
{
    g_autofree char *original = read_sample("settings-v1.conf");
    g_autoptr(GRand) random = g_rand_new_with_seed(PROPERTY_SEED);
    int accepted = 0;
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        g_autoptr(GString) text = mutated(random, original);
        g_autoptr(GError) error = NULL;
        g_autoptr(Settings) settings = load_text(text->str, &error);
        if (!settings) {
            assert_true(
                g_regex_match_simple("\\.conf:[1-9]\\d*: .{10}", error->message, G_REGEX_RAW | G_REGEX_DOTALL, 0));
            continue;
        }
        accepted++;
        g_autofree char *written = write_out(settings);
        g_autoptr(Settings) again = load_text(written, NULL);
        assert_non_null(again);
        g_autofree char *rewritten = write_out(again);
        assert_string_equal(rewritten, written);
    }
    assert_in_range(accepted, 1, PROPERTY_ROUNDS - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_durations),
        cmocka_unit_test(test_a_damaged_file_gives_valid_settings_or_a_place_and_a_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
