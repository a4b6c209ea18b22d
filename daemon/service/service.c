/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/service.h"

#include <signal.h>
#include <sys/syscall.h>
#include <systemd/sd-daemon.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/proc.h"
#include "daemon/lease/runtime.h"
#include "daemon/service/crashes.h"
#include "daemon/service/loop.h"
#include "daemon/service/status.h"
#include "model/decision_log.h"

#define TIMER_ACCURACY_USEC 500

static void service_clear(Service *service)
{
    g_clear_pointer(&service->control, control_close);
    sd_event_source_disable_unref(service->timer);
    sd_event_source_disable_unref(service->narrowing_timer);
    sd_event_source_disable_unref(service->news);
    sd_event_unref(service->loop);
    g_clear_pointer(&service->balancer, balancer_free);
    settings_watch_clear(&service->settings_watch);
    g_clear_error(&service->failure);
    for (int i = 0; i < SCOPE_MAX_ROOTS && service->roots[i] > 0; i++)
        close(service->roots[i]);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Service, service_clear)

static int on_signal(sd_event_source *source, const struct signalfd_siginfo *signal, void *context)
{
    Service *service = context;
    if (signal->ssi_signo != SIGHUP)
        return sd_event_exit(service->loop, 0);
    service_reload(service, NULL);
    return 0;
}

static int on_ended(sd_event_source *source, int descriptor, uint32_t events, void *context)
{
    return sd_event_exit(((Service *)context)->loop, 0);
}

static bool watch_signals(Service *service, GError **error)
{
    static const int handled[] = {SIGTERM, SIGINT, SIGQUIT, SIGHUP};
    signal(SIGPIPE, SIG_IGN);
    /* A journal or trace over the size limit is an error to handle, not a reason to die. */
    signal(SIGXFSZ, SIG_IGN);
    for (size_t i = 0; i < G_N_ELEMENTS(handled); i++) {
        sigset_t one;
        sigemptyset(&one);
        sigaddset(&one, handled[i]);
        sigprocmask(SIG_BLOCK, &one, NULL);
        if (!service_check(sd_event_add_signal(service->loop, NULL, handled[i], on_signal, service), "handle signals",
                           error))
            return false;
    }
    return true;
}

static int on_root_ended(sd_event_source *source, int descriptor, uint32_t events, void *context)
{
    Service *service = context;
    sd_event_source_set_enabled(source, SD_EVENT_OFF);
    const Scope *scope = &service->options->scope;
    bool is_last = ++service->ended_roots == scope->pid_count && scope->cgroup_count == 0;
    return is_last ? sd_event_exit(service->loop, 0) : 0;
}

static bool watch_for_the_end(Service *service, GError **error)
{
    const ServiceOptions *options = service->options;
    for (int i = 0; i < options->scope.pid_count; i++) {
        /* glibc has a wrapper only from 2.36. */
        int root = service->roots[i] = (int)syscall(SYS_pidfd_open, options->scope.pids[i], 0);
        if (!service_check(root < 0 ? -errno
                                    : sd_event_add_io(service->loop, NULL, root, EPOLLIN, on_root_ended, service),
                           "watch the process", error))
            return false;
    }
    return options->report_descriptor < 0 ||
           service_check(sd_event_add_io(service->loop, NULL, options->report_descriptor, 0, on_ended, service),
                         "watch for the end", error);
}

