/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Releases of json-c differ in these, so the lab runs them against each distribution's. */
#include "tests/unit/check.h"

#include <string.h>

#include "base/json.h"

static void test_a_name_in_any_script_is_read_back(void **state)
{
    const char *name = "caf\u00e9-\u5de5\U0001f600";
    g_autoptr(json_object) written = json_object_new_object();
    json_set_text(written, "name", name);
    g_autofree char *text = g_strconcat(json_compact(written), "\r\n", NULL);
    g_autoptr(json_object) read = json_parse_object(text, strlen(text), NULL);
    assert_string_equal(json_get_text(read, "name"), name);
}

static void test_anything_but_one_whole_object_is_refused(void **state)
{
    const char *const cases[][2] = {
        {"", "cut short"},
        {"{\"a\": [1", "cut short"},
        {"{\"a\" 1}", "at byte 5"},
        {"{}\n{}", "at byte 3: more follows"},
        {"{} x", "at byte 3: more follows"},
        {"[]", "not a JSON object"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        assert_null(json_parse_object(cases[i][0], strlen(cases[i][0]), &error));
        assert_non_null(strstr(error->message, cases[i][1]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_name_in_any_script_is_read_back),
        cmocka_unit_test(test_anything_but_one_whole_object_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
