/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/html.h"

#include <sys/utsname.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

#define MAX_COMMAND_BYTES (2 * 1024 * 1024)

static const char style[] =
    "<meta name=\"viewport\" content=\"width=device-width\"><style>"
    "body{font:15px system-ui,sans-serif;color:#222;background:#fff;max-width:76em;margin:1.5em auto;padding:0 1em}"
    "h1{font-size:1.5em}h2{font-size:1.15em}h3{font-size:1em}pre{white-space:pre-wrap}svg{width:100%}p{white-space:pre-"
    "line}"
    "table{border-collapse:collapse}td,th{padding:.15em 1.2em .15em 0;text-align:left}th{border-bottom:1px solid #999}"
    ".origin{color:#555;overflow-wrap:anywhere}"
    ".pair{display:grid;grid-template-columns:repeat(auto-fit,minmax(26em,1fr));gap:0 2em}</style>\n";

bool html_check_writable(const char *path, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(path);
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        return fail(error, "cannot write %s: it is a directory", path);
    return access(access(path, F_OK) == 0 ? path : folder, W_OK) == 0 || fail_errno(error, "cannot write %s", path);
}

GString *html_begin(const char *title)
{
    GString *page = g_string_new("<!DOCTYPE html>\n<html lang=\"en\"><meta charset=\"utf-8\">");
    html_add_element(page, "title", title);
    return g_string_append(page, style);
}

bool html_write(GString *page, const char *path, GError **error)
{
    g_string_append(page, "\n</html>\n");
    g_autoptr(FILE) file = fopen(path, "we");
    return (file && fputs(page->str, file) >= 0 && fflush(file) == 0) || fail_errno(error, "cannot write %s", path);
}

void html_add_element(GString *page, const char *tag, const char *text)
{
    g_autofree char *trimmed = g_strchomp(g_strdup(text));
    g_auto(GStrv) lines = g_strsplit(trimmed, "\n", 0);
    g_string_append_printf(page, "<%s>", tag);
    for (char **line = lines; *line; line++) {
        g_string_append(page, line == lines ? "" : "\n");
        html_add_text(page, *line);
    }
    g_string_append_printf(page, "</%s>", tag);
}

void html_add_origin(GString *page)
{
    struct utsname host = {0};
    uname(&host);
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *date = g_date_time_format(now, "%F %R %Z");
    g_autofree char *where =
        g_strdup_printf("On %s, Linux %s, at %s, with plbd " PLBD_VERSION ":", host.nodename, host.release, date);
    g_string_append(page, "<p class=\"origin\">");
    html_add_text(page, where);
    g_string_append(page, "<br><code>");
    /* The options have been taken out of argv by now. */
    g_autoptr(GString) words = file_read("/proc/self/cmdline", MAX_COMMAND_BYTES, NULL);
    for (size_t at = 0; words && at < words->len; at += strlen(words->str + at) + 1) {
        g_autofree char *word = at == 0 ? g_strdup("plbctl") : text_quote(words->str + at);
        g_string_append(page, at == 0 ? "" : " ");
        html_add_text(page, word);
    }
    g_string_append(page, "</code></p>\n");
}

void html_add_text(GString *page, const char *raw)
{
    g_autofree char *safe = text_safe(raw);
    g_autofree char *escaped = g_markup_escape_text(safe, -1);
    g_string_append(page, escaped);
}

void svg_begin(GString *page, int width, int height, const char *label)
{
    g_string_append_printf(page, "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">", width, height, label);
}

void svg_add_text(GString *page, double x, double y, const char *anchor, int size, const char *text)
{
    g_string_append_printf(page, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\" font-size=\"%d\">", x, y, anchor,
                           size);
    html_add_text(page, text);
    g_string_append(page, "</text>");
}

void svg_add_box(GString *page, double x, double y, double width, double height, const char *colour)
{
    g_string_append_printf(page, "<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\" fill=\"%s\"/>", x, y,
                           width, height, colour);
}
