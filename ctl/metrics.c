/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The daemon's status in Prometheus's text format. */
#include <sys/stat.h>

#include "ctl/client.h"
#include "ctl/command.h"
#include "ctl/exporter.h"

/* A scrape must learn that the daemon has stalled long before it times out itself. */
#define PATIENCE_USEC (1500 * USEC_PER_MSEC)
#define ARM_LABELS "service arm"
#define CONTAINER_LABELS "namespace pod container"

typedef struct {
    const char *name;
    /* Keys from the top of the status. A * stands for each member of an object, or each element of an array. */
    const char *path;
    const char *labels; /* one takes the member's key; or each takes the element's value under its own name */
    double scale;       /* 0 for 1 */
    const char *help;
    const char *equals; /* for a text: the metric is 1 if the text is this, and else 0 */
    bool is_histogram;  /* the value has `buckets`, by their bounds, `sum` and `count` */
} Metric;

/* A name that ends in _total is a counter's. */
static const Metric metrics[] = {
    {"paused", "paused", NULL, 0, "Whether plbctl pause is in force."},
    {"balancing", "mode", NULL, 0, "Whether the mode, rules apart, is balance.", "balance"},
    {"bpf", "sources.activity", NULL, 0, "Whether scheduler activity comes from BPF.", "bpf"},
    {"soft_affinity", "sources.binding", NULL, 0, "Whether leases use the kernel patch.", "sched_setmigration"},
    {"reload_failed", "reload_failed", NULL, 0,
     "Whether the last reload was refused, and older settings are in force."},
    {"hindered", "hindrances.*.active", "cause", 0, "Whether this keeps plbd from holding threads."},
    {"uptime_seconds", "uptime_seconds", NULL, 0, "Time since the daemon started."},
    {"cpu_seconds_total", "cpu_usec", NULL, 1e-6, "CPU time of the daemon."},
    {"resident_bytes", "resident_bytes", NULL, 0, "Resident memory of the daemon."},
    {"ticks_total", "ticks", NULL, 0, "Decisions made."},
    {"migrations_total", "migrations.by_cause.*", "cause", 0, "Migrations of threads in scope."},
    {"migrations_by_distance_total", "migrations.by_distance.*", "distance", 0, "The same, by how far they went."},
    {"leases", "leases.active", NULL, 0, "Threads that are held now, if only on paper."},
    {"leases_taken_total", "leases.taken", NULL, 0, "Leases begun."},
    {"leases_moved_total", "leases.moved", NULL, 0, "Leases moved to another home."},
    {"leases_released_total", "leases.released", NULL, 0, "Leases ended."},
    {"leases_refused_total", "leases.refused", NULL, 0, "Leases that the kernel or the journal refused."},
    {"mask_waits_total", "sources.mask_waits", NULL, 0,
     "Reads of a narrowed mask that waited for it to be given back."},
    {"mask_wait_seconds_total", "sources.mask_wait_ns", NULL, 1e-9, "Time that they waited."},
    {"mask_wait_timeouts_total", "sources.mask_wait_timeouts", NULL, 0, "Those that gave up, and saw too few CPUs."},
    {"trials_total", "trials.run", NULL, 0, "Trials of a service that reached a new result."},
    {"trials_kept_total", "trials.kept", NULL, 0, "Those after which it stayed held."},
    {"trials_rejected_total", "trials.rejected", NULL, 0, "Those after which it was let go."},
    {"guard_releases_total", "guard.releases", NULL, 0, "Threads let go because holding did harm."},
    {"guard_backing_off", "guard.backing_off", NULL, 0, "Threads that are left alone for that reason now."},
    {"threads", "reasons.*", "reason", 0, "Active threads, by why they are or are not held."},
    {"eligible_ratio", "cpu_time.eligible", NULL, 0, "Share of recent CPU time in threads that may be held."},
    {"held_ratio", "cpu_time.held", NULL, 0, "Share of recent CPU time in held threads."},
    {"forecast_model_error", "forecast.*.model_error", "target", 0, "Mean squared error of the model's forecasts."},
    {"forecast_rule_error", "forecast.*.rule_error", "target", 0, "The same for the simple rule."},
    {"forecast_uses_rule", "forecast.*.using", "target", 0, "Whether the rule stands in for the model.", "rule"},
    {"unit_run_seconds_total", "units.*.run_ns", "unit", 1e-9, "CPU time of a unit's active threads."},
    {"unit_held_seconds_total", "units.*.held_run_ns", "unit", 1e-9, "The part of that for which they were held."},
    {"unit_wait_seconds_total", "units.*.wait_ns", "unit", 1e-9, "Time that they waited for a CPU."},
    {"unit_migrations_total", "units.*.migrations", "unit", 0, "Their migrations."},
    {"unit_held_threads", "units.*.held_threads", "unit", 0, "How many of them are held now."},
    {"container_run_seconds_total", "containers.*.run_ns", CONTAINER_LABELS, 1e-9,
     "CPU time of a container's active threads."},
    {"container_held_seconds_total", "containers.*.held_run_ns", CONTAINER_LABELS, 1e-9,
     "The part of that for which they were held."},
    {"container_wait_seconds_total", "containers.*.wait_ns", CONTAINER_LABELS, 1e-9,
     "Time that they waited for a CPU."},
    {"container_migrations_total", "containers.*.migrations", CONTAINER_LABELS, 0, "Their migrations."},
    {"container_held_threads", "containers.*.held_threads", CONTAINER_LABELS, 0, "How many of them are held now."},
    {"service_held_seconds_total", "service_totals.*.held_seconds", "service", 0,
     "Time for which a plan held a service."},
    {"service_cpu_seconds_total", "service_totals.*.cpu_seconds", "service", 0,
     "Its CPU time meanwhile, by its control windows."},
    {"service_stock_cpu_seconds_total", "service_totals.*.stock_cpu_seconds", "service", 0,
     "The CPU time that the same work would have taken free."},
    {"service_trial_seconds_total", "service_totals.*.trial_seconds", "service", 0,
     "Time for which it was held on trial."},
    {"service_trial_stock_seconds_total", "service_totals.*.trial_stock_seconds", "service", 0,
     "The time that the same work would have taken free."},
    {"service_trial_cpu_seconds_total", "service_totals.*.trial_cpu_seconds", "service", 0,
     "Its CPU time while it was held on trial."},
    {"service_trial_stock_cpu_seconds_total", "service_totals.*.trial_stock_cpu_seconds", "service", 0,
     "The CPU time that the same work would have taken free."},
    {"control_seconds_total", "arm_totals.*.seconds", ARM_LABELS, 0,
     "Length of a service's control windows in an arm."},
    {"control_progress_total", "arm_totals.*.progress", ARM_LABELS, 0,
     "Its progress in them, in seconds at the mean pace of the two arms."},
    {"control_cpu_seconds_total", "arm_totals.*.cpu_seconds", ARM_LABELS, 0, "Its CPU time in them."},
    {"control_migrations_total", "arm_totals.*.migrations", ARM_LABELS, 0, "Its migrations in them."},
    {"control_request_seconds", "arm_totals.*.times", ARM_LABELS, 0, "Its requests' times in the server in them.",
     .is_histogram = true},
};

