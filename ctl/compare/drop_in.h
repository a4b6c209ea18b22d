/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A settings file that has the service treat a comparison's subject as the comparison did, or leave it alone. */
#pragma once

#include "ctl/compare/comparison.h"

/* It begins with a comment that says where to save it. With `nothing_else`, all other threads are left alone. */
char *drop_in_format(const Comparison *comparison, bool balances, bool nothing_else);
/* Adds the names of the programs that do the work of a process's tree, if the array lacks them. */
void drop_in_note_programs(GPtrArray *names, pid_t root, bool with_root);
