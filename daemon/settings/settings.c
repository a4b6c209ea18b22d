/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Assigning to settings and rules by name. */
#include "daemon/settings/settings.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "daemon/settings/rules.h"
#include "daemon/settings/value.h"

#define MAX_RULES 1000
#define RULE_WORD "rule"

static const char *const retired_keys[] = {"rewrite_masks", NULL};

static bool is_in_profile(const SettingRow *row)
{
    return row->offset < sizeof(Profile);
}

static uint64_t row_bit(const SettingRow *row)
{
    return UINT64_C(1) << (row - setting_rows);
}

static void clear_selector(Rule *rule, Match match)
{
    g_clear_pointer(&rule->lines[match], g_ptr_array_unref);
    g_clear_pointer(&rule->globs[match], g_ptr_array_unref);
}

static void clear_rule(gpointer pointer)
{
    Rule *rule = pointer;
    g_free(rule->name);
    g_free(rule->origin);
    for (int match = 0; match < MATCH_COUNT; match++)
        clear_selector(rule, match);
}

Settings *settings_new_default(void)
{
    Settings *settings = g_new0(Settings, 1);
    settings->rules = array_new(Rule);
    g_array_set_clear_func(settings->rules, clear_rule);
    settings->files = g_ptr_array_new_with_free_func(g_free);
    settings->warnings = g_ptr_array_new_with_free_func(g_free);
    for (const SettingRow *row = setting_rows; row->key; row++)
        if (!value_parse(row, row->default_text, (char *)settings + row->offset, NULL))
            g_error("the default of %s is not valid", row->key);
    return settings;
}

void settings_free(Settings *settings)
{
    g_clear_pointer(&settings->topology.domains, g_array_unref);
    g_free(settings->model_path);
    g_free(settings->offload.socket_path);
    g_free(settings->kubelet_state_path);
    g_array_unref(settings->rules);
    g_ptr_array_unref(settings->files);
    g_ptr_array_unref(settings->warnings);
    g_free(settings);
}

static const SettingRow *find_row(const char *key)
{
    for (const SettingRow *row = setting_rows; row->key; row++)
        if (g_str_equal(row->key, key))
            return row;
    return NULL;
}

static bool fail_unknown_key(const char *key, bool in_rule, GError **error)
{
    g_autoptr(GPtrArray) keys = g_ptr_array_new();
    for (const SettingRow *row = setting_rows; row->key; row++)
        if (!in_rule || is_in_profile(row))
            g_ptr_array_add(keys, (char *)row->key);
    for (int match = 0; in_rule && match < MATCH_COUNT; match++)
        g_ptr_array_add(keys, (char *)match_names[match]);
    g_ptr_array_add(keys, NULL);
    const char *nearest = text_nearest(key, (const char *const *)keys->pdata);
    if (in_rule)
        return fail_usage(error, "a rule has no key \"%s\": did you mean %s?", key, nearest);
    return fail_usage(error, "there is no setting \"%s\": did you mean %s.%s?", key, find_row(nearest)->section,
                      nearest);
}

static bool assign(const SettingRow *row, const char *text, void *base, GError **error)
{
    if (value_parse(row, *text ? text : row->default_text, (char *)base + row->offset, error))
        return true;
    g_prefix_error(error, "%s.%s = %.80s ", row->section, row->key, text);
    return false;
}

static void add_selector(Settings *settings, Rule *rule, Match match, const char *text, const char *origin)
{
    bool replaces = rule->lines[match] && rule->layers[match] != settings->files->len;
    if (replaces && *text)
        g_ptr_array_add(settings->warnings,
                        g_strdup_printf("%s: this replaces %s = %.80s in [rule %s]: repeat that here to keep it, or "
                                        "begin with an empty \"%s =\"",
                                        origin, match_names[match], (char *)rule->lines[match]->pdata[0], rule->name,
                                        match_names[match]));
    if (replaces || !*text)
        clear_selector(rule, match);
    if (!*text)
        return;
    if (!rule->lines[match]) {
        rule->lines[match] = g_ptr_array_new_with_free_func(g_free);
        rule->globs[match] = g_ptr_array_new_with_free_func(g_free);
        rule->layers[match] = settings->files->len;
    }
    g_ptr_array_add(rule->lines[match], g_strdup(text));
    rules_expand(match, text, rule->globs[match]);
}

static bool set_in_rule(Settings *settings, Rule *rule, const char *key, const char *text, const char *origin,
                        GError **error)
{
    for (int match = 0; match < MATCH_COUNT; match++) {
        if (g_str_equal(key, match_names[match])) {
            add_selector(settings, rule, match, text, origin);
            return true;
        }
    }
    const SettingRow *row = find_row(key);
    if (!row)
        return fail_unknown_key(key, true, error);
    if (!is_in_profile(row))
        return fail_usage(error, "a rule cannot set %s: move it to [%s]", key, row->section);
    rule->overridden = *text ? rule->overridden | row_bit(row) : rule->overridden & ~row_bit(row);
    return assign(row, text, &rule->profile, error);
}

