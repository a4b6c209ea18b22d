/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the event loop and the commands on its socket share. */
#pragma once

#include <systemd/sd-event.h>

#include "daemon/service/balancer.h"
#include "daemon/service/control.h"
#include "daemon/service/service.h"
#include "daemon/service/settings_watch.h"

typedef struct {
    const ServiceOptions *options;
    sd_event *loop;
    sd_event_source *timer;
    sd_event_source *narrowing_timer;
    sd_event_source *news;
    SettingsWatch settings_watch;
    Control *control;
    Balancer *balancer;
    int roots[SCOPE_MAX_ROOTS]; /* a pidfd for each of the scope's processes */
    int ended_roots;
    uint64_t learned_stored_usec;
    double stored_outcomes;  /* how many the stored learner had seen */
    uint64_t stored_changes; /* and the stored evidence */
    uint64_t stored_gains;   /* and the stored ledger */
    bool cannot_store_learned;
    uint64_t narrowing_retry_usec;
    uint64_t rested_usec;
    uint64_t scheduler_checked_usec;
    pid_t claimant;
    uint64_t claimed_until_usec;
    GError *failure;
} Service;

/* For the result of an sd-event call. */
bool service_check(int result, const char *what, GError **error);
void service_schedule_tick(Service *service, uint64_t rest_usec);
bool service_watch_news(Service *service, GError **error);
/* Writes what has been learned on site, the evidence and the gains to the state directory, if there is anything new. */
void service_store_learned(Service *service);
int service_on_timer(sd_event_source *source, uint64_t usec, void *context);
/* Narrows again what the releaser has given back, and sets its own timer for what cannot be yet. */
int service_narrow_again(sd_event_source *source, uint64_t usec, void *context);

/* A suspension lapses by itself. A pause does not, and neither of these ends one. */
void service_suspend(Service *service);
void service_resume(Service *service);
/* Leaves the threads of `claim` to another plbd. That lapses as a suspension does, and a claim with no root ends it.
 * Fails while another claimant's stands. */
bool service_yield(Service *service, const Scope *claim, pid_t claimant, GError **error);
/* Fails if a thread is left narrowed, or if the pause will not outlast a restart; it is paused all the same. */
bool service_pause(Service *service, GError **error);
bool service_unpause(Service *service, GError **error);
bool service_reload(Service *service, GError **error);
/* Logs why the settings stay as they are, and keeps that for the status. */
void service_refuse_settings(Service *service, const GError *cause);

/* commands.c. The context is the Service. */
RequestHandler service_answer;
