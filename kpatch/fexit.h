/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Which programs this kernel permits, of the kinds that not all do. */
#pragma once

#include <stdbool.h>

/* Whether we are where a program on a kernel function must not be attached. */
bool fexit_may_hang(void);
/* Whether an fexit or fentry program may be loaded on the function with this id in BTF. */
bool fexit_is_permitted(int function_id);
/* Whether a sleepable program may run on the tracepoint with the first id. */
bool tracepoint_may_sleep(int tracepoint_id, int switch_tracepoint_id);

/* NULL if an empty program loads there; else what is lacking. `function_id` is the function's in the kernel's BTF, or
 * 0. Trying with the real programs would cost a second load of them all wherever it fails. */
char *fexit_find_lack(int function_id);
/* The same, for the errno of a refused load or attachment. */
char *fexit_explain(int cause);
