/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/drop_in.h"

#include "base/cgroup.h"
#include "base/cleanup.h"
#include "base/proc.h"
#include "daemon/settings/changes.h"
#include "daemon/settings/table.h"

#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-"
/* Of the busiest program's CPU time. Less is the shell that started it, or a helper. */
#define LEAST_BUSY_PART 0.01

static uint64_t read_cpu_usec(pid_t pid)
{
    clockid_t clock = 0;
    return clock_getcpuclockid(pid, &clock) == 0 ? clock_read_usec(clock) : 0;
}

/* What could be read as a comment, a quotation or a glob matches any one character. A cut one ends the name. */
static char *make_glob(const char *value)
{
    GString *glob = g_string_new(NULL);
    for (const char *at = value; *at; at = g_utf8_next_char(at)) {
        gunichar letter = g_utf8_get_char_validated(at, -1);
        if (!g_unichar_validate(letter))
            return g_string_free(g_string_append_c(glob, '*'), FALSE);
        bool is_plain = letter > 0x7f ? g_unichar_isgraph(letter) : g_ascii_isalnum(*at) || strchr("_-./@:+\\", *at);
        g_string_append_unichar(glob, is_plain ? letter : '?');
    }
    return g_string_free(glob, FALSE);
}

static void add_once(GPtrArray *texts, const char *text)
{
    if (!g_ptr_array_find_with_equal_func(texts, text, g_str_equal, NULL))
        g_ptr_array_add(texts, g_strdup(text));
}

/* A glob without one letter or digit of its own would match strangers. */
static void add_selector(GPtrArray *selectors, const char *key, const char *value)
{
    g_autofree char *glob = make_glob(value);
    g_autofree char *line = g_strdup_printf("%s = %s", key, glob);
    if (glob[strspn(glob, "?*")])
        add_once(selectors, line);
}

/* A pid does not last, so its tree is known by the names of the programs that do its work. */
void drop_in_note_programs(GPtrArray *names, pid_t root, bool with_root)
{
    g_autoptr(GArray) pids = proc_list_tree(root);
    uint64_t busiest_usec = 0;
    ARRAY_FOREACH (pid_t, pid, pids)
        busiest_usec = MAX(busiest_usec, with_root || *pid != root ? read_cpu_usec(*pid) : 0);
    ARRAY_FOREACH (pid_t, pid, pids) {
        ProcStat stat;
        if (*pid != getpid() && (with_root || *pid != root) && proc_read_stat(*pid, &stat) &&
            (double)read_cpu_usec(*pid) >= LEAST_BUSY_PART * (double)busiest_usec)
            add_once(names, stat.name);
    }
}

/* Lines such as "unit = redis-server.service". */
static GPtrArray *list_selectors(const Comparison *comparison)
{
    const Subject *subject = &comparison->subject;
    GPtrArray *selectors = g_ptr_array_new_with_free_func(g_free);
    for (int i = 0; i < subject->scope.cgroup_count; i++) {
        const char *path = subject->scope.cgroups[i];
        g_auto(GStrv) unit = cgroup_list_units(strrchr(path, '/'));
        add_selector(selectors, unit[0] ? "unit" : "cgroup", unit[0] ?: path);
    }
    g_autoptr(GPtrArray) programs = g_ptr_array_new_with_free_func(g_free);
    for (int i = 0; i < subject->scope.pid_count; i++)
        drop_in_note_programs(programs, subject->scope.pids[i], true);
    POINTERS_FOREACH (const char, program, comparison->programs)
        add_once(programs, program);
    POINTERS_FOREACH (const char, program, programs)
        add_selector(selectors, "process", program);
    return selectors;
}

static char *name_after(const char *selector)
{
    const char *value = strstr(selector, " = ") + strlen(" = ");
    g_autofree char *stem =
        g_strndup(value, strlen(value) - (g_str_has_suffix(value, ".service") ? strlen(".service") : 0));
    g_autofree char *name = g_strcanon(g_strdup(stem + (stem[0] == '/' && stem[1])), NAME_CHARACTERS, '-');
    /* Rules of one name would be merged. */
    return g_str_is_ascii(stem) ? g_steal_pointer(&name) : g_strdup_printf("program-%08x", g_str_hash(stem));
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

char *drop_in_format(const Comparison *comparison, bool balances, bool nothing_else)
{
    g_autoptr(GPtrArray) selectors = list_selectors(comparison);
    if (selectors->len == 0)
        return NULL;
    g_autofree char *file_name = name_after(selectors->pdata[0]);
    g_autoptr(GString) in_rules = g_string_new(NULL);
    GString *text = g_string_new(NULL);
    g_string_printf(text, "# /etc/plbd/plbd.conf.d/%s.conf\n", file_name);
    if (balances)
        append_differences(comparison->subject.origin, nothing_else, text, in_rules);
    /* A rule's keys must all match, so each selector has a rule of its own. */
    for (guint i = 0; i < selectors->len; i++) {
        g_autofree char *name = name_after(selectors->pdata[i]);
        g_string_append_printf(text, "\n[rule %s]\n%s\nmode = %s\n%s", name, (char *)selectors->pdata[i],
                               mode_names[balances ? MODE_BALANCE : MODE_OFF], in_rules->str);
    }
    return g_string_free(text, FALSE);
}
