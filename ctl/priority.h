/* SPDX-License-Identifier: GPL-2.0-or-later */
/* For commands that measure a busy machine. Among a hundred busy threads, a tenth of a second's work takes many. */
#pragma once

/* Our children do not inherit it. Does nothing if the user has chosen a priority, or if it is not allowed. */
void priority_raise(void);
