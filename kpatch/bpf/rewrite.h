/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the programs that rewrite masks and their loader exchange. */
#pragma once

#include <linux/types.h>

#define REWRITE_MAX_ENTRIES 4096
#define REWRITE_MASK_WORDS 16
#define REWRITE_FOREVER (~0ULL)
/* An entry outlasts its lease by this much, and a child has its parent's for as long. That is time for a read or a
 * fork that is under way to end, and for the child to be repaired. */
#define REWRITE_LINGER_NS 1000000000ULL

/* A thread is told its original mask only in place of exactly the one that we gave it. */
struct rewrite_key {
    __u64 host_tid;
    __u64 home[REWRITE_MASK_WORDS];
};

struct rewrite_value {
    __u64 until_ns; /* since boot */
    __u64 original[REWRITE_MASK_WORDS];
};
