/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Whether this kernel lets a program see the return of can_migrate_task(). */
#pragma once

#include <stdbool.h>

/* Whether an fexit or fentry program may be loaded on the function with this id in BTF. */
bool fexit_is_permitted(int function_id);

/* NULL if an empty program loads there; else what is lacking. `function_id` is the function's in the kernel's BTF, or
 * 0. Trying with the real programs would cost a second load of them all wherever it fails. */
char *fexit_find_lack(int function_id);
/* The same, for the errno of a refused load or attachment. */
char *fexit_explain(int cause);
