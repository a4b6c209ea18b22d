/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Draws one status with ncurses, to fit whatever size the terminal has now. */
#pragma once

#include "ctl/top/table.h"

/* `trouble` is shown in place of a status that is NULL. `first_row` is brought into range. */
void screen_draw(const json_object *status, const char *trouble, View *view);
