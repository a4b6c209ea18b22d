/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The CPUs in a thread's mask, as a program would ask for them. 0 on failure. */
#pragma once

#include <sched.h>
#include <sys/mman.h>

static inline int count_cpus(pid_t tid)
{
    cpu_set_t mask[8];
    return sched_getaffinity(tid, sizeof mask, mask) == 0 ? CPU_COUNT_S(sizeof mask, mask) : 0;
}

/* Of the calling thread, by the syscall of 32-bit x86 programs. */
static inline int count_cpus_in_32_bits(void)
{
#ifdef __x86_64__
    static _Thread_local cpu_set_t *mask;
    mask = mask ?: mmap(NULL, 1024, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
    long result = 242;
    __asm__ volatile("int $0x80" : "+a"(result) : "b"(0), "c"(1024), "d"(mask) : "memory");
    return result > 0 ? CPU_COUNT_S(1024, mask) : 0;
#else
    return 0;
#endif
}