typedef void SampleHook(const char *name, json_object *labels, double value, void *context);

static void emit_histogram(const Metric *metric, json_object *histogram, json_object *labels, SampleHook *hook,
                           void *context)
{
    g_autofree char *bucket = g_strconcat(metric->name, "_bucket", NULL);
    json_object_object_foreach (json_get(histogram, "buckets"), bound, count) {
        json_set_text(labels, "le", bound);
        hook(bucket, labels, json_object_get_double(count), context);
    }
    json_object_object_del(labels, "le");
    for (const char *const *key = (const char *const[]){"sum", "count", NULL}; *key; key++) {
        g_autofree char *name = g_strjoin("_", metric->name, *key, NULL);
        hook(name, labels, json_get_number(histogram, *key), context);
    }
}

static void emit_leaf(const Metric *metric, json_object *root, char **keys, json_object *labels, SampleHook *hook,
                      void *context)
{
    for (; *keys; keys++)
        root = json_get(root, *keys);
    if (!root)
        return;
    if (metric->is_histogram) {
        emit_histogram(metric, root, labels, hook, context);
        return;
    }
    double value =
        metric->equals ? g_str_equal(json_object_get_string(root), metric->equals) : json_object_get_double(root);
    hook(metric->name, labels, value * (metric->scale ?: 1), context);
}

/* What is not measured has no sample. */
static void for_each_sample(const Metric *metric, json_object *status, SampleHook *hook, void *context)
{
    g_auto(GStrv) keys = g_strsplit(metric->path, ".", 0);
    char **key = keys;
    g_autoptr(json_object) labels = json_object_new_object();
    for (; metric->labels && !g_str_equal(*key, "*"); key++)
        status = json_get(status, *key);
    if (!metric->labels) {
        emit_leaf(metric, status, keys, labels, hook, context);
    } else if (json_object_is_type(status, json_type_object)) {
        json_object_object_foreach (status, name, member) {
            json_set_text(labels, metric->labels, name);
            emit_leaf(metric, member, key + 1, labels, hook, context);
        }
    } else {
        g_auto(GStrv) names = g_strsplit(metric->labels, " ", 0);
        JSON_FOREACH (element, status) {
            for (char **name = names; *name; name++)
                json_set_text(labels, *name, json_get_text(element, *name));
            emit_leaf(metric, element, key + 1, labels, hook, context);
        }
    }
}

