/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/drop_in.h"

#include "base/cgroup.h"
#include "base/proc.h"
#include "daemon/settings/changes.h"
#include "daemon/settings/table.h"

#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-"
/* Any other could be read as a comment, a quotation or part of a glob. */
#define VALUE_CHARACTERS NAME_CHARACTERS "./@:+\\"
/* Of the busiest program's CPU time. Less is the shell that started it, or a helper. */
#define LEAST_BUSY_PART 0.01

static uint64_t read_cpu_usec(pid_t pid)
{
    clockid_t clock = 0;
    return clock_getcpuclockid(pid, &clock) == 0 ? clock_read_usec(clock) : 0;
}

static void add_selector(GPtrArray *selectors, const char *key, const char *value)
{
    g_autofree char *glob = g_strcanon(g_strdup(value), VALUE_CHARACTERS, '?');
    g_autofree char *line = g_strdup_printf("%s = %s", key, glob);
    if (!g_ptr_array_find_with_equal_func(selectors, line, g_str_equal, NULL))
        g_ptr_array_add(selectors, g_steal_pointer(&line));
}

/* A pid does not last, so its tree is known by the names of the programs that do its work. */
static void add_programs(GPtrArray *selectors, pid_t root)
{
    g_autoptr(GArray) pids = proc_list_tree(root);
    uint64_t busiest_usec = 0;
    ARRAY_FOREACH (pid_t, pid, pids)
        busiest_usec = MAX(busiest_usec, read_cpu_usec(*pid));
    ARRAY_FOREACH (pid_t, pid, pids) {
        ProcStat stat;
        if (*pid != getpid() && proc_read_stat(*pid, &stat) &&
            (double)read_cpu_usec(*pid) >= LEAST_BUSY_PART * (double)busiest_usec)
            add_selector(selectors, "process", stat.name);
    }
}

/* Lines such as "unit = redis-server.service". */
static GPtrArray *list_selectors(const Subject *subject)
{
    GPtrArray *selectors = g_ptr_array_new_with_free_func(g_free);
    for (int i = 0; i < subject->scope.cgroup_count; i++) {
        const char *path = subject->scope.cgroups[i];
        g_auto(GStrv) unit = cgroup_list_units(strrchr(path, '/'));
        add_selector(selectors, unit[0] ? "unit" : "cgroup", unit[0] ?: path);
    }
    for (int i = 0; i < subject->scope.pid_count; i++)
        add_programs(selectors, subject->scope.pids[i]);
    g_autofree char *program = subject->command ? g_path_get_basename(subject->command[0]) : NULL;
    if (program)
        add_selector(selectors, "process", program);
    return selectors;
}

static char *name_after(const char *selector)
{
    const char *value = strstr(selector, " = ") + strlen(" = ");
    g_autofree char *stem =
        g_strndup(value, strlen(value) - (g_str_has_suffix(value, ".service") ? strlen(".service") : 0));
    return g_strcanon(g_strdup(stem + (stem[0] == '/' && stem[1])), NAME_CHARACTERS, '-');
}

static bool may_be_in_a_rule(const char *heading, const char *key)
{
    for (const SettingRow *row = setting_rows; row->key; row++)
        if (g_str_equal(row->section, heading) && g_str_equal(row->key, key))
            return row->offset < sizeof(Profile);
    return false;
}

/* Where the comparison's settings differ from this machine's: in `in_rules` if a rule can say it, else in `sections`.
 */
static void append_differences(const SettingsOrigin *origin, bool nothing_else, GString *sections, GString *in_rules)
{
    g_autoptr(Settings) standing = settings_load(&(SettingsOrigin){0}, NULL) ?: settings_new_default();
    g_autoptr(Settings) tried = settings_load(origin, NULL) ?: settings_new_default();
    g_autoptr(json_object) before = settings_to_json(standing);
    g_autoptr(json_object) after = settings_to_json(tried);
    json_object_object_foreach (after, heading, section) {
        g_autoptr(GString) lines = g_string_new(NULL);
        if (nothing_else && g_str_equal(heading, "balancer"))
            g_string_append(lines, "mode = off  # for all but the rules below\n");
        json_object_object_foreach (section, key, value) {
            bool in_rule = may_be_in_a_rule(heading, key);
            if (!json_object_equal(value, json_get(json_get(before, heading), key)) &&
                !(in_rule && g_str_equal(key, "mode")))
                settings_append_lines(in_rule ? in_rules : lines, key, value);
        }
        if (lines->len > 0)
            g_string_append_printf(sections, "\n[%s]\n%s", heading, lines->str);
    }
}

char *drop_in_format(const Subject *subject, bool balances, bool nothing_else)
{
    g_autoptr(GPtrArray) selectors = list_selectors(subject);
    if (selectors->len == 0)
        return NULL;
    g_autofree char *file_name = name_after(selectors->pdata[0]);
    g_autoptr(GString) in_rules = g_string_new(NULL);
    GString *text = g_string_new(NULL);
    g_string_printf(text, "# /etc/plbd/plbd.conf.d/%s.conf\n", file_name);
    if (balances)
        append_differences(subject->origin, nothing_else, text, in_rules);
    /* A rule's keys must all match, so each selector has a rule of its own. */
    for (guint i = 0; i < selectors->len; i++) {
        g_autofree char *name = name_after(selectors->pdata[i]);
        g_string_append_printf(text, "\n[rule %s]\n%s\nmode = %s\n%s", name, (char *)selectors->pdata[i],
                               mode_names[balances ? MODE_BALANCE : MODE_OFF], in_rules->str);
    }
    return g_string_free(text, FALSE);
}