static int on_settings_timer(sd_event_source *source, uint64_t usec, void *context)
{
    Service *service = context;
    uint64_t rest_usec = 0;
    g_autoptr(GError) unfinished = NULL;
    if (settings_watch_look(&service->settings_watch, service->options->origin, &rest_usec, &unfinished))
        service_reload(service, NULL);
    else if (unfinished)
        service_refuse_settings(service, unfinished);
    sd_event_source_set_time(source, clock_now_usec() + rest_usec);
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

static bool watch_settings(Service *service, GError **error)
{
    return !service->options->watches_settings ||
           service_check(sd_event_add_time(service->loop, NULL, CLOCK_BOOTTIME, 0, 0, on_settings_timer, service),
                         "watch the settings", error);
}

/* plbctl adopts the orphans of a command that it has started, and of no other process. */
static bool has_reaper(const ServiceOptions *options)
{
    ProcStat root;
    return options->report_descriptor >= 0 && options->scope.pid_count == 1 && options->scope.cgroup_count == 0 &&
           proc_read_stat(options->scope.pids[0], &root) && root.parent == getppid();
}

static bool open_recordings(Balancer *balancer, const ServiceOptions *options, GError **error)
{
    if (options->decisions_path) {
        balancer->decision_log = sources_report_decisions(balancer->sources, error)
                                     ? decision_log_open(options->decisions_path, error)
                                     : NULL;
        if (!balancer->decision_log)
            return false;
    }
    balancer->trace = options->trace_path ? trace_writer_open(options->trace_path, error) : NULL;
    return balancer->trace || !options->trace_path;
}

static bool start(Service *service, Setup *setup, GError **error)
{
    const ServiceOptions *options = service->options;
    if (!service_check(sd_event_new(&service->loop), "make the event loop", error) || !watch_signals(service, error) ||
        !watch_for_the_end(service, error))
        return false;
    service->balancer =
        balancer_new(&options->scope, setup, options->runtime_directory, options->state_directory, error);
    if (!service->balancer)
        return false;
    if (has_reaper(options))
        lease_table_set_reaper(service->balancer->leases, getppid());
    service->balancer->paused = !options->trace_path && setup_is_paused(options->state_directory);
    if (service->balancer->paused)
        log_warning("paused: plbctl resume ends that");
    else
        balancer_resume(service->balancer);
    if (!open_recordings(service->balancer, options, error))
        return false;
    service->control = control_open(service->loop, options->runtime_directory, service_answer, service, error);
    if (!service->control || !service_watch_news(service, error) || !watch_settings(service, error) ||
        !service_check(sd_event_add_time(service->loop, &service->timer, CLOCK_BOOTTIME, UINT64_MAX,
                                         TIMER_ACCURACY_USEC, service_on_timer, service),
                       "set the timer", error) ||
        !service_check(sd_event_add_time(service->loop, &service->narrowing_timer, CLOCK_BOOTTIME, UINT64_MAX,
                                         TIMER_ACCURACY_USEC, service_narrow_again, service),
                       "set the timer", error))
        return false;
    sd_event_source_set_priority(service->timer, SD_EVENT_PRIORITY_IMPORTANT);
    service_schedule_tick(service, balancer_rest_usec(service->balancer));
    return service_check(sd_event_set_watchdog(service->loop, true), "start the watchdog", error);
}

static bool report(const Service *service, const char *line)
{
    return service->options->report_descriptor < 0 || dprintf(service->options->report_descriptor, "%s\n", line) > 0;
}

static void announce(const Service *service)
{
    const Setup *setup = &service->balancer->setup;
    g_autofree char *state =
        g_strdup_printf("mode %s, %u domains at level %s", mode_names[setup->settings->profile.mode],
                        setup->topology->domains->len, level_names[setup->topology->level]);
    balancer_review_settings(service->balancer);
    log_info("started: %s", state);
    sd_notify(0, "READY=1");
    report(service, "");
}

/* A daemon that keeps dying must not keep taking leases. */
static bool mind_crashes(const ServiceOptions *options, Settings *settings)
{
    unsigned crashes = options->crash_limit > 0 ? crashes_count(options->runtime_directory) : 0;
    if (crashes == 0 || crashes < (unsigned)options->crash_limit)
        return false;
    log_warning("only observing, after %u crashes in ten minutes: to balance again, restart plbd", crashes);
    options->origin->only_observe = true;
    settings_only_observe(settings);
    return true;
}

bool service_run(const ServiceOptions *options, GError **error)
{
    /* It is declared first, so that it outlasts the service. */
    auto_close int lock = -1;
    g_auto(Setup) setup = {0};
    g_auto(Service) service = {.options = options};
    if (options->watches_settings)
        settings_watch_begin(&service.settings_watch, options->origin);
    if (!setup_load(options->origin, options->state_directory, &setup, error))
        return false;
    lock = runtime_lock(options->runtime_directory, RUNTIME_SERVE, NULL, error);
    if (lock < 0)
        return false;
    bool has_crashed = mind_crashes(options, setup.settings);
    if (!start(&service, &setup, error))
        return false;
    service.balancer->observes_after_crashes = has_crashed;

    announce(&service);
    int result = sd_event_loop(service.loop);
    sd_notify(0, "STOPPING=1");
    if (!balancer_stop(service.balancer, error))
        return false;
    service_store_learned(&service);
    g_autoptr(json_object) status = status_describe(service.balancer);
    if (options->report_descriptor >= 0)
        status_describe_history(json_set_object(status, "history"), service.balancer, 0);
    /* Whoever started us has died, and cannot clear up. */
    if (!report(&service, json_compact(status)))
        runtime_remove_private(options->runtime_directory);
    if (service.failure) {
        g_propagate_error(error, g_steal_pointer(&service.failure));
        return false;
    }
    if (result >= 0)
        crashes_forget(options->runtime_directory);
    return service_check(result, "run the event loop", error);
}
