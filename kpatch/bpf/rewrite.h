/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the programs that rewrite masks and their loader exchange. */
#pragma once

#include <linux/types.h>

#define REWRITE_MAX_ENTRIES 4096
#define REWRITE_MASK_WORDS 16
#define REWRITE_NOT_ENDED (~0ULL)

/* A thread is told its original mask only in place of exactly the one that we gave it. */
struct rewrite_key {
    __u64 host_tid;
    __u64 home[REWRITE_MASK_WORDS];
};

struct rewrite_value {
    /* When the lease ended or the child was born, since boot. The entry holds until the daemon drops it, as a child
     * keeps our mask for however long the daemon takes to repair it. */
    __u64 ended_ns;
    __u64 original[REWRITE_MASK_WORDS];
};
