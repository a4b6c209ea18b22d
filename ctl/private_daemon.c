/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/private_daemon.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/words.h"
#include "daemon/lease/runtime.h"

#define REPORT_DESCRIPTOR 3
#define STOP_POLL_USEC (5 * USEC_PER_MSEC)

static char **daemon_arguments(const DaemonPlan *plan, const char *program)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    words_add(words, program, "--report-fd", G_STRINGIFY(REPORT_DESCRIPTOR), "--runtime-dir", plan->directory);
    scope_add_words(&plan->scope, words);
    options_add_settings_words(plan->origin, words);
    if (plan->trace_path)
        words_add(words, "--record", plan->trace_path);
    if (plan->decisions_path)
        words_add(words, "--decisions", plan->decisions_path);
    if (plan->verbose)
        g_strv_builder_add(words, "--verbose");
    return g_strv_builder_end(words);
}

/* Installed, the daemon may be in sbin while we are in bin. */
static char *find_daemon(void)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *folder = g_path_get_dirname(self ?: "");
    g_autofree char *beside = g_build_filename(folder, "plbd", NULL);
    g_autofree char *in_sbin = g_build_filename(folder, "..", "sbin", "plbd", NULL);
    return access(beside, X_OK) < 0 && access(in_sbin, X_OK) == 0 ? g_steal_pointer(&in_sbin)
                                                                  : g_steal_pointer(&beside);
}

bool private_daemon_spawn(PrivateDaemon *daemon, const DaemonPlan *plan, GError **error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot make a pipe");
    auto_close int theirs = ends[1];
    *daemon = (PrivateDaemon){.report = ends[0]};

    g_autofree char *program = find_daemon();
    g_auto(GStrv) arguments = daemon_arguments(plan, program);
    /* If a service manager started us, its socket and watchdog are the command's. */
    g_auto(GStrv) environment =
        g_environ_unsetenv(g_environ_unsetenv(g_get_environ(), "NOTIFY_SOCKET"), "WATCHDOG_USEC");
    posix_spawn_file_actions_t streams;
    posix_spawn_file_actions_init(&streams);
    posix_spawn_file_actions_adddup2(&streams, theirs, REPORT_DESCRIPTOR);
    posix_spawn_file_actions_addopen(&streams, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&streams, REPORT_DESCRIPTOR + 1);
    /* In a session of its own, Ctrl-C and Ctrl-Z do not reach it, and it does not queue in the command's autogroup. */
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    errno = posix_spawn(&daemon->pid, program, &streams, &attributes, arguments, environment);
    bool spawned = errno == 0 || fail_errno(error, "cannot start %s", program);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&streams);
    return spawned;
}

bool private_daemon_start(PrivateDaemon *daemon, const DaemonPlan *plan, GError **error)
{
    char ready = 0;
    return private_daemon_spawn(daemon, plan, error) &&
           (read(daemon->report, &ready, 1) == 1 || fail(error, "plbd did not start, so there is no result"));
}

void private_daemon_stop(PrivateDaemon *daemon, const char *directory)
{
    uint64_t until_usec = clock_now_usec() + DAEMON_STOP_PATIENCE_USEC;
    close_descriptor(&daemon->report);
    /* It may have been reaped already, and then its pid is not ours to signal. */
    while (daemon->pid > 0 && waitpid(daemon->pid, NULL, WNOHANG) == 0) {
        kill(daemon->pid, clock_now_usec() < until_usec ? SIGCONT : SIGKILL);
        g_usleep(STOP_POLL_USEC);
    }
    daemon->pid = 0;
    private_daemon_restore(directory);
}

void private_daemon_restore(const char *directory)
{
    if (!runtime_has_journal(directory))
        return;
    bool busy = false;
    uint64_t restored = 0;
    g_autoptr(GError) error = NULL;
    auto_close int lock = runtime_lock(directory, RUNTIME_RESTORE, &busy, &error);
    if (lock >= 0 ? !runtime_restore(directory, &restored, &error) : !busy)
        log_error("%s; try plbctl restore --runtime-dir %s", error->message, directory);
}
