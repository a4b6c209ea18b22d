/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/failures.h"

#include <glib.h>

#include "base/text.h"

/* A count of them that is not zero: wrk's and ab's, pgbench's, sysbench's, fio's, or a script's errors=3. */
#define COUNT "(?<![a-z])(err|errors|failed|failures|non-2xx)([ _-][a-z0-9 _-]{0,24})?[:=][ \\t]*0*(\\.0*)?[1-9]"
/* wrk, hey and redis-benchmark print these only if there are any. */
#define NOTICE "socket errors:|error distribution:|\\[[45]\\d\\d\\]\\s+\\d+ responses|error from server"

char *failures_find(const char *output)
{
    g_autofree char *line = text_extract("(?im)^(.{0,200}?(?:" COUNT "|" NOTICE ").{0,80})", output);
    return line ? text_safe(g_strstrip(g_strdelimit(line, "\t\r", ' '))) : NULL;
}
