/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "ctl/client.h"
#include "ctl/command.h"
#include "daemon/lease/journal.h"
#include "daemon/lease/runtime.h"

/* A daemon that was killed a moment ago still has its lock while the kernel clears it away. */
#define LOCK_ATTEMPTS 40
#define LOCK_PAUSE_USEC 25000
#define WATCH_PAUSE_NS 200000000
/* Whatever stops us is stopping the daemon too, and may have to kill it. */
#define LAST_WATCH_USEC (10 * USEC_PER_SEC)

/* Fails with `*busy` if a daemon has the directory. */
static bool try_restore(const char *directory, uint64_t *restored, bool *busy, GError **error)
{
    auto_close int lock = runtime_lock(directory, RUNTIME_RESTORE, busy, error);
    if (lock < 0)
        return false;
    auto_close int folder = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    runtime_remove_sockets(folder);
    return runtime_restore(directory, restored, error);
}

static bool restore_service(const char *directory, uint64_t *restored, GError **error)
{
    if (access(directory, F_OK) < 0 && errno == ENOENT)
        return true;
    for (int attempt = 1;; attempt++) {
        bool busy = false;
        g_autoptr(GError) cause = NULL;
        if (try_restore(directory, restored, &busy, &cause))
            return true;
        if (!busy)
            return fail(error, "%s", cause->message);
        if (attempt == LOCK_ATTEMPTS)
            return fail(error, "plbd is still running in %s: stop it, and it gives every mask back itself", directory);
        g_usleep(LOCK_PAUSE_USEC);
    }
}

/* A `plbctl run` that was killed together with its plbd leaves a directory that nobody else knows of. */
static bool restore_abandoned_runs(uint64_t *restored)
{
    bool complete = true;
    g_auto(GStrv) directories = runtime_list_private();
    for (char **directory = directories; *directory; directory++) {
        auto_close int lock = runtime_take_private(*directory);
        g_autoptr(json_object) alive = lock >= 0 ? client_ask_summary(*directory, NULL) : NULL;
        if (lock < 0 || alive)
            continue;
        /* A container that shares /run takes its threads with it when it ends, and then nobody could restore them. */
        if (journal_is_foreign(*directory)) {
            log_warning("%s is of another pid namespace: restore from there, or remove it if that has ended",
                        *directory);
            continue;
        }
        g_autoptr(GError) error = NULL;
        if (restore_service(*directory, restored, &error)) {
            runtime_remove_private(*directory);
        } else {
            /* One that fails must not keep the others narrowed. */
            error_report(error);
            complete = false;
        }
    }
    return complete;
}

/* For a daemon that still has its lock. Its own journal must stay whole in case it goes on, and undoing a hold twice
 * does no harm. */
static bool restore_from_copy(const char *directory, uint64_t *restored, GError **error)
{
    g_autofree char *original = g_build_filename(directory, JOURNAL_NAME, NULL);
    g_autofree char *folder = g_build_filename(directory, "copy", NULL);
    g_autofree char *copy = g_build_filename(folder, JOURNAL_NAME, NULL);
    g_autofree char *text = NULL;
    gsize length = 0;
    g_autoptr(GError) cause = NULL;
    /* With no journal, it has just ended cleanly. */
    if (!g_file_get_contents(original, &text, &length, &cause))
        return g_error_matches(cause, G_FILE_ERROR, G_FILE_ERROR_NOENT) || fail(error, "%s", cause->message);
    mkdir(folder, 0700);
    bool complete = g_file_set_contents_full(copy, text, (gssize)length, G_FILE_SET_CONTENTS_NONE, 0600, error) &&
                    runtime_restore(folder, restored, error);
    unlink(copy);
    rmdir(folder);
    return complete;
}

/* What ExecStopPost is to the unit. */
static bool watch(const char *directory, uint64_t *restored, GError **error)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    log_info("watching %s", directory);
    for (uint64_t end_usec = UINT64_MAX; clock_now_usec() < end_usec;) {
        bool is_told_to_stop = sigtimedwait(&stop, NULL, &(struct timespec){.tv_nsec = WATCH_PAUSE_NS}) > 0;
        if (is_told_to_stop)
            end_usec = MIN(end_usec, clock_now_usec() + LAST_WATCH_USEC);
        uint64_t before = *restored;
        bool busy = false;
        g_autoptr(GError) cause = NULL;
        if (runtime_has_journal(directory) && !try_restore(directory, restored, &busy, &cause) && !busy)
            return fail(error, "%s", cause->message);
        if (*restored > before)
            log_warning("plbd has died: restored %" PRIu64 " threads that it left held", *restored - before);
        /* The kubelet kills us 2 s after a daemon that would not stop, and a busy node may not have ended that by then.
         */
        if (busy && is_told_to_stop && !restore_from_copy(directory, restored, error))
            return false;
        if (!busy && end_usec != UINT64_MAX)
            break;
    }
    return true;
}

bool command_restore(Call *call, GError **error)
{
    g_autofree char *directory = NULL;
    options_add_runtime_dir(call->context, &directory);
    uint64_t restored = 0;
    gboolean watches = FALSE;
    const GOptionEntry entries[] = {
        {"watch", 0, 0, G_OPTION_ARG_NONE, &watches, "Keep running, and do so whenever the daemon dies", NULL},
        {0},
    };
    if (!call_parse(call, entries, 0, error))
        return false;
    if (!directory && !restore_abandoned_runs(&restored))
        call->exit_status = PLB_ERROR_FAILED;
    if (!(watches ? watch : restore_service)(directory ?: runtime_default_directory(), &restored, error))
        return false;
    if (call->json)
        printf("{\"restored\": %" PRIu64 "}\n", restored);
    else if (restored == 0)
        puts("Nothing to restore.");
    else
        printf("Restored %" PRIu64 " thread%s.\n", restored, restored == 1 ? "" : "s");
    return true;
}
