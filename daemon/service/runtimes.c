/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/runtimes.h"

/* The programs are loaded only where a JVM is at work. Several of its threads may be needed to make a busy group. */
static bool is_worth_rewriting(const Snapshot *snapshot, const ThreadSample *thread, const Profile *profile)
{
    return !snapshot->soft && profile->mode == MODE_BALANCE && !profile->hold_runtimes &&
           snapshot_share(snapshot, thread->run_ns) >= profile->min_busy / 4;
}

static void annotate_jvm(const Snapshot *snapshot, ThreadSample *thread, const Settings *settings, Sources *sources)
{
    const Profile *profile = settings_profile(settings, thread->rule);
    if (is_worth_rewriting(snapshot, thread, profile))
        sources_open_rewriter(sources, settings);
    /* An observer loads nothing, and reports what it would hold if it did. */
    bool can_rewrite =
        profile->mode == MODE_OBSERVE ? settings->rewrite_masks && snapshot->traced : sources_rewrite_masks(sources);
    /* Only a thread's own reads are rewritten, and some JVMs ask for the mask of the main one. */
    bool is_rewritten = can_rewrite && thread->id.tid != thread->pid && !profile->hold_runtimes;
    thread->traits &= ~(uint32_t)TRAIT_READS_MASK;
    thread->traits |= is_rewritten ? TRAIT_MASK_REWRITTEN : TRAIT_READS_MASK;
}

void runtimes_annotate(Snapshot *snapshot, const Settings *settings, Sources *sources)
{
    ARRAY_FOREACH (ThreadSample, thread, snapshot->threads) {
        if ((thread->traits & TRAIT_GO) && !(thread->traits & TRAIT_NOT_MONITOR))
            thread->traits |= TRAIT_READS_MASK;
        if (thread->traits & TRAIT_JVM)
            annotate_jvm(snapshot, thread, settings, sources);
    }
}
