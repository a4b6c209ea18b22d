/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/settings/changes.h"

static const char *spell_value(json_object *value)
{
    if (json_object_is_type(value, json_type_boolean))
        return json_object_get_boolean(value) ? "yes" : "no";
    return value ? json_object_get_string(value) : "unset";
}

void settings_append_lines(GString *text, const char *key, json_object *value)
{
    JSON_FOREACH (line, value)
        g_string_append_printf(text, "%s = %s\n", key, spell_value(line));
    if (!json_object_is_type(value, json_type_array))
        g_string_append_printf(text, "%s = %s\n", key, spell_value(value));
}

static void note(json_object *changes, const char *heading, const char *key, json_object *before, json_object *after)
{
    g_autofree char *change =
        g_strdup_printf("[%s] %s: %s -> %s", heading, key, spell_value(before), spell_value(after));
    if (!json_object_equal(before, after))
        json_append_text(changes, change);
}

/* Either section may be NULL. */
static void compare_sections(json_object *changes, const char *heading, json_object *before, json_object *after)
{
    if (after) {
        json_object_object_foreach (after, key, value)
            note(changes, heading, key, json_get(before, key), value);
    }
    if (before) {
        json_object_object_foreach (before, key, value)
            if (!json_get(after, key))
                note(changes, heading, key, value, NULL);
    }
}

/* The headings that both have, in the order of the first. */
static char *join_shared_headings(json_object *sections, const json_object *others)
{
    GString *headings = g_string_new(NULL);
    json_object_object_foreach (sections, heading, section)
        if (section && json_get(others, heading))
            g_string_append_printf(headings, "%s\n", heading);
    return g_string_free(headings, FALSE);
}

json_object *settings_list_changes(const Settings *before, const Settings *after)
{
    json_object *changes = json_object_new_array();
    g_autoptr(json_object) old = settings_to_json(before);
    g_autoptr(json_object) new = settings_to_json(after);
    json_object_object_foreach (new, heading, section)
        compare_sections(changes, heading, json_get(old, heading), section);
    json_object_object_foreach (old, old_heading, old_section)
        if (!json_get(new, old_heading))
            compare_sections(changes, old_heading, old_section, NULL);
    g_autofree char *old_order = join_shared_headings(old, new);
    g_autofree char *new_order = join_shared_headings(new, old);
    if (!g_str_equal(old_order, new_order))
        json_append_text(changes, "the rules are in another order");
    return changes;
}
