/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Pages that need no other file, with their plots as inline SVG. All text is from anywhere, and stays text. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Each colour has one meaning, on every page. They can be told apart with any colour vision. */
#define COLOUR_STOCK "#8a8f98"
#define COLOUR_PLBD "#0072b2"
#define COLOUR_STATIC "#7b5a3c"
#define COLOUR_LOSS "#c1121f"
#define COLOUR_INTERVAL "#dde3ea"
#define COLOUR_AXIS "#999"

/* Call before long work. An earlier page is not touched. */
bool html_check_writable(const char *path, GError **error);
GString *html_begin(const char *title);
/* Ends the page, and writes it. */
bool html_write(GString *page, const char *path, GError **error);

void html_add_text(GString *page, const char *raw);
/* Its lines stay lines. */
void html_add_element(GString *page, const char *tag, const char *text);
/* The host, its kernel, the date, and the command that makes the page. */
void html_add_origin(GString *page);

void svg_begin(GString *page, int width, int height, const char *label);
/* `anchor` is start, middle or end. */
void svg_add_text(GString *page, double x, double y, const char *anchor, int size, const char *text);
void svg_add_box(GString *page, double x, double y, double width, double height, const char *colour);
