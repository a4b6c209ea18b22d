/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Preloaded into plbd, it imitates a hypervisor that stalls a CPU just as that writes a mask. The next write takes away
 * the file $STALL_BEFORE or $STALL_AFTER, and stalls on that side of its syscall. */
#include <dlfcn.h>
#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

/* Well within the longest that a program waits for a write. */
#define STALL_USEC 15000

static void stall_if_asked(const char *variable)
{
    int cause = errno;
    if (unlink(getenv(variable) ?: "") == 0)
        usleep(STALL_USEC);
    errno = cause;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the header's are reserved. */
int sched_setaffinity(pid_t tid, size_t size, const cpu_set_t *mask)
{
    typeof(&sched_setaffinity) write_mask = dlsym(RTLD_NEXT, __func__);
    stall_if_asked("STALL_BEFORE");
    int result = write_mask(tid, size, mask);
    stall_if_asked("STALL_AFTER");
    return result;
}
