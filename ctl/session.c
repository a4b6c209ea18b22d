/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/session.h"

#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "ctl/child.h"
#include "daemon/lease/hold.h"
#include "daemon/lease/runtime.h"

typedef struct {
    const SessionPlan *plan;
    SessionResult *result;
    const char *directory;
    Child command; /* its pid is 0 when there is none, or it has ended */
    PrivateDaemon daemon;
    int daemon_status;
    int signals;
    GString *received;
    uint64_t started_usec;
    uint64_t stop_usec; /* when the daemon is to be asked to stop; 0 for never */
    uint64_t kill_usec;
} Session;

void session_result_clear(SessionResult *result)
{
    json_object_put(result->status);
    json_object_put(result->history);
}

static bool spawn_daemon(Session *session, GError **error)
{
    DaemonPlan plan = session->plan->daemon;
    plan.directory = session->directory;
    return (!session->plan->command || scope_add_pid(&plan.scope, session->command.pid, error)) &&
           private_daemon_spawn(&session->daemon, &plan, error);
}

static void on_daemon_ended(Session *session, int wait_status)
{
    SessionResult *result = session->result;
    session->daemon.pid = 0;
    session->daemon_status = WIFSIGNALED(wait_status) ? PLB_ERROR_FAILED : WEXITSTATUS(wait_status);
    result->daemon_failed = session->daemon_status != 0;
    if (WIFSIGNALED(wait_status))
        log_warning("plbd was killed (%s); giving the masks back", g_strsignal(WTERMSIG(wait_status)));
    private_daemon_restore(session->directory);
}

static void reap(Session *session)
{
    int wait_status = 0;
    for (pid_t pid; (pid = waitpid(-1, &wait_status, WNOHANG)) > 0;) {
        if (pid == session->daemon.pid) {
            on_daemon_ended(session, wait_status);
        } else if (pid == session->command.pid) {
            session->command.pid = 0;
            session->result->exit_status = exit_status_of(wait_status);
            session->stop_usec = clock_now_usec();
            session->result->seconds = usec_to_seconds(session->stop_usec - session->started_usec);
        }
    }
}

static void take_signal(Session *session)
{
    struct signalfd_siginfo signal;
    if (read(session->signals, &signal, sizeof signal) != sizeof signal)
        return;
    if (signal.ssi_signo == SIGCHLD)
        reap(session);
    else if (session->command.pid == 0)
        session->stop_usec = clock_now_usec();
    else if (signal.ssi_code != SI_KERNEL || !session->result->started)
        /* What the terminal sends, the command has had already. */
        kill(session->command.pid, (int)signal.ssi_signo);
}

static void take_report(Session *session)
{
    char chunk[4096];
    ssize_t length = read(session->daemon.report, chunk, sizeof chunk);
    if (length <= 0) {
        close_descriptor(&session->daemon.report);
        return;
    }
    g_string_append_len(session->received, chunk, length);
    if (session->result->started)
        return;
    session->result->started = true;
    session->started_usec = clock_now_usec();
    if (session->plan->command)
        child_start(&session->command);
    else if (session->plan->duration_usec > 0)
        session->stop_usec = session->stop_usec ?: session->started_usec + session->plan->duration_usec;
}

/* Stops the daemon when it is time. Returns how long to wait, for poll(). */
static int mind_deadlines(Session *session)
{
    uint64_t now_usec = clock_now_usec();
    if (session->daemon.pid == 0 || session->stop_usec == 0)
        return -1;
    if (now_usec >= session->stop_usec && session->kill_usec == 0) {
        kill(session->daemon.pid, SIGTERM);
        kill(session->daemon.pid, SIGCONT);
        session->kill_usec = now_usec + DAEMON_STOP_PATIENCE_USEC;
    } else if (session->kill_usec > 0 && now_usec >= session->kill_usec) {
        kill(session->daemon.pid, SIGKILL);
        return -1;
    }
    return (int)MIN(((session->kill_usec ?: session->stop_usec) - now_usec) / USEC_PER_MSEC + 1, INT32_MAX);
}

static void supervise(Session *session)
{
    SessionResult *result = session->result;
    while (session->daemon.pid > 0 || session->daemon.report >= 0 || (result->started && session->command.pid > 0)) {
        struct pollfd watched[] = {{session->daemon.report, POLLIN, 0}, {session->signals, POLLIN, 0}};
        if (poll(watched, G_N_ELEMENTS(watched), mind_deadlines(session)) <= 0)
            continue;
        if (watched[0].revents)
            take_report(session);
        else
            take_signal(session);
    }
    if (!result->started || !session->plan->command)
        result->exit_status = session->daemon_status;
    result->status = json_parse_object(session->received->str, session->received->len, NULL);
    result->history = json_object_get(json_get(result->status, "history"));
    if (result->history)
        json_object_object_del(result->status, "history");
}

/* The user counts migrations around all of us, and we and the daemon have no reason to add any. The command has its
 * mask already. */
static void stay_on_this_cpu(void)
{
    CpuSet here = {0};
    cpuset_add(&here, sched_getcpu());
    hold_set_mask(0, &here);
}

static bool run_in(const SessionPlan *plan, const char *directory, SessionResult *result, GError **error)
{
    static const int passed_on[] = {SIGTERM, SIGINT, SIGQUIT, SIGHUP, SIGUSR1, SIGUSR2, SIGCHLD};
    sigset_t handled;
    sigset_t original;
    sigemptyset(&handled);
    for (size_t i = 0; i < G_N_ELEMENTS(passed_on); i++)
        sigaddset(&handled, passed_on[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &handled, &original);
    auto_close int signals = signalfd(-1, &handled, SFD_CLOEXEC);
    if (signals < 0)
        return fail_errno(error, "cannot handle signals");
    /* The command's orphans stay our descendants, so that the claim covers them and a restore finds them. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    g_autoptr(GString) received = g_string_new(NULL);
    Session session = {plan, result, directory, .daemon.report = -1, .signals = signals, .received = received};
    if (plan->command && !child_fork(&session.command, plan->command, &original, error))
        return false;
    stay_on_this_cpu();
    bool spawned = spawn_daemon(&session, error);
    if (spawned)
        supervise(&session);
    if (session.command.pid > 0)
        child_abandon(&session.command);
    close_descriptor(&session.daemon.report);
    return spawned;
}

bool session_run(const SessionPlan *plan, SessionResult *result, GError **error)
{
    auto_close int lock = -1;
    g_autofree char *private_directory = plan->daemon.directory ? NULL : runtime_make_private(&lock, error);
    if (!plan->daemon.directory && !private_directory)
        return false;
    g_autoptr(GError) unclaimed = NULL;
    g_autofree char *claim = plan->command ? runtime_claim(runtime_default_directory(), &unclaimed) : NULL;
    if (unclaimed)
        log_warning("%s; if it is running, it may hold these threads too", unclaimed->message);
    bool ran = run_in(plan, plan->daemon.directory ?: private_directory, result, error);
    if (claim)
        unlink(claim);
    if (private_directory)
        runtime_remove_private(private_directory);
    return ran;
}
