/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "base/file.h"

#include <fcntl.h>
#include <limits.h>

#include "base/cleanup.h"
#include "base/error.h"

#define CHUNK_BYTES 4096
#define MAX_CPU_LIST_BYTES 32768

ssize_t file_read_start(char *buffer, size_t size, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    g_vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);
    auto_close int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = descriptor < 0 ? -1 : read(descriptor, buffer, size - 1);
    buffer[MAX(length, 0)] = '\0';
    return length;
}

GString *file_read(const char *path, size_t max_bytes, GError **error)
{
    auto_close int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    g_autoptr(GString) content = g_string_new(NULL);
    while (descriptor >= 0) {
        char chunk[CHUNK_BYTES];
        ssize_t length = read(descriptor, chunk, sizeof chunk);
        if (length == 0)
            return g_steal_pointer(&content);
        if (length < 0)
            break;
        g_string_append_len(content, chunk, length);
        if (content->len > max_bytes) {
            fail(error, "%s is too large: the limit is %zu bytes", path, max_bytes);
            errno = EFBIG;
            return NULL;
        }
    }
    fail_errno(error, "cannot read %s", path);
    return NULL;
}

bool file_read_cpus(const char *path, CpuSet *set)
{
    g_autoptr(GString) list = file_read(path, MAX_CPU_LIST_BYTES, NULL);
    return list && cpuset_parse(list->str, set, NULL);
}
