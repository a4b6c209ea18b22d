/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "accel/offload.h"

#include "accel/crossover.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"

/* Each try starts a process and measures, so they soon become rare. */
#define FIRST_RETRY_USEC (2 * USEC_PER_SEC)
#define LAST_RETRY_USEC (3600 * USEC_PER_SEC)
/* For a device that works and pays, but was busy or not needed. */
#define LAST_RETURN_USEC (32 * USEC_PER_SEC)
#define RETRY_FACTOR 4
/* After so many batches, an earlier failure says nothing of the next. */
#define GOOD_STREAK 1000
/* Not every driver says who else works on the device, so we also yield when so many in a row cost more than the CPU. */
#define MAX_DEAR_BATCHES 3

/* Its thread has all of it, and the channel, until `done`. */
typedef struct {
    GThread *thread;
    Channel *channel;
    GBytes *model_text;
    BatchCosts costs;
    GError *error;
    int done;
} Measurement;

/* What has been found out about one model. */
typedef struct {
    char *device; /* NULL until there are costs */
    BatchCosts costs;
    GError *failure; /* the latest, until a measurement succeeds */
    bool is_busy;    /* that is all that the failure is */
    uint64_t retry_usec;
    uint64_t backoff_usec;
    uint64_t streak;
    int dear_batches;
} Findings;

struct Offload {
    OffloadMode mode;
    GBytes *model_text;
    Measurement *measurement;
    Channel *channel; /* measured, and ready for batches */
    Findings findings;
    size_t latest_rows;
    uint64_t batches;
    uint64_t failures;
};

static void *measure(void *context)
{
    Measurement *job = context;
    /* The daemon may free its own at any time. */
    Model *model = model_parse(g_bytes_get_data(job->model_text, NULL), g_bytes_get_size(job->model_text), &job->error);
    if (model && channel_send_model(job->channel, model, &job->error))
        crossover_measure(job->channel, model, &job->costs, &job->error);
    g_clear_pointer(&model, model_free);
    g_atomic_int_set(&job->done, true);
    return NULL;
}

static void measurement_free(Measurement *job)
{
    /* One that is done no longer touches the job, and a tick need not wait for its exit. */
    if (job->thread && !g_atomic_int_get(&job->done))
        g_thread_join(job->thread);
    else if (job->thread)
        g_thread_unref(job->thread);
    g_clear_pointer(&job->channel, channel_close);
    g_bytes_unref(job->model_text);
    g_clear_error(&job->error);
    g_free(job);
}

static void start_over(Offload *offload, OffloadMode mode, GBytes *model_text)
{
    if (offload->measurement && offload->measurement->channel)
        channel_interrupt(offload->measurement->channel);
    g_clear_pointer(&offload->channel, channel_close);
    g_clear_error(&offload->findings.failure);
    g_free(offload->findings.device);
    offload->findings = (Findings){0};
    offload->mode = mode;
    g_bytes_unref(offload->model_text);
    offload->model_text = model_text ? g_bytes_ref(model_text) : NULL;
}

Offload *offload_new(void)
{
    return g_new0(Offload, 1);
}

void offload_free(Offload *offload)
{
    start_over(offload, OFFLOAD_OFF, NULL);
    g_clear_pointer(&offload->measurement, measurement_free);
    g_free(offload);
}

static size_t least_rows(const Offload *offload)
{
    return offload->mode == OFFLOAD_ALWAYS ? 1 : crossover_find(&offload->findings.costs);
}

/* A helper holds hundreds of megabytes of a GPU's memory, so there is then none. */
static bool is_under_crossover(const Offload *offload)
{
    return offload->mode == OFFLOAD_AUTO && offload->latest_rows < least_rows(offload);
}

static bool is_worth_sending(const Offload *offload)
{
    return offload->channel && offload->latest_rows >= least_rows(offload) && offload->latest_rows <= ACCEL_MAX_ROWS;
}

static char *explain(const Offload *offload)
{
    const Findings *found = &offload->findings;
    if (found->failure)
        return g_strdup(found->failure->message);
    if (!found->device)
        return g_strdup("the crossover is being measured");
    size_t rows = crossover_find(&found->costs);
    guint size = g_bit_storage(rows ?: ACCEL_MAX_ROWS) - 1;
    return g_strdup_printf("%s a batch of %u costs %.0f us on %s, and %.0f us on the CPU",
                           rows ? "at the crossover," : "there is no crossover:", 1U << size,
                           found->costs.accelerator_usec[size], found->device, found->costs.cpu_usec[size]);
}

/* Takes over the error. Without one, the accelerator works but is of no use; that can change too. */
static void back_off(Offload *offload, const Channel *channel, GError *error, uint64_t now_usec)
{
    Findings *found = &offload->findings;
    found->is_busy = channel && channel->parting == ACCEL_BUSY;
    if (channel && channel->parting == ACCEL_UNUSED)
        g_clear_error(&error);
    g_clear_pointer(&offload->channel, channel_close);
    g_clear_error(&found->failure);
    found->failure = error;
    offload->failures += error && !found->is_busy;
    bool may_soon_pay = error ? found->is_busy : least_rows(offload) > 0;
    uint64_t longer_usec = found->streak < GOOD_STREAK ? found->backoff_usec * RETRY_FACTOR : 0;
    found->backoff_usec = CLAMP(longer_usec, FIRST_RETRY_USEC, may_soon_pay ? LAST_RETURN_USEC : LAST_RETRY_USEC);
    found->retry_usec = now_usec + found->backoff_usec;
    found->streak = found->dear_batches = 0;
    g_autofree char *why = explain(offload);
    log_info("scoring on the CPU, for at least %.0f s: %s", usec_to_seconds(found->backoff_usec), why);
}