static Rule *find_or_add_rule(Settings *settings, const char *name, const char *origin, GError **error)
{
    ARRAY_FOREACH (Rule, rule, settings->rules)
        if (g_ascii_strcasecmp(rule->name, name) == 0)
            return rule;
    if (!*name) {
        fail_usage(error, "a rule needs a name, as in [rule databases]");
        return NULL;
    }
    if (settings->rules->len >= MAX_RULES) {
        fail_usage(error, "there may be at most %d rules: join some with globs", MAX_RULES);
        return NULL;
    }
    Rule rule = {.name = g_strdup(name), .origin = g_strdup(origin)};
    g_array_append_val(settings->rules, rule);
    return &g_array_index(settings->rules, Rule, settings->rules->len - 1);
}

bool settings_set(Settings *settings, const char *section, const char *key, const char *text, const char *origin,
                  GError **error)
{
    g_autofree char *heading = g_strstrip(g_strdup(section));
    g_autofree char *name = g_strdelimit(g_strstrip(g_ascii_strdown(key, -1)), "- ", '_');
    size_t word = strcspn(heading, " \t");
    if (word == strlen(RULE_WORD) && g_ascii_strncasecmp(heading, RULE_WORD, word) == 0) {
        Rule *rule = find_or_add_rule(settings, g_strchug(heading + word), origin, error);
        return rule && set_in_rule(settings, rule, name, text, origin, error);
    }

    if (g_strv_contains(retired_keys, name)) {
        g_ptr_array_add(settings->warnings,
                        g_strdup_printf("%s: %s no longer has any effect: remove it", origin, name));
        return true;
    }
    const SettingRow *row = find_row(name);
    if (row && g_ascii_strcasecmp(row->section, heading) == 0)
        return assign(row, text, settings, error);
    static const char *const sections[] = {"balancer", "thresholds", "topology", "sources", "rule NAME", NULL};
    const char *nearest = text_nearest(heading, sections);
    if (*heading && g_ascii_strcasecmp(nearest, heading) != 0)
        return fail_usage(error, "there is no section [%s]: did you mean [%s]?", heading, nearest);
    if (row)
        return fail_usage(error, "%s belongs in section [%s]", name, row->section);
    if (g_strv_contains(match_names, name))
        return fail_usage(error, "%s belongs in a rule, such as [rule databases]", name);
    return fail_unknown_key(name, false, error);
}

bool settings_finish(Settings *settings, GError **error)
{
    ARRAY_FOREACH (Rule, rule, settings->rules) {
        bool selects = false;
        for (int match = 0; match < MATCH_COUNT; match++)
            selects |= rule->globs[match] != NULL;
        if (!selects)
            return fail_usage(
                error,
                "%s: [rule %s] selects nothing: give unit, cgroup, process, thread, user, namespace, pod or container",
                rule->origin, rule->name);
        for (const SettingRow *row = setting_rows; row->key; row++)
            if (is_in_profile(row) && !(rule->overridden & row_bit(row)))
                memcpy((char *)&rule->profile + row->offset, (char *)settings + row->offset, row->size);
    }
    return true;
}

/* Text for one line, and an array for several. */
static json_object *lines_to_json(const GPtrArray *lines)
{
    g_autoptr(json_object) array = json_object_new_array();
    for (guint i = 0; i < lines->len; i++) {
        g_autofree char *line = text_safe(lines->pdata[i]);
        json_object_array_add(array, json_object_new_string(line));
    }
    return json_object_get(lines->len == 1 ? json_object_array_get_idx(array, 0) : array);
}

json_object *settings_to_json(const Settings *settings)
{
    json_object *root = json_object_new_object();
    for (const SettingRow *row = setting_rows; row->key; row++) {
        json_object *section = json_get(root, row->section) ?: json_set_object(root, row->section);
        json_object_object_add(section, row->key, value_to_json(row, (const char *)settings + row->offset));
    }
    ARRAY_FOREACH (Rule, rule, settings->rules) {
        g_autofree char *name = text_safe(rule->name);
        g_autofree char *heading = g_strconcat(RULE_WORD " ", name, NULL);
        json_object *section = json_set_object(root, heading);
        for (int match = 0; match < MATCH_COUNT; match++)
            if (rule->lines[match])
                json_object_object_add(section, match_names[match], lines_to_json(rule->lines[match]));
        for (const SettingRow *row = setting_rows; row->key; row++)
            if (rule->overridden & row_bit(row))
                json_object_object_add(section, row->key, value_to_json(row, (char *)&rule->profile + row->offset));
    }
    return root;
}

uint64_t settings_least_min_age_usec(const Settings *settings)
{
    uint64_t age_usec = settings->profile.min_age_usec;
    ARRAY_FOREACH (Rule, rule, settings->rules)
        age_usec = MIN(age_usec, rule->profile.min_age_usec);
    return age_usec;
}
