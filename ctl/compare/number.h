/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A number as programs print it, in any locale. A comma may mark decimals or thousands. Text must be valid UTF-8. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* `*value` is NAN for text that is no figure. A time on a clock, as in 1:05.00, is given in seconds. Fails where the
 * number has two readings, as 1,250 has. */
bool number_read(const char *text, double *value, GError **error);
/* Whether the text is how programs print a figure that they could not work out. */
bool number_is_nan(const char *text);
/* Widens a span of the output to the whole of the number that it is a part of. */
void number_find_whole(const char *output, int *start, int *end);
