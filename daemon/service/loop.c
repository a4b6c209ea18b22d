/* SPDX-License-Identifier: GPL-2.0-or-later */
/* When the daemon ticks, and its suspensions, pauses and reloads. */
#include "daemon/service/loop.h"

#include <systemd/sd-daemon.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/stint.h"
#include "daemon/service/pinning.h"
#include "kpatch/kernel_info.h"

/* However often the alarm rings, and however slow a tick is, it is followed by a rest of this many times its cost. */
#define REST_FACTOR 9
/* Half a placement is worse than none or all of it, so while holds are waiting the rest is shorter. */
#define HURRIED_REST_FACTOR 1
#define MAX_FORCED_REST_USEC (250 * USEC_PER_MSEC)
#define MIN_TICK_GAP_USEC (2 * USEC_PER_MSEC)
/* A read takes microseconds, unless its thread is preempted; and a burst takes milliseconds. */
#define FIRST_NARROWING_RETRY_USEC (USEC_PER_MSEC / 4)
#define LAST_NARROWING_RETRY_USEC (2 * USEC_PER_MSEC)
/* Whoever suspends us, or claims threads, must keep asking, so that its death cannot leave us off. */
#define SUSPENSION_USEC (5 * USEC_PER_SEC)
#define SCHEDULER_CHECK_USEC USEC_PER_SEC
/* A crash loses at most this much learning. */
#define LEARNED_STORE_USEC (60 * USEC_PER_SEC)

bool service_check(int result, const char *what, GError **error)
{
    return result >= 0 || fail(error, "cannot %s: %s", what, g_strerror(-result));
}

void service_schedule_tick(Service *service, uint64_t rest_usec)
{
    /* The timer is then set for the end of the suspension. */
    if (service->balancer->suspended)
        return;
    sd_event_source_set_time(service->timer,
                             MAX(service->balancer->snapshot->time_usec + rest_usec, service->rested_usec));
    sd_event_source_set_enabled(service->timer, SD_EVENT_ONESHOT);
}

int service_narrow_again(sd_event_source *source, uint64_t usec, void *context)
{
    Service *service = context;
    const Balancer *balancer = service->balancer;
    bool are_left = lease_narrow_again(balancer->leases, USEC_PER_SEC / balancer->setup.settings->max_moves);
    service->narrowing_retry_usec =
        are_left ? CLAMP(2 * service->narrowing_retry_usec, FIRST_NARROWING_RETRY_USEC, LAST_NARROWING_RETRY_USEC) : 0;
    if (!are_left)
        return 0;
    sd_event_source_set_time(service->narrowing_timer, clock_now_usec() + service->narrowing_retry_usec);
    return sd_event_source_set_enabled(service->narrowing_timer, SD_EVENT_ONESHOT);
}

static int on_news(sd_event_source *source, int descriptor, uint32_t events, void *context)
{
    Service *service = context;
    bool holding = lease_counts(service->balancer->leases)->active > 0;
    News news = balancer_attend(service->balancer);
    if (news.alarm)
        service_schedule_tick(service, holding || news.imminent ? 0 : service->balancer->setup.settings->interval_usec);
    return service_narrow_again(NULL, 0, service);
}

bool service_watch_news(Service *service, GError **error)
{
    int descriptor = sources_descriptor(service->balancer->sources);
    /* Edge-triggered: samples gather there between ticks, and only what is urgent should wake us. */
    return descriptor < 0 || service_check(sd_event_add_io(service->loop, &service->news, descriptor, EPOLLIN | EPOLLET,
                                                           on_news, service),
                                           "watch the kernel's events", error);
}

void service_suspend(Service *service)
{
    if (!service->balancer->suspended)
        log_info("suspended: nothing is held or watched");
    service->news = sd_event_source_disable_unref(service->news);
    balancer_suspend(service->balancer);
    uint64_t rest_usec = service->balancer->standing_by ? SCHEDULER_CHECK_USEC : SUSPENSION_USEC;
    sd_event_source_set_time(service->timer, clock_now_usec() + rest_usec);
    sd_event_source_set_enabled(service->timer, service->balancer->paused ? SD_EVENT_OFF : SD_EVENT_ONESHOT);
}

bool service_yield(Service *service, const Scope *claim, pid_t claimant, GError **error)
{
    uint64_t now_usec = clock_now_usec();
    bool stands = now_usec < service->claimed_until_usec;
    if (stands && claimant != service->claimant)
        return fail(error, "another plbctl compare has claimed threads from the service: wait for that to end");
    bool ends = scope_is_system(claim);
    if (stands == ends)
        log_info(ends ? "plbctl compare has given its threads back" : "leaving some threads to plbctl compare");
    service->claimant = claimant;
    service->claimed_until_usec = ends ? 0 : now_usec + SUSPENSION_USEC;
    if (ends)
        thread_info_claim(service->balancer->thread_info, claim, 0);
    else
        balancer_yield(service->balancer, claim, service->claimed_until_usec);
    return true;
}

/* Under sched_ext the load balancer that we forecast does not run, and the kernel keeps none of the averages that we
 * read. A mask would only tie the new scheduler's hands. */
