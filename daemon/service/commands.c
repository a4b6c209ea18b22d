/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The requests that the control socket takes. */
#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "daemon/gains/report.h"
#include "daemon/service/explain.h"
#include "daemon/service/loop.h"
#include "daemon/service/pinning.h"
#include "daemon/service/status.h"
#include "daemon/service/trial_report.h"
#include "model/learner_file.h"

typedef json_object *Answer(Service *service, const json_object *request, GError **error);

static json_object *status(Service *service, const json_object *request, GError **error)
{
    return status_describe_privately(service->balancer,
                                     json_get(request, "most_held") ? json_get_int(request, "most_held") : -1);
}

static json_object *reload(Service *service, const json_object *request, GError **error)
{
    return service_reload(service, error) ? settings_to_json(service->balancer->setup.settings) : NULL;
}

static json_object *suspend(Service *service, const json_object *request, GError **error)
{
    service_suspend(service);
    CpuSet cpus = {0};
    if (!json_get(request, "cpus"))
        pinning_end(service->balancer);
    else if (!cpuset_parse(json_get_text(request, "cpus"), &cpus, error) ||
             !pinning_begin(service->balancer, &cpus, error))
        return NULL;
    return status_describe(service->balancer);
}

static json_object *resume(Service *service, const json_object *request, GError **error)
{
    service_resume(service);
    return status_describe(service->balancer);
}

static json_object *claim(Service *service, const json_object *request, GError **error)
{
    Scope scope;
    bool yielded = scope_parse(json_get(request, "scope"), &scope, error) &&
                   service_yield(service, &scope, json_object_get_int(json_get(request, "claimant")), error);
    return yielded ? json_object_new_object() : NULL;
}

static json_object *begin_pause(Service *service, const json_object *request, GError **error)
{
    uint64_t held = lease_counts(service->balancer->leases)->active;
    if (!service_pause(service, error))
        return NULL;
    json_object *reply = json_object_new_object();
    json_set_bool(reply, "paused", true);
    json_set_int(reply, "released", (int64_t)held);
    return reply;
}

/* For a request that was carried out, but will not last. */
static void add_warning(json_object *reply, const char *consequence, const GError *cause)
{
    g_autofree char *warning = g_strdup_printf("%s: %s", consequence, cause->message);
    log_warning("%s", warning);
    json_set_text(reply, "warning", warning);
}

static json_object *end_pause(Service *service, const json_object *request, GError **error)
{
    bool was_paused = service->balancer->paused;
    json_object *reply = json_object_new_object();
    g_autoptr(GError) still_stored = NULL;
    if (!service_unpause(service, &still_stored))
        add_warning(reply, "plbd will be paused again when it restarts", still_stored);
    json_set_bool(reply, "paused", false);
    json_set_bool(reply, "was_paused", was_paused);
    return reply;
}

static json_object *explain(Service *service, const json_object *request, GError **error)
{
    return explain_thread(service->balancer, json_object_get_int(json_get(request, "tid")), error);
}

static json_object *history(Service *service, const json_object *request, GError **error)
{
    ActionFilter filter = {
        .within_usec = (uint64_t)MAX(json_get_int(request, "within_usec"), 0),
        .unit = json_get(request, "unit") ? json_get_text(request, "unit") : NULL,
        .tid = json_object_get_int(json_get(request, "tid")),
    };
    json_object *reply = json_object_new_object();
    action_log_list(service->balancer->logs.actions, &filter, json_set_array(reply, "actions"));
    if (!filter.tid)
        trial_log_list(service->balancer->logs.trials, filter.within_usec, filter.unit,
                       json_set_array(reply, "results"));
    json_set_int(reply, "forgotten", (int64_t)action_log_forgotten(service->balancer->logs.actions));
    return reply;
}

static json_object *recent(Service *service, const json_object *request, GError **error)
{
    json_object *reply = json_object_new_object();
    status_describe_history(reply, service->balancer, (uint64_t)MAX(json_get_int(request, "since_usec"), 0));
    return reply;
}

static json_object *trials(Service *service, const json_object *request, GError **error)
{
    json_object *reply = json_object_new_object();
    trial_report_list(json_set_array(reply, "groups"), service->balancer->engine, service->balancer->snapshot);
    return reply;
}

static json_object *gains(Service *service, const json_object *request, GError **error)
{
    return gains_describe(service->balancer->logs.ledger, MAX(json_get_number(request, "seconds"), 0),
                          json_get_bool(request, "slices"), clock_wall_seconds());
}

static json_object *show_model(Service *service, const json_object *request, GError **error)
{
    json_object *models = setup_describe_models(&service->balancer->setup, service->options->state_directory);
    learner_describe(&service->balancer->engine->forecaster->learner, json_set_object(models, "learned"));
    return models;
}

static json_object *adopt_model(Service *service, bool afresh)
{
    balancer_adopt_models(service->balancer, afresh);
    log_info("the models have been swapped");
    return show_model(service, NULL, NULL);
}

static json_object *load_model(Service *service, const json_object *request, GError **error)
{
    Setup *setup = &service->balancer->setup;
    guint before = setup->model->checksum;
    return setup_accept_model(setup, service->options->state_directory, error)
               ? adopt_model(service, setup->model->checksum != before)
               : NULL;
}

static json_object *reset_model(Service *service, const json_object *request, GError **error)
{
    if (!setup_reset_models(&service->balancer->setup, error))
        return NULL;
    balancer_forget_evidence(service->balancer);
    service->stored_changes = 0;
    service_schedule_tick(service, 0);
    json_object *reply = adopt_model(service, true);
    g_autoptr(GError) still_stored = NULL;
    if (!setup_remove_stored_models(service->options->state_directory, &still_stored))
        add_warning(reply, "a stored model will return when plbd reloads or restarts", still_stored);
    return reply;
}

static const struct {
    const char *name;
    Answer *answer;
    const char *action; /* for a refusal */
} commands[] = {
    {"status", status},
    {"reload", reload, "reload"},
    {"suspend", suspend, "suspend"},
    {"resume", resume, "resume"},
    {"claim", claim, "claim threads from the service"},
    {"pause", begin_pause, "pause"},
    {"unpause", end_pause, "resume"},
    {"explain", explain, "ask about a thread"},
    {"history", history, "see the history"},
    {"recent", recent, "see the history"},
    {"trials", trials, "see the trials"},
    {"gains", gains, "see the gains"},
    {"model", show_model, "see the model"},
    {"load-model", load_model, "load a model"},
    {"reset-model", reset_model, "reset the model"},
};

json_object *service_answer(const json_object *request, bool privileged, void *context, GError **error)
{
    Service *service = context;
    const char *name = json_get_text(request, "command");
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        if (!g_str_equal(name, commands[i].name))
            continue;
        if (privileged)
            return commands[i].answer(service, request, error);
        if (commands[i].answer == status)
            return status_describe_publicly(service->balancer, service->options->has_public_totals);
        fail(error, "only root may %s: try sudo", commands[i].action);
        return NULL;
    }
    fail_usage(error, "there is no command \"%.40s\": is this plbd older than plbctl? Restart it", name);
    return NULL;
}
