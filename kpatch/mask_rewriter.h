/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Lets a thread be held although it reads its affinity mask, by rewriting what sched_getaffinity() gives it. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/cpuset.h"

typedef struct MaskRewriter MaskRewriter;

/* An error says what the machine lacks. Kernels before 6.13 log a warning as the programs are loaded. */
MaskRewriter *mask_rewriter_open(bool may_use_fexit, GError **error);
void mask_rewriter_close(MaskRewriter *rewriter);

/* Call before the thread is given `home`, and do not give it that if this fails. */
bool mask_rewriter_begin(MaskRewriter *rewriter, pid_t tid, pid_t host_tid, const CpuSet *home, const CpuSet *original);
/* Call once it has its mask back. Any tid will do. */
void mask_rewriter_end(MaskRewriter *rewriter, pid_t tid);
/* Drops what has expired, and detaches what is then not needed. Every child born before `repaired_usec` must have its
 * mask back. */
void mask_rewriter_maintain(MaskRewriter *rewriter, uint64_t repaired_usec);

/* "fexit" or "syscalls". */
const char *mask_rewriter_source(const MaskRewriter *rewriter);
uint64_t mask_rewriter_rewritten(const MaskRewriter *rewriter);
uint64_t mask_rewriter_missed(const MaskRewriter *rewriter);
