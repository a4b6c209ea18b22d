/* SPDX-License-Identifier: GPL-2.0-or-later */
/* libpfm4, behind a wall: its headers redefine those of the kernel. */
#pragma once

#include <stddef.h>

/* Fills in a struct perf_event_attr of `size` bytes, to count in the kernel and outside it. Returns NULL, or why not.
 */
const char *names_encode(const char *event, void *attributes, size_t size);
