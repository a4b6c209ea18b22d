/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/unit/check.h"

#include "daemon/settings/settings.h"
#include "daemon/settings/value.h"

static Settings *load_text(const char *text, GError **error)
{
    g_auto(SettingsOrigin) origin = {0};
    auto_close int file = g_file_open_tmp("plbd-XXXXXX.conf", &origin.file, NULL);
    assert_int_equal(write(file, text, strlen(text)), strlen(text));
    Settings *settings = settings_load(&origin, error);
    unlink(origin.file);
    return settings;
}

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

static int match(const Settings *settings, Match kind, const char *fact)
{
    const char *facts[MATCH_COUNT] = {0};
    facts[kind] = fact;
    return settings_match(settings, facts, 1000);
}

static void test_a_rule_matches_the_name_that_the_kernel_has_cut(void **state)
{
    g_autoptr(Settings) settings =
        load_text("[rule a]\nprocess = systemd-journald\n[rule b]\nthread = GC Thread Number #*1\n"
                  "[rule c]\nthread = *-with-a-long-ending\n",
                  NULL);
    assert_int_equal(match(settings, MATCH_PROCESS, "systemd-journal"), 0);
    assert_int_equal(match(settings, MATCH_PROCESS, "systemd-journald"), 0);
    assert_int_equal(match(settings, MATCH_PROCESS, "systemd-journa"), -1);
    assert_int_equal(match(settings, MATCH_THREAD, "GC Thread Numbe"), 1);
    assert_int_equal(match(settings, MATCH_THREAD, "a-with-a-long-e"), -1);
}

static void test_the_first_rule_that_matches_in_every_key_wins(void **state)
{
    g_autoptr(Settings) settings = load_text("[rule both]\nunit = pg*.service\nuser = postgres\n"
                                             "[rule escaped]\nunit = a\\x2db.service\n"
                                             "[rule unit]\nunit = *.service\nrisk = 90%\n"
                                             "[rule number]\nuser = 7\n"
                                             "[thresholds]\nlease = 9s\n",
                                             NULL);
    const char *facts[MATCH_COUNT] = {[MATCH_UNIT] = "pg15.service", [MATCH_USER] = "postgres"};
    assert_int_equal(settings_match(settings, facts, 7), 0);
    assert_int_equal(match(settings, MATCH_UNIT, "a\\x2db.service"), 1);
    assert_int_equal(match(settings, MATCH_UNIT, "pg15.service"), 2);
    assert_int_equal(settings_match(settings, (const char *[MATCH_COUNT]){0}, 7), 3);
    assert_true(settings_profile(settings, 2)->risk == 0.9);
    assert_int_equal(settings_profile(settings, 2)->lease_usec, 9000000);
    assert_true(settings_profile(settings, 3)->risk == settings->profile.risk);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_durations),
        cmocka_unit_test(test_a_damaged_file_gives_valid_settings_or_a_place_and_a_cause),
        cmocka_unit_test(test_a_rule_matches_the_name_that_the_kernel_has_cut),
        cmocka_unit_test(test_the_first_rule_that_matches_in_every_key_wins),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