static bool must_stand_by(Service *service)
{
    bool was_standing_by = service->balancer->standing_by;
    service->balancer->standing_by = kernel_runs_sched_ext("");
    service->scheduler_checked_usec = clock_now_usec();
    if (service->balancer->standing_by && !was_standing_by)
        log_warning("standing by: %s", STANDBY_CAUSE);
    return service->balancer->standing_by;
}

void service_resume(Service *service)
{
    if (!service->balancer->suspended || service->balancer->paused)
        return;
    pinning_end(service->balancer);
    if (must_stand_by(service)) {
        service_suspend(service);
        return;
    }
    balancer_resume(service->balancer);
    service_schedule_tick(service, service->balancer->setup.settings->interval_usec);
    if (!service_watch_news(service, &service->failure))
        sd_event_exit(service->loop, 0);
    log_info("resumed");
}

bool service_pause(Service *service, GError **error)
{
    service->balancer->paused = true;
    pinning_end(service->balancer);
    service_suspend(service);
    g_autoptr(GError) unstored = NULL;
    setup_store_paused(service->options->state_directory, true, &unstored);
    return lease_finish(service->balancer->leases, error) && (!unstored || fail(error, "%s", unstored->message));
}

bool service_unpause(Service *service, GError **error)
{
    bool was_paused = service->balancer->paused;
    service->balancer->paused = false;
    if (was_paused)
        service_resume(service);
    return setup_store_paused(service->options->state_directory, false, error);
}

void service_store_learned(Service *service)
{
    const Learner *learner = &service->balancer->engine->forecaster->learner;
    double outcomes = learner->corrections[TARGET_ANY].outcomes;
    service->learned_stored_usec = clock_now_usec();
    if (!service->options->keeps_learned)
        return;
    const char *directory = service->options->state_directory;
    const Bands *bands = &service->balancer->engine->bands;
    const Ledger *ledger = service->balancer->logs.ledger;
    g_autoptr(GError) error = NULL;
    stints_begin(balancer_has_open_traffic(service->balancer));
    if (outcomes > 0 && outcomes != service->stored_outcomes &&
        setup_store_learned(&service->balancer->setup, directory, learner, &error))
        service->stored_outcomes = outcomes;
    if (!error && bands->changes != service->stored_changes && setup_store_evidence(directory, bands, &error))
        service->stored_changes = bands->changes;
    if (!error && ledger->changes != service->stored_gains && setup_store_gains(directory, ledger, &error))
        service->stored_gains = ledger->changes;
    stints_end();
    if (error && !service->cannot_store_learned)
        log_warning("what is learned will be lost at a restart: %s", error->message);
    service->cannot_store_learned = error != NULL;
}

int service_on_timer(sd_event_source *source, uint64_t usec, void *context)
{
    Service *service = context;
    if (service->balancer->suspended) {
        service_resume(service);
        return 0;
    }
    if (clock_now_usec() >= service->scheduler_checked_usec + SCHEDULER_CHECK_USEC && must_stand_by(service)) {
        service_suspend(service);
        return 0;
    }
    uint64_t cpu_usec = clock_read_usec(CLOCK_THREAD_CPUTIME_ID);
    if (!balancer_tick(service->balancer, &service->failure))
        return sd_event_exit(service->loop, 0);
    cpu_usec = clock_read_usec(CLOCK_THREAD_CPUTIME_ID) - cpu_usec;
    uint64_t factor = g_hash_table_size(service->balancer->deferred) > 0 ? HURRIED_REST_FACTOR : REST_FACTOR;
    service->rested_usec = clock_now_usec() + CLAMP(factor * cpu_usec, MIN_TICK_GAP_USEC, MAX_FORCED_REST_USEC);
    service_schedule_tick(service, balancer_rest_usec(service->balancer));
    if (clock_now_usec() >= service->learned_stored_usec + LEARNED_STORE_USEC)
        service_store_learned(service);
    return service_narrow_again(NULL, 0, service);
}

void service_refuse_settings(Service *service, const GError *cause)
{
    log_error("%s; the old settings stay", cause->message);
    g_free(service->balancer->refusal);
    service->balancer->refusal = g_strdup(cause->message);
}

bool service_reload(Service *service, GError **error)
{
    sd_notify(0, "RELOADING=1");
    g_auto(Setup) setup = {.exclusive = service->balancer->setup.exclusive, .spare = service->balancer->setup.spare};
    g_autoptr(GError) cause = NULL;
    if (setup_load(service->options->origin, service->options->state_directory, &setup, &cause)) {
        service->news = sd_event_source_disable_unref(service->news);
        balancer_reconfigure(service->balancer, &setup);
        service_schedule_tick(service, service->balancer->setup.settings->interval_usec);
        if (!service_watch_news(service, &service->failure))
            sd_event_exit(service->loop, 0);
        balancer_review_settings(service->balancer);
        log_info("reloaded the settings%s", json_length(service->balancer->changes) ? "" : ", and nothing changed");
        JSON_FOREACH (change, service->balancer->changes)
            log_info("changed: %s", json_object_get_string(change));
        g_clear_pointer(&service->balancer->refusal, g_free);
        settings_watch_accept(&service->settings_watch);
    } else {
        service_refuse_settings(service, cause);
    }
    sd_notify(0, "READY=1");
    if (!cause)
        return true;
    g_propagate_error(error, g_steal_pointer(&cause));
    return false;
}
