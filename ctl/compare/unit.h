/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The unit that a program prints with a figure. Many pick it by the figure's size, so it can change from run to run. */
#pragma once

#include <stdbool.h>

/* That which follows the figure that ends here; or NULL. */
char *unit_find_after(const char *rest);
/* That in brackets before the figure on its line, or in the heading that the line is indented under; or NULL. */
char *unit_find_before(const char *output, int start);
bool unit_is_time(const char *unit);
/* What a figure must be multiplied by. NAN if that is not certain. An empty unit is that of a plain count. */
double unit_find_factor(const char *from, const char *to);
