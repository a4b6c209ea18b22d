/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Whether code runs on behalf of the current thread. Plain C, so that it can be tested for kernels that are not at
 * hand. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#define SERVING_SOFTIRQ 0x100
#define HARDIRQ_AND_NMI_BITS 0x00ff0000
/* From 7.3, bits 16 to 23 count how often interrupts were disabled, which a thread does too. */
#define RAISED_HARDIRQ_AND_NMI_BITS 0x7f000000

typedef enum {
    CONTEXT_THREAD,
    CONTEXT_SOFTIRQ,
    CONTEXT_HARDIRQ, /* or an NMI */
} Context;

/* `softirq_count` is the thread's own, which only PREEMPT_RT keeps; else 0. */
static inline Context context_of(__u32 preempt_count, __u32 softirq_count, bool counts_interrupt_disabling)
{
    if (preempt_count & (counts_interrupt_disabling ? RAISED_HARDIRQ_AND_NMI_BITS : HARDIRQ_AND_NMI_BITS))
        return CONTEXT_HARDIRQ;
    return (preempt_count | softirq_count) & SERVING_SOFTIRQ ? CONTEXT_SOFTIRQ : CONTEXT_THREAD;
}
