/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The journal of holds: text, one checksummed line for each change.
 *
 * Each line ends with the first 8 hex digits of the MD5 of what precedes them. A line that fails that check is
 * skipped, and the rest are restored.
 *
 *   plbd-journal VERSION BOOT-ID PID-NAMESPACE CHECK
 *   hold TID START PID SINCE UNTIL SESSION CGROUP-HASH STACK REAPER MASK RELEASE CHECK
 *
 * - START, SINCE, UNTIL: in hundredths of a second since boot: the thread's start, and the time in which a child
 *   may have inherited `MASK`. `UNTIL` is 0 while the thread may carry it.
 * - SESSION, CGROUP-HASH, REAPER: what tells its orphans; `REAPER` is the process that adopts them, or 0 if none is
 *   known.
 * - STACK: the process's stack address, whose change shows an exec.
 * - MASK, RELEASE: CPU lists: what we asked for, and what to write back.
 *
 * A later line for the same thread and mask replaces an earlier one. A journal from another boot is ignored, and
 * one from another pid namespace is refused. */
#pragma once

#include "daemon/lease/hold.h"

#define JOURNAL_NAME "journal"

typedef struct Journal Journal;

/* Nothing is written until the first record. */
Journal *journal_new(const char *directory);
void journal_free(Journal *journal);
/* Continues the file that an earlier instance left, rather than beginning a new one. */
bool journal_adopt(Journal *journal, GError **error);

/* A later record of one thread and mask replaces an earlier one. */
bool journal_append(Journal *journal, const Hold *hold, GError **error);
/* Replaces the file at one stroke with these holds (a GPtrArray of Hold), or removes it if there are none.
 * On failure the old file stays. */
bool journal_rewrite(Journal *journal, const GPtrArray *holds, GError **error);

typedef struct {
    GPtrArray *holds; /* Hold */
    CpuSetPool *masks;
    char *boot_id; /* NULL if the header was damaged */
    uint64_t pid_namespace;
    unsigned damaged_lines;
} JournalContent;

/* Reads all that can be read. Fails only for a version that it does not know. */
bool journal_parse(char *text, size_t length, JournalContent *content, GError **error);
/* A missing journal, or one from an earlier boot, has no holds. One from another pid namespace is an error. */
bool journal_read(const char *directory, JournalContent *content, GError **error);
/* Whether its tids are those of another pid namespace, so that it cannot be read here. */
bool journal_is_foreign(const char *directory);
void journal_content_clear(JournalContent *content);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(JournalContent, journal_content_clear)

void journal_format_hold(GString *text, const Hold *hold);
