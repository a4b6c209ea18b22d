/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The probe's part in keeping a narrowed mask from being read. Its hooks must include `on_release`.
 * kpatch/bpf/mask_readers.h says how a read waits. */
#pragma once

#include "kpatch/bpf/shared.h"
#include "kpatch/probe.h"

/* Where reads are seen, from the worst to the best. */
typedef enum {
    MASK_WATCH_NONE,
    MASK_WATCH_SYSCALLS,
    MASK_WATCH_KPROBE,
    MASK_WATCH_FENTRY,
} MaskWatch;

typedef enum {
    NARROWING_BEGUN,
    NARROWING_BUSY,    /* a read, a release or a burst is under way; try again soon */
    NARROWING_REFUSED, /* its reads and births have cost too much lately, or cannot be watched */
} Narrowing;

typedef enum {
    MASK_NOT_RELEASED,
    MASK_BEING_RELEASED,
    MASK_RELEASED, /* by a releaser, so whatever mask it has now is not ours */
} MaskRelease;

/* Attaches that watch in place of any other. */
bool probe_try_mask_watch(Probe *probe, MaskWatch watch);
/* Has the calling thread, when it waits, ask only the releaser on its own CPU. */
void probe_begin_wait_test(Probe *probe);
/* Takes in whether that thread then read its whole mask, and whether a releaser preempts others at once. Returns
 * whether readers on both releasers' CPUs at one time are served. */
bool probe_end_wait_test(Probe *probe, bool was_whole, bool is_realtime);
/* The watch on syscalls costs them all something, so it is detached until the next narrowing. */
void probe_rest_mask_watch(Probe *probe);
MaskWatch probe_mask_watch(const Probe *probe);
bool probe_watches_mask_reads(const Probe *probe);
struct probe_mask_counts probe_mask_counts(const Probe *probe);

/* The thread's births are urgent until it is marked as free, which also ends the watch on its mask. */
void probe_mark_held(Probe *probe, pid_t tid, bool held);
/* Call this before the last look at a held thread's mask. Its program cannot set that until it is marked as free. */
void probe_mark_ending(Probe *probe, pid_t tid);
/* Call these around the write of `home`, the second only if it has begun. `release` must outlast the probe. */
Narrowing probe_begin_narrowing(Probe *probe, pid_t tid, const CpuSet *home, const CpuSet *release);
void probe_end_narrowing(Probe *probe, pid_t tid, bool was_written);
/* Since the mask was last narrowed, or inherited. */
MaskRelease probe_mask_release(const Probe *probe, pid_t tid);
/* The process that adopts the orphans of the thread's process; 0 if we cannot see it. */
pid_t probe_find_reaper(const Probe *probe, pid_t tid);

typedef bool MaskWriter(pid_t tid, const CpuSet *mask);
bool probe_open_releaser(Probe *probe, int number, MaskWriter *write_mask);
void probe_place_releaser(Probe *probe, int number, int cpu);
/* The whole life of a releaser's thread. It takes no lock, allocates nothing, and returns when it is dismissed. */
void probe_serve_releases(Probe *probe, int number);
void probe_dismiss_releaser(Probe *probe, int number);
