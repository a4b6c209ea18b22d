/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/child.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/log.h"

#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127

G_NORETURN static void await_start(int gate, char **command, const sigset_t *signal_mask)
{
    char go = 0;
    if (read(gate, &go, 1) != 1)
        _exit(PLB_ERROR_FAILED);
    sigprocmask(SIG_SETMASK, signal_mask, NULL);
    execvp(command[0], command);
    int cause = errno;
    log_error("cannot run %s: %s", command[0], g_strerror(cause));
    _exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE);
}

bool child_fork(Child *child, char **command, const sigset_t *signal_mask, GError **error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "cannot start %s", command[0]);
    auto_close int ours = ends[0];
    auto_close int theirs = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return fail_errno(error, "cannot start %s", command[0]);
    if (pid == 0) {
        close(ours);
        await_start(theirs, command, signal_mask);
    }
    *child = (Child){pid, steal_descriptor(&ours)};
    return true;
}

void child_start(Child *child)
{
    send(child->gate, "", 1, MSG_NOSIGNAL);
    close_descriptor(&child->gate);
}

void child_abandon(Child *child)
{
    close_descriptor(&child->gate);
    waitpid(child->pid, NULL, 0);
}

int exit_status_of(int wait_status)
{
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}
