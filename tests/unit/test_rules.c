/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A rule matches what its writer meant. */
#include "tests/unit/settings_text.h"

#include "base/cgroup.h"
#include "daemon/settings/rules.h"

#define LIST(...) ((const char *[]){__VA_ARGS__, NULL})

static bool matches(const char *lines, const RuleSubject *subject)
{
    g_autofree char *text = g_strconcat("[rule a]\n", lines, "\n", NULL);
    g_autoptr(Settings) settings = load_text(text, NULL);
    assert_non_null(settings);
    return rules_match(settings, subject) == 0;
}

static void assert_each(const RuleSubject *subject, const char **rules, bool expected)
{
    for (; *rules; rules++) {
        bool matched = matches(*rules, subject);
        if (matched != expected)
            print_error("\"%s\" %s\n", *rules, matched ? "matches" : "does not match");
        assert_int_equal(matched, expected);
    }
}

static void assert_rules(const RuleSubject *subject, const char **matching, const char **others)
{
    assert_each(subject, matching, true);
    assert_each(subject, others, false);
}

static void assert_rules_in(const char *cgroup, const char **matching, const char **others)
{
    g_auto(GStrv) units = cgroup_list_units(cgroup);
    assert_rules(&(RuleSubject){.cgroup = cgroup, .units = (const char *const *)units}, matching, others);
}

static void test_a_name_that_the_kernel_has_cut(void **state)
{
    assert_rules(&(RuleSubject){.process = "systemd-journal"}, LIST("process = systemd-journald"),
                 LIST("process = systemd"));
    assert_rules(&(RuleSubject){.process = "systemd-journa"}, LIST("process = systemd-j*"),
                 LIST("process = systemd-journald"));
    assert_rules(&(RuleSubject){.thread = "GC Thread Numbe"}, LIST("thread = GC Thread Number #*1"),
                 LIST("thread = *-with-a-long-ending"));
    assert_rules(&(RuleSubject){.process = "render-worker-n", .programs = LIST("/bin/render-worker-new")},
                 LIST("process = render-worker-new", "process = render-worker-n", "process = *-new"),
                 LIST("process = render-worker-next"));
}

static void test_repeated_keys_add_up_and_an_empty_one_starts_again(void **state)
{
    assert_rules(&(RuleSubject){.process = "a", .thread = "t"},
                 LIST("process = a\nprocess = b", "process = b\nprocess = a", "process = b\nprocess =\nthread = t"),
                 LIST("process = a\nprocess =\nprocess = b", "process = a\nprocess = b\nthread = u"));
}

static void test_a_process_by_its_path_its_script_and_in_any_case(void **state)
{
    assert_rules(&(RuleSubject){.process = "app", .programs = LIST("/opt/app/bin/app", "./app")},
                 LIST("process = /opt/app/bin/app", "process = /opt/app/*", "process = APP"),
                 LIST("process = /usr/bin/app", "process = bin"));
    assert_rules(
        &(RuleSubject){.process = "python3", .programs = LIST("/usr/bin/python3.11", "python3", "/srv/nightly.py")},
        LIST("process = nightly.py", "process = /srv/*.py", "process = python3"), LIST("process = daily.py"));
    assert_rules(&(RuleSubject){.process = "AVeryLongGameNa",
                                .programs = LIST("/usr/bin/wine", "C:\\Games\\AVeryLongGameName.EXE")},
                 LIST("process = *.exe"), LIST("process = *.dll"));
    assert_rules(&(RuleSubject){.thread = "pool[3]"}, LIST("thread = pool[3]"), LIST("thread = pool[4]"));
}

static void test_units_as_systemctl_names_them(void **state)
{
    assert_rules_in(
        "/batch.slice/batch-low.slice/big.service",
        LIST("unit = big", "unit = BIG.service", "unit = batch.slice", "unit = small big", "unit = small, big"),
        LIST("unit = bi", "unit = big.scope", "unit = batch*", "unit = system.slice"));
    assert_rules_in("/system.slice/ci.service/job-7.scope", LIST("unit = ci.service", "unit = job-*.scope"),
                    LIST("unit = cd.service"));
    assert_rules_in("/system.slice/system-pg.slice/pg@15-main.service",
                    LIST("unit = pg@.service", "unit = pg@", "unit = pg@15-main"), LIST("unit = pg@14-main"));
    assert_rules_in("/system.slice/a\\x2db.service", LIST("unit = a\\x2db.service"), LIST("unit = a"));
}

