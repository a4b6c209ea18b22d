/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A server that fails its requests answers them quickly, so figures from such a run prove nothing. */
#pragma once

/* The line, as safe text, in which a load tool reports that requests failed; or NULL. The output must be valid UTF-8.
 */
char *failures_find(const char *output);
