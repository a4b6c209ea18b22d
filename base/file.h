/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reading files whose size is not to be trusted, or that stat() does not know. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/cpuset.h"

/* Whatever only measures leaves so many: 16 for what the daemon opens later, as the links of the BPF programs that a
 * trial or a hold needs, and as many for the journal, /proc and the control socket's clients. */
#define SPARE_DESCRIPTORS 32

/* Reads the start of a file of /proc or /sys, and ends it with NUL. Returns its length, or -1 with errno set. */
ssize_t file_read_start(char *buffer, size_t size, const char *path_format, ...) G_GNUC_PRINTF(3, 4);

/* A descriptor to read from, or -1 with errno set. Only standard input and a pipe without a name, as from <(...), are
 * waited for: a named pipe is refused, and reading a device that has nothing to give fails with EAGAIN. */
int file_open_input(const char *path, GError **error);
/* Sets `error` from errno after a failed read, and returns false. */
bool file_fail_reading(const char *path, GError **error);

/* The whole file, or NULL if it cannot be read (errno says why) or has more than `max_bytes` (EFBIG). */
GString *file_read(const char *path, size_t max_bytes, GError **error);

/* A file that holds a CPU list. On failure `set` is unchanged. */
bool file_read_cpus(const char *path, CpuSet *set);