static void test_a_cgroup_as_it_is_pasted_and_all_below_it(void **state)
{
    assert_rules_in("/system.slice/ci.service/job",
                    LIST("cgroup = /sys/fs/cgroup/system.slice/ci.service", "cgroup = system.slice/ci.service/",
                         "cgroup = 0::/system.slice/ci.service/job", "cgroup = */ci.service"),
                    LIST("cgroup = /system.slice/ci", "cgroup = /sys/fs/cgroup/user.slice"));
}

static void test_users_by_name_and_number(void **state)
{
    assert_rules(&(RuleSubject){.user = "postgres", .uid = 7},
                 LIST("user = 7", "user = post*", "user = redis, postgres"), LIST("user = 70", "user = redis"));
}

static void test_a_namespace_a_pod_and_a_container(void **state)
{
    assert_rules(&(RuleSubject){.pod = &(PodNames){"shop", "cart-5d9c7-x2x4k", "envoy"}},
                 LIST("namespace = shop", "namespace = web, shop", "pod = cart-*", "container = ENVOY",
                      "namespace = s*\npod = cart-*\ncontainer = app envoy"),
                 LIST("namespace = sho", "pod = cart", "namespace = shop\ncontainer = app", "pod = shop"));
    assert_rules(&(RuleSubject){.pod = &(PodNames){"shop", "cart"}}, LIST("pod = cart"), LIST("container = *"));
    assert_rules(&(RuleSubject){.process = "sshd"}, LIST("process = *"),
                 LIST("namespace = *", "pod = *", "container = *"));
}

static void test_a_rule_that_could_match_a_name_that_is_not_known(void **state)
{
    g_autoptr(Settings) settings = load_text("[rule a]\nprocess = known\n[rule b]\nnamespace = shop\ncontainer = app\n"
                                             "thread = worker\n[rule c]\ncgroup = /kubepods\n",
                                             NULL);
    const PodNames unknown = {0};
    assert_int_equal(rules_match(settings, &(RuleSubject){"worker", "known", .pod = &unknown}), 0);
    assert_int_equal(rules_match(settings, &(RuleSubject){"worker", .pod = &unknown}), RULE_UNKNOWN);
    assert_int_equal(rules_match(settings, &(RuleSubject){"worker", .pod = &(PodNames){"shop", "cart"}}), RULE_UNKNOWN);
    assert_int_equal(rules_match(settings, &(RuleSubject){"worker", .pod = &(PodNames){"web", "cart"}}), -1);
    assert_int_equal(rules_match(settings, &(RuleSubject){"other", .container_cgroup = "/kubepods/a", .pod = &unknown}),
                     2);
}

static void test_the_first_rule_that_matches_in_every_key_wins(void **state)
{
    g_autoptr(Settings) settings = load_text("[rule both]\nunit = pg*.service\nuser = postgres\n"
                                             "[rule unit]\nunit = *.service\nrisk = 90%\n"
                                             "[rule number]\nuser = 7\n"
                                             "[thresholds]\nlease = 9s\n",
                                             NULL);
    assert_int_equal(rules_match(settings, &(RuleSubject){.units = LIST("pg15.service"), .user = "postgres", .uid = 7}),
                     0);
    assert_int_equal(rules_match(settings, &(RuleSubject){.units = LIST("pg15.service"), .uid = 7}), 1);
    assert_int_equal(rules_match(settings, &(RuleSubject){.uid = 7}), 2);
    assert_true(settings_profile(settings, 1)->risk == 0.9);
    assert_int_equal(settings_profile(settings, 1)->lease_usec, 9000000);
    assert_true(settings_profile(settings, 2)->risk == settings->profile.risk);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_name_that_the_kernel_has_cut),
        cmocka_unit_test(test_repeated_keys_add_up_and_an_empty_one_starts_again),
        cmocka_unit_test(test_a_process_by_its_path_its_script_and_in_any_case),
        cmocka_unit_test(test_units_as_systemctl_names_them),
        cmocka_unit_test(test_a_cgroup_as_it_is_pasted_and_all_below_it),
        cmocka_unit_test(test_users_by_name_and_number),
        cmocka_unit_test(test_a_namespace_a_pod_and_a_container),
        cmocka_unit_test(test_a_rule_that_could_match_a_name_that_is_not_known),
        cmocka_unit_test(test_the_first_rule_that_matches_in_every_key_wins),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
