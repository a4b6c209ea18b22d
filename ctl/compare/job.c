/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/job.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"

#define HEARTBEAT_USEC USEC_PER_SEC
#define STOP_PATIENCE_USEC (3 * USEC_PER_SEC)

static sigset_t awaited_signals(void)
{
    static const int awaited[] = {SIGTERM, SIGINT, SIGQUIT, SIGHUP, SIGPIPE, SIGCHLD};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < G_N_ELEMENTS(awaited); i++) {
        struct sigaction action;
        /* As under nohup. A blocked signal would be queued though it is ignored. */
        if (sigaction(awaited[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&set, awaited[i]);
    }
    return set;
}

void jobs_begin(void)
{
    signal(SIGCHLD, SIG_DFL);
    sigset_t awaited = awaited_signals();
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

/* Not positive if none came in time. */
static int await_signal(uint64_t until_usec)
{
    sigset_t awaited = awaited_signals();
    uint64_t usec = advance(clock_now_usec(), until_usec);
    struct timespec timeout = {(time_t)(usec / USEC_PER_SEC), (long)(usec % USEC_PER_SEC * NSEC_PER_USEC)};
    return sigtimedwait(&awaited, NULL, &timeout);
}

/* Reaps orphans too. Says whether `job` was among the dead. */
static bool reap(pid_t job)
{
    bool ended = false;
    for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;)
        ended |= pid == job;
    return ended;
}

static bool await_end(Jobs *jobs, pid_t job, uint64_t until_usec, GError **error)
{
    for (uint64_t beat_usec = 0; clock_now_usec() < until_usec;) {
        if (clock_now_usec() >= beat_usec) {
            if (jobs->heartbeat && !jobs->heartbeat(jobs->context, error))
                return false;
            beat_usec = clock_now_usec() + HEARTBEAT_USEC;
        }
        int number = await_signal(MIN(beat_usec, until_usec));
        if (number == SIGCHLD && reap(job))
            return true;
        if (number > 0 && number != SIGCHLD)
            return fail(error, "stopped by a signal (%s), so there is no result", g_strsignal(number));
    }
    return true;
}

static void end_group(pid_t group)
{
    uint64_t until_usec = clock_now_usec() + STOP_PATIENCE_USEC;
    kill(-group, SIGTERM);
    kill(-group, SIGCONT);
    for (pid_t pid; (pid = waitpid(-group, NULL, WNOHANG)) >= 0;) {
        if (pid == 0 && await_signal(until_usec) != SIGCHLD) {
            kill(-group, SIGKILL);
            return;
        }
    }
}

bool jobs_run(Jobs *jobs, char **command, GError **error)
{
    posix_spawn_file_actions_t streams;
    posix_spawn_file_actions_init(&streams);
    posix_spawn_file_actions_addopen(&streams, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&streams, STDERR_FILENO, STDOUT_FILENO);
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigmask(&attributes, &none);
    pid_t job = 0;
    errno = posix_spawnp(&job, command[0], &streams, &attributes, command, environ);
    bool spawned = errno == 0 || fail_errno(error, "cannot start %s", command[0]);
    jobs->latest = job;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&streams);
    if (!spawned || await_end(jobs, job, UINT64_MAX, error))
        return spawned;
    end_group(job);
    return false;
}

bool jobs_sleep(Jobs *jobs, uint64_t usec, GError **error)
{
    return await_end(jobs, 0, clock_now_usec() + usec, error);
}