static void begin_measuring(Offload *offload, const char *path)
{
    Measurement *job = offload->measurement = g_new0(Measurement, 1);
    job->model_text = g_bytes_ref(offload->model_text);
    job->channel = channel_connect(path, &job->error);
    if (job->channel)
        job->channel->awaits_idle = offload->findings.is_busy;
    job->thread = job->channel ? g_thread_try_new("plbd", measure, job, &job->error) : NULL;
    if (!job->thread)
        job->done = true;
}

static void adopt(Offload *offload, Measurement *job, uint64_t now_usec)
{
    Findings *found = &offload->findings;
    if (job->error) {
        back_off(offload, job->channel, g_steal_pointer(&job->error), now_usec);
        return;
    }
    g_clear_error(&found->failure);
    found->is_busy = false;
    g_free(found->device);
    found->device = g_strdup(job->channel->reply.text);
    found->costs = job->costs;
    if (least_rows(offload) == 0 || is_under_crossover(offload)) {
        back_off(offload, NULL, NULL, now_usec);
        return;
    }
    offload->channel = g_steal_pointer(&job->channel);
    g_autofree char *why = explain(offload);
    log_info("scoring batches of %zu or more on the accelerator: %s", least_rows(offload), why);
}

static bool score_there(Offload *offload, const Model *model, const Batch *batch, uint64_t wait_usec, GError **error)
{
    Findings *found = &offload->findings;
    double cost_usec = 0;
    if (!channel_score(offload->channel, model, batch, wait_usec, &cost_usec, error))
        return false;
    offload->batches++;
    found->streak++;
    double cpu_usec = crossover_estimate_cpu_usec(&found->costs, batch->count);
    found->dear_batches = offload->mode == OFFLOAD_AUTO && cost_usec > cpu_usec ? found->dear_batches + 1 : 0;
    if (found->dear_batches == MAX_DEAR_BATCHES)
        fail(error, "%s may be busy: a batch of %zu cost %.0f us there, and takes %.0f us on the CPU", found->device,
             batch->count, cost_usec, cpu_usec);
    return true;
}

void offload_score(Offload *offload, const OffloadOptions *options, const Model *model, const Batch *batch,
                   uint64_t now_usec)
{
    GBytes *wanted = options->mode == OFFLOAD_OFF ? NULL : model->text;
    if (wanted != offload->model_text || options->mode != offload->mode)
        start_over(offload, options->mode, wanted);
    offload->latest_rows = batch->count;
    if (wanted && !offload->measurement && !offload->channel && now_usec >= offload->findings.retry_usec &&
        !is_under_crossover(offload))
        begin_measuring(offload, options->socket_path ?: ACCEL_SOCKET);
    if (offload->measurement && g_atomic_int_get(&offload->measurement->done)) {
        if (offload->measurement->model_text == wanted)
            adopt(offload, offload->measurement, now_usec);
        g_clear_pointer(&offload->measurement, measurement_free);
    }
    GError *error = NULL;
    if (!is_worth_sending(offload) || !score_there(offload, model, batch, options->wait_usec, &error))
        model_predict(model, batch->rows, batch->count, batch->risks);
    if (error)
        back_off(offload, offload->channel, error, now_usec);
}

json_object *offload_describe(const Offload *offload)
{
    if (offload->mode == OFFLOAD_OFF)
        return NULL;
    const Findings *found = &offload->findings;
    json_object *object = json_object_new_object();
    g_autofree char *why = explain(offload);
    size_t crossover = crossover_find(&found->costs);
    json_set_text(object, "using", is_worth_sending(offload) ? "accelerator" : "cpu");
    json_set_text(object, "finding", why);
    json_set_bool(object, "failed", found->failure && !found->is_busy);
    json_set_bool(object, "busy", found->is_busy);
    json_set_text(object, "device", found->device);
    json_object_object_add(object, "crossover", crossover ? json_object_new_uint64(crossover) : NULL);
    json_set_int(object, "rows", (int64_t)offload->latest_rows);
    json_set_int(object, "batches", (int64_t)offload->batches);
    json_set_int(object, "failures", (int64_t)offload->failures);
    json_object *costs = json_set_array(object, "costs");
    for (int size = 0; found->device && size < ACCEL_SIZES; size++) {
        json_object *entry = json_append_object(costs);
        json_set_int(entry, "rows", 1 << size);
        json_set_number(entry, "cpu_usec", found->costs.cpu_usec[size]);
        json_set_number(entry, "accelerator_usec", found->costs.accelerator_usec[size]);
    }
    return object;
}
