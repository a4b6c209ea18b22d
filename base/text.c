/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "base/text.h"

#include <glib.h>
#include <string.h>

static bool is_harmless(gunichar character)
{
    GUnicodeType type = g_unichar_type(character);
    return type != G_UNICODE_CONTROL && type != G_UNICODE_FORMAT && type != G_UNICODE_LINE_SEPARATOR &&
           type != G_UNICODE_PARAGRAPH_SEPARATOR;
}

char *text_safe(const char *raw)
{
    GString *safe = g_string_new(NULL);
    while (*raw) {
        gunichar character = g_utf8_get_char_validated(raw, -1);
        if (g_unichar_validate(character) && is_harmless(character)) {
            g_string_append_unichar(safe, character);
            raw = g_utf8_next_char(raw);
        } else {
            g_string_append_printf(safe, "\\x%02x", (unsigned char)*raw++);
        }
    }
    return g_string_free(safe, FALSE);
}

char *text_quote(const char *raw)
{
    g_autofree char *safe = text_safe(raw);
    bool is_plain = *safe && !safe[strspn(safe, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-.,/:=@%+")];
    return is_plain ? g_steal_pointer(&safe) : g_shell_quote(safe);
}

bool text_to_u64(const char *text, uint64_t max, uint64_t *value)
{
    guint64 parsed = 0;
    if (!text || !g_ascii_isdigit(*text) || !g_ascii_string_to_unsigned(text, 10, 0, max, &parsed, NULL))
        return false;
    *value = parsed;
    return true;
}

static size_t edit_distance(const char *from, const char *to)
{
    size_t length = strlen(to);
    g_autofree size_t *row = g_new(size_t, length + 1);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *from; from++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (g_ascii_tolower(*from) != g_ascii_tolower(to[j - 1]));
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

const char *text_nearest(const char *word, const char *const *candidates)
{
    const char *nearest = NULL;
    size_t fewest = SIZE_MAX;
    for (; *candidates; candidates++) {
        size_t edits = edit_distance(word, *candidates);
        if (edits < fewest) {
            fewest = edits;
            nearest = *candidates;
        }
    }
    return nearest;
}

char *text_next_field(char **cursor)
{
    char *field = *cursor + strspn(*cursor, " \t\n");
    if (!*field)
        return NULL;
    *cursor = field + strcspn(field, " \t\n");
    if (**cursor)
        *(*cursor)++ = '\0';
    return field;
}

char *text_extract(const char *pattern, const char *text)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    return g_regex_match(regex, text, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}
