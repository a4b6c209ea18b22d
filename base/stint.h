/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The daemon outranks the threads that it serves, so while it works, a request that needs its CPU has to wait. A change
 * of arms takes milliseconds, which is enough to show in a server's 99th percentile. Such work is therefore done in
 * short stints, with a sleep after each. Only the event loop's thread may use this. */
#pragma once

#include <stdbool.h>

/* Until stints_end(). If they are not wanted, nothing sleeps. */
void stints_begin(bool are_wanted);
void stints_end(void);
/* Call between two steps of slow work. It keeps errno. */
void stint_end_if_long(void);