static void append_sample(const char *name, json_object *labels, double value, void *text)
{
    g_string_append_printf(text, "plbd_%s", name);
    char separator = '{';
    json_object_object_foreach (labels, label, label_value) {
        /* The daemon has already replaced control characters and invalid UTF-8. */
        g_autoptr(GString) escaped = g_string_new(json_object_get_string(label_value));
        g_string_replace(escaped, "\\", "\\\\", 0);
        g_string_replace(escaped, "\"", "\\\"", 0);
        g_string_append_printf(text, "%c%s=\"%s\"", separator, label, escaped->str);
        separator = ',';
    }
    g_string_append_printf(text, "%s %.15g\n", separator == ',' ? "}" : "", value);
}

static void add_json_sample(const char *suffix, json_object *labels, double value, void *array)
{
    g_autofree char *name = g_strconcat("plbd_", suffix, NULL);
    json_object *sample = json_append_object(array);
    json_set_text(sample, "name", name);
    json_object *copy = NULL;
    json_object_deep_copy(labels, &copy, NULL);
    json_object_object_add(sample, "labels", copy);
    json_object_object_add(sample, "value", json_object_new_double(value));
}

static void append_family(GString *text, const Metric *metric, json_object *status)
{
    g_autoptr(GString) samples = g_string_new(NULL);
    for_each_sample(metric, status, append_sample, samples);
    if (samples->len > 0)
        g_string_append_printf(text, "# HELP plbd_%s %s\n# TYPE plbd_%s %s\n%s", metric->name, metric->help,
                               metric->name,
                               metric->is_histogram                       ? "histogram"
                               : g_str_has_suffix(metric->name, "_total") ? "counter"
                                                                          : "gauge",
                               samples->str);
}

static GString *render(json_object *status, bool as_json)
{
    static const Metric up = {"up", "up", NULL, 0, "Whether the daemon answered."};
    g_autoptr(json_object) document = json_object_new_object();
    json_object *samples = json_set_array(document, "metrics");
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i <= G_N_ELEMENTS(metrics); i++) {
        const Metric *metric = i == 0 ? &up : &metrics[i - 1];
        if (as_json)
            for_each_sample(metric, status, add_json_sample, samples);
        else
            append_family(text, metric, status);
    }
    if (as_json)
        g_string_append_printf(text, "%s\n", json_pretty(document));
    return text;
}

/* A link or a device, such as /dev/stdout, is written through and not replaced. */
static bool write_file(const char *path, const GString *text, GError **error)
{
    struct stat status;
    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        g_autoptr(FILE) file = fopen(path, "we");
        return (file && fputs(text->str, file) >= 0 && fflush(file) == 0) || fail_errno(error, "cannot write %s", path);
    }
    g_autofree char *folder = g_path_get_dirname(path);
    if (access(folder, F_OK) < 0 && errno == ENOENT)
        return fail(error,
                    "cannot write %s, as there is no directory %s: install node_exporter (on Debian, apt install "
                    "prometheus-node-exporter), or name a file in the directory that its textfile collector reads",
                    path, folder);
    g_autoptr(GError) cause = NULL;
    return g_file_set_contents_full(path, text->str, (gssize)text->len, G_FILE_SET_CONTENTS_CONSISTENT, 0644, &cause) ||
           fail(error, "%s", cause->message);
}

/* If the daemon is down, they say only that, and `silence` says why. */
static GString *scrape(const char *directory, bool as_json, GError **silence)
{
    g_autoptr(json_object) status =
        client_ask_brief_status(directory, 0, PATIENCE_USEC, silence) ?: json_object_new_object();
    json_set_bool(status, "up", !*silence);
    return render(status, as_json);
}

bool command_metrics(Call *call, GError **error)
{
    g_autofree char *directory = NULL;
    g_autofree char *path = NULL;
    g_autofree char *address = NULL;
    const GOptionEntry entries[] = {
        {"output", 0, 0, G_OPTION_ARG_FILENAME, &path, "Replace this file at one stroke, for node_exporter", "FILE"},
        {"listen", 0, 0, G_OPTION_ARG_FILENAME, &address, "Serve /metrics and /healthz over HTTP", "[ADDRESS]:PORT"},
        {0},
    };
    options_add_runtime_dir(call->context, &directory);
    if (!call_parse(call, entries, 0, error))
        return false;
    if (address && (path || call->json))
        return fail_usage(error, "--listen goes with neither --output nor --json");
    if (address)
        return exporter_serve(address, scrape, directory, error);
    g_autoptr(GError) silence = NULL;
    g_autoptr(GString) text = scrape(directory, call->json, &silence);
    /* A file must say that the daemon is down, or its old figures would be scraped for ever. */
    if (path)
        return write_file(path, text, error);
    fputs(text->str, stdout);
    return !silence || fail(error, "%s", silence->message);
}
