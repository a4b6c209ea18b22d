/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A set of CPUs under the OS's numbers, laid out as the kernel's affinity masks are. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>

/* The largest NR_CPUS that Linux can be built with, so no kernel's mask is too long for a CpuSet. */
#define CPUSET_CAPACITY 8192
#define CPUSET_WORD_BITS (8 * (int)sizeof(unsigned long))
#define CPUSET_WORDS (CPUSET_CAPACITY / CPUSET_WORD_BITS)
/* Room for every second CPU listed singly. */
#define CPUSET_MAX_TEXT_BYTES 32768

typedef struct {
    unsigned long words[CPUSET_WORDS];
} CpuSet;

#define CPUSET_FOREACH(cpu, set) for (int(cpu) = cpuset_next(set, 0); (cpu) >= 0; (cpu) = cpuset_next(set, (cpu) + 1))

static inline bool cpuset_has(const CpuSet *set, int cpu)
{
    return cpu >= 0 && cpu < CPUSET_CAPACITY && (set->words[cpu / CPUSET_WORD_BITS] >> (cpu % CPUSET_WORD_BITS) & 1);
}

void cpuset_add(CpuSet *set, int cpu);
void cpuset_fill(CpuSet *set);
void cpuset_intersect(CpuSet *set, const CpuSet *with);
void cpuset_unite(CpuSet *set, const CpuSet *with);
void cpuset_subtract(CpuSet *set, const CpuSet *without);
bool cpuset_equal(const CpuSet *left, const CpuSet *right);
bool cpuset_overlaps(const CpuSet *left, const CpuSet *right);
bool cpuset_is_empty(const CpuSet *set);
int cpuset_count(const CpuSet *set);
/* The lowest member that is at least `from`, or -1. */
int cpuset_next(const CpuSet *set, int from);

/* Reads a list (0-3,8) or a hex mask in groups of 32 bits (0xff,ffffffff). Empty text is the empty set.
 * On failure `set` is unchanged. */
bool cpuset_parse(const char *text, CpuSet *set, GError **error);
/* As a list. */
char *cpuset_format(const CpuSet *set);

/* One copy of each distinct set, so that many threads can share one and compare it by address. */
typedef struct CpuSetPool CpuSetPool;
CpuSetPool *cpuset_pool_new(void);
void cpuset_pool_free(CpuSetPool *pool);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CpuSetPool, cpuset_pool_free)
/* The copy lasts as long as the pool. */
const CpuSet *cpuset_pool_intern(CpuSetPool *pool, const CpuSet *set);
