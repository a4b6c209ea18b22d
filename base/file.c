/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "base/file.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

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

/* Whoever started us has arranged for a writer to these. Nobody may ever write to any other. */
static bool is_fed_by_caller(int descriptor, const struct stat *status)
{
    struct statfs system;
    struct stat input;
    return (fstatfs(descriptor, &system) == 0 && system.f_type == PIPEFS_MAGIC) ||
           (descriptor != STDIN_FILENO && fstat(STDIN_FILENO, &input) == 0 && input.st_dev == status->st_dev &&
            input.st_ino == status->st_ino);
}

bool file_fail_reading(const char *path, GError **error)
{
    if (errno != EAGAIN)
        return fail_errno(error, "cannot read %s", path);
    fail(error, "%s is a named pipe (FIFO) or a device, and could block: give a regular file, or pipe it to /dev/stdin",
         path);
    errno = EAGAIN;
    return false;
}

int file_open_input(const char *path, GError **error)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    struct stat status;
    bool usable = descriptor >= 0 && fstat(descriptor, &status) == 0;
    if (usable && (S_ISREG(status.st_mode) || is_fed_by_caller(descriptor, &status))) {
        usable = fcntl(descriptor, F_SETFL, 0) == 0;
    } else if (usable && S_ISFIFO(status.st_mode)) {
        /* Without a writer, it would pass for an empty file. */
        usable = false;
        errno = EAGAIN;
    }
    if (usable)
        return descriptor;
    file_fail_reading(path, error);
    close_descriptor(&descriptor);
    return -1;
}

GString *file_read(const char *path, size_t max_bytes, GError **error)
{
    auto_close int descriptor = file_open_input(path, error);
    if (descriptor < 0)
        return NULL;
    g_autoptr(GString) content = g_string_new(NULL);
    for (;;) {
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
    file_fail_reading(path, error);
    return NULL;
}

bool file_read_cpus(const char *path, CpuSet *set)
{
    g_autoptr(GString) list = file_read(path, MAX_CPU_LIST_BYTES, NULL);
    return list && cpuset_parse(list->str, set, NULL);
}
