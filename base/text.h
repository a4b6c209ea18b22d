/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Small tools for text that comes from outside. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A copy that is valid UTF-8 and has no control or direction characters: each byte of those becomes \xNN. */
char *text_safe(const char *raw);

/* Safe, and as a shell needs it: in quotes only if it must be. */
char *text_quote(const char *raw);

/* The whole of `text` as a decimal number of at most `max`: no sign, space or suffix. */
bool text_to_u64(const char *text, uint64_t max, uint64_t *value);

/* The candidate with the fewest edits from `word`, or NULL if the NULL-terminated list is empty. */
const char *text_nearest(const char *word, const char *const *candidates);

/* The first group of the first match of a regular expression, in valid UTF-8; or NULL. */
char *text_extract(const char *pattern, const char *text);

/* Cuts the next field off `*cursor` in place, at spaces. NULL at the end. */
char *text_next_field(char **cursor);
