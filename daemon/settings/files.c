/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Finding the settings files and reading them as people save them. */
#include "daemon/settings/settings.h"

#include <ini.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"

#define MAX_FILE_BYTES (1024 * 1024)
#define MAX_LINE_BYTES 39999
/* inih cuts longer ones without a word. */
#define MAX_NAME_BYTES 49
#define FORMAT_VERSION "1"

typedef struct {
    Settings *settings;
    const char *path;
    char **lines;
    int line_number;
    const char *value; /* of that line */
    GError *error;
} Reader;

void settings_origin_clear(SettingsOrigin *origin)
{
    g_free(origin->file);
    g_free(origin->root);
    g_strfreev(origin->overrides);
}

/* Undoes what editors and word processors do to plain text. */
static bool normalise(GString *text, const char *path, GError **error)
{
    if (g_str_has_prefix(text->str, "\xff\xfe") || g_str_has_prefix(text->str, "\xfe\xff")) {
        g_autofree char *converted = g_convert(text->str, (gssize)text->len, "UTF-8", "UTF-16", NULL, NULL, NULL);
        if (converted)
            g_string_assign(text, converted);
    }
    if (strlen(text->str) != text->len)
        return fail_usage(error, "%s is not text, as it has a NUL byte: save it as UTF-8", path);
    static const char *const replacements[][2] = {
        {"\r\n", "\n"},   {"\r", "\n"},     {"\ufeff", ""},   {"\u200b", ""},  {"\u00a0", " "}, {"\u202f", " "},
        {"\u201c", "\""}, {"\u201d", "\""}, {"\u201e", "\""}, {"\u2018", "'"}, {"\u2019", "'"}, {"\u2013", "-"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(replacements); i++) {
        g_auto(GStrv) parts = g_strsplit(text->str, replacements[i][0], -1);
        g_autofree char *joined = g_strjoinv(replacements[i][1], parts);
        g_string_assign(text, joined);
    }
    return true;
}

static bool check_heading(const char *line, GError **error)
{
    size_t length = strcspn(line + 1, "]");
    if (length > MAX_NAME_BYTES)
        return fail_usage(error, "a section's name may have at most %d bytes", MAX_NAME_BYTES);
    /* inih would drop it, and a setting with it. */
    const char *rest = line[length + 1] ? line + length + 2 : "";
    rest += strspn(rest, " \t");
    return !*rest || strchr("#;", *rest) ||
           fail_usage(error, "\"%.40s\" follows the section: give it its own line", rest);
}

static char *without_comment(char *line)
{
    for (char *at = line; *at; at++)
        if ((*at == '#' || *at == ';') && (at == line || g_ascii_isspace(at[-1]))) {
            *at = '\0';
            break;
        }
    return g_strstrip(line);
}

/* The length of inih's lines and its comment signs are fixed when it is built, so it sees neither values nor
 * comments: only a heading, or a key with its equals sign. */
static char *next_line(char *buffer, int size, void *context)
{
    Reader *reader = context;
    if (reader->error || !reader->lines[reader->line_number])
        return NULL;
    char *line = g_strstrip(reader->lines[reader->line_number++]);
    if (strlen(line) > MAX_LINE_BYTES)
        fail_usage(&reader->error, "a line may have at most %d bytes", MAX_LINE_BYTES);
    else if (*without_comment(line) == '[')
        check_heading(line, &reader->error);
    size_t length = strcspn(line, *line == '[' ? "]" : "=:");
    const char *sign = line + length;
    reader->value = *sign ? sign + 1 + strspn(sign + 1, " \t") : sign;
    g_snprintf(buffer, (gulong)size, "%.*s%.1s", MIN((int)length, size - 3), line, sign);
    return reader->error ? NULL : buffer;
}

static bool set_unquoted(Settings *settings, const char *section, const char *key, const char *value,
                         const char *origin, GError **error)
{
    size_t length = strlen(value);
    bool quoted = *value == '"' || *value == '\'';
    if (quoted && (length < 2 || value[length - 1] != *value))
        return fail_usage(error, "the quotation mark in %s = %.80s is not closed", key, value);
    g_autofree char *text = g_strstrip(quoted ? g_strndup(value + 1, length - 2) : g_strdup(value));
    if (!*section && g_ascii_strcasecmp(key, "version") == 0)
        return g_str_equal(text, FORMAT_VERSION) ||
               fail_usage(error, "this plbd reads version " FORMAT_VERSION " of the format, not %.20s", text);
    return settings_set(settings, section, key, text, origin, error);
}

static int take_value(void *context, const char *section, const char *key, const char *no_value)
{
    Reader *reader = context;
    g_autofree char *origin = g_strdup_printf("%s:%d", reader->path, reader->line_number);
    return set_unquoted(reader->settings, section, key, reader->value, origin, &reader->error);
}

static bool read_file(Settings *settings, const char *path, GError **error)
{
    g_autoptr(GError) unreadable = NULL;
    g_autoptr(GString) text = file_read(path, MAX_FILE_BYTES, &unreadable);
    if (!text)
        return fail_usage(error, "%s", unreadable->message);
    if (!normalise(text, path, error))
        return false;

    g_auto(GStrv) lines = g_strsplit(text->str, "\n", -1);
    Reader reader = {.settings = settings, .path = path, .lines = lines};
    /* inih reads on past a line that it cannot parse, and gives the number of the first. */
    int bad_line = ini_parse_stream(next_line, &reader, take_value, &reader);
    if (bad_line > 0 && (!reader.error || bad_line < reader.line_number)) {
        g_clear_error(&reader.error);
        reader.line_number = bad_line;
        fail_usage(&reader.error, "\"%.80s\" is neither key = value nor [section]: begin a comment with #",
                   lines[bad_line - 1]);
    }
    if (reader.error) {
        g_propagate_prefixed_error(error, reader.error, "%s:%d: ", path, reader.line_number);
        return false;
    }
    g_ptr_array_add(settings->files, g_strdup(path));
    return true;
}

/* `mains` are the places for the main file, the strongest first. Each may have drop-ins beside it. */
static bool read_layers(Settings *settings, const char *const *mains, bool required, GError **error)
{
    const char *const *main_file = mains;
    while (!required && *main_file && access(*main_file, F_OK) < 0 && errno == ENOENT)
        main_file++;
    if (*main_file && !read_file(settings, *main_file, error))
        return false;

    g_autoptr(GTree) drop_ins = g_tree_new_full((GCompareDataFunc)(void (*)(void))strcmp, NULL, g_free, g_free);
    for (; *mains; mains++) {
        g_autofree char *folder = g_strconcat(*mains, ".d", NULL);
        g_autoptr(DIR) directory = opendir(folder);
        if (!directory && errno != ENOENT && errno != ENOTDIR)
            return fail_usage(error, "cannot read %s: %s", folder, g_strerror(errno));
        for (struct dirent *entry; directory && (entry = readdir(directory));)
            if (*entry->d_name != '.' && g_str_has_suffix(entry->d_name, ".conf") &&
                !g_tree_lookup(drop_ins, entry->d_name))
                g_tree_insert(drop_ins, g_strdup(entry->d_name), g_build_filename(folder, entry->d_name, NULL));
    }
    for (GTreeNode *node = g_tree_node_first(drop_ins); node; node = g_tree_node_next(node))
        if (!read_file(settings, g_tree_node_value(node), error))
            return false;
    return true;
}

static bool apply_override(Settings *settings, const char *override, GError **error)
{
    g_auto(GStrv) sides = g_strsplit(override, "=", 2);
    char *dot = sides[0] && sides[1] ? strrchr(sides[0], '.') : NULL;
    if (!dot)
        return fail_usage(error, "--set %.80s: give SECTION.KEY=VALUE, as in thresholds.risk=0.3", override);
    *dot = '\0';
    if (set_unquoted(settings, sides[0], dot + 1, g_strstrip(sides[1]), "--set", error))
        return true;
    g_prefix_error(error, "--set: ");
    return false;
}

static void stop_balancing(Profile *profile)
{
    if (profile->mode == MODE_BALANCE)
        profile->mode = MODE_OBSERVE;
}

void settings_only_observe(Settings *settings)
{
    stop_balancing(&settings->profile);
    ARRAY_FOREACH (Rule, rule, settings->rules)
        stop_balancing(&rule->profile);
}

Settings *settings_load(const SettingsOrigin *origin, GError **error)
{
    const char *root = origin->root ?: "/";
    g_autofree char *etc = g_build_filename(root, "etc/plbd/plbd.conf", NULL);
    g_autofree char *run = g_build_filename(root, "run/plbd/plbd.conf", NULL);
    g_autofree char *local = g_build_filename(root, "usr/local/lib/plbd/plbd.conf", NULL);
    g_autofree char *usr = g_build_filename(root, "usr/lib/plbd/plbd.conf", NULL);
    const char *const system[] = {etc, run, local, usr, NULL};
    const char *const given[] = {origin->file, NULL};

    g_autoptr(Settings) settings = settings_new_default();
    if (!read_layers(settings, origin->file ? given : system, origin->file != NULL, error))
        return NULL;
    for (char **override = origin->overrides; override && *override; override++)
        if (!apply_override(settings, *override, error))
            return NULL;
    if (!settings_finish(settings, error))
        return NULL;
    if (origin->only_observe)
        settings_only_observe(settings);
    return g_steal_pointer(&settings);
}
