/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/fuzz/fuzz.h"

#include "daemon/settings/review.h"
#include "daemon/settings/rules.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SettingsOrigin origin = {.file = (char *)fuzz_file(data, size)};
    g_autoptr(GError) error = NULL;
    g_autoptr(Settings) settings = settings_load(&origin, &error);
    if (!fuzz_succeeded(settings, error)) {
        g_assert_nonnull(strstr(error->message, origin.file));
        return 0;
    }
    g_autoptr(json_object) printed = settings_to_json(settings);
    g_assert_true(g_utf8_validate(json_compact(printed), -1, NULL));
    RuleSubject subject = {.thread = "worker",
                           .process = "a-name-that-was",
                           .programs = (const char *[]){"/bin/a", NULL},
                           .cgroup = "/a.service",
                           .units = (const char *[]){"a.service", NULL}};
    g_assert_cmpint(rules_match(settings, &subject), <, (int)settings->rules->len);
    g_ptr_array_unref(settings_review(settings, &(ReviewedMachine){.ipc_lack = "none"}));
    return 0;
}
