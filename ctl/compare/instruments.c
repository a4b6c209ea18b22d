/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/instruments.h"

#include <math.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "base/proc.h"
#include "base/text.h"
#include "base/words.h"
#include "ctl/compare/failures.h"
#include "ctl/compare/perf_stat.h"
#include "ctl/review.h"
#include "daemon/lease/runtime.h"

#define MAX_OUTPUT_BYTES (16 * 1024 * 1024)
#define PERF_FILE "perf"
#define STATUS_FILE "status"
#define OUTPUT_FILE "output"

/* perf's own exit status will not do: it is 0 for a command that a signal killed. Nor will its time. */
#define WRAPPER(redirection) \
    "read plbctl_began plbctl_idle </proc/uptime; (exec \"$@\" " redirection "); plbctl_status=$?; " \
    "read plbctl_ended plbctl_idle </proc/uptime; " \
    "echo $plbctl_status $plbctl_began $plbctl_ended >\"$0/" STATUS_FILE "\""
#define KEEP_OUTPUT ">\"$0/" OUTPUT_FILE "\""

typedef struct {
    int exit_status; /* -1 if the command did not get to run to its end */
    double seconds;
    PerfCounts counts;
    pid_t perf; /* 0 without it */
} Run;

char *instruments_path(const Instruments *instruments, const char *name)
{
    return g_build_filename(instruments->directory, name, NULL);
}

GString *instruments_take_file(const Instruments *instruments, const char *name, GError **error)
{
    g_autofree char *path = instruments_path(instruments, name);
    GString *text = file_read(path, MAX_OUTPUT_BYTES, error);
    unlink(path);
    return text;
}

/* perf changes PATH, and we its locale. The command is to have neither change. */
static void add_own_environment(GStrvBuilder *words)
{
    words_add(words, "env", "-u", "LC_ALL");
    for (const char *const *name = (const char *const[]){"LC_ALL", "PATH", NULL}; *name; name++) {
        g_autofree char *assignment = g_getenv(*name) ? g_strconcat(*name, "=", g_getenv(*name), NULL) : NULL;
        if (assignment)
            g_strv_builder_add(words, assignment);
    }
}

/* Unless one cgroup is all, the processes of this moment; perf follows those that they make. */
static void add_perf_target(GStrvBuilder *words, const Scope *scope)
{
    if (scope->pid_count == 0 && scope->cgroup_count <= 1) {
        g_strv_builder_add(words, "-a");
        if (scope->cgroup_count > 0 && scope->cgroups[0][1])
            words_add(words, "-G", scope->cgroups[0] + 1);
        return;
    }
    g_autoptr(GArray) pids = scope_list_processes(scope);
    g_autoptr(GString) list = g_string_new(NULL);
    ARRAY_FOREACH (pid_t, pid, pids) {
        ProcStat stat;
        if (proc_read_stat(*pid, &stat) && stat.state != 'Z')
            g_string_append_printf(list, "%s%d", list->len ? "," : "", *pid);
    }
    words_add(words, "-p", list->str);
}

static bool run_counted(Instruments *instruments, const char *wrapper, char **command, Run *run, GError **error)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_autofree char *perf_path = instruments_path(instruments, PERF_FILE);
    if (instruments->has_perf) {
        perf_stat_add_words(builder, perf_path);
        if (instruments->perf_follows_scope)
            add_perf_target(builder, &instruments->scope);
        g_strv_builder_add(builder, "--");
        add_own_environment(builder);
    }
    words_add(builder, "/bin/sh", "-c", wrapper, instruments->directory);
    words_add_all(builder, (const char **)command);
    g_auto(GStrv) words = g_strv_builder_end(builder);
    if (!jobs_run(&instruments->jobs, words, error))
        return false;
    g_autoptr(GString) counts = instruments_take_file(instruments, PERF_FILE, NULL);
    g_autoptr(GString) status = instruments_take_file(instruments, STATUS_FILE, NULL);
    g_auto(GStrv) fields = g_strsplit(status ? status->str : "", " ", 0);
    uint64_t number = 0;
    bool ended = g_strv_length(fields) == 3 && text_to_u64(fields[0], UINT8_MAX, &number);
    *run =
        (Run){ended ? (int)number : -1, ended ? g_ascii_strtod(fields[2], NULL) - g_ascii_strtod(fields[1], NULL) : NAN,
              perf_stat_parse(counts ? counts->str : ""), instruments->has_perf ? instruments->jobs.latest : 0};
    return true;
}

static void set_lack(Comparison *comparison, Figure figure, const char *lack)
{
    g_free(comparison->figures[figure].lack);
    comparison->figures[figure].lack = g_strdup(lack);
}

static bool try_perf(Instruments *instruments, Comparison *comparison, GError **error)
{
    g_autofree char *program = g_find_program_in_path("perf");
    Run run = {.exit_status = -1};
    instruments->has_perf = program != NULL;
    if (program && !run_counted(instruments, WRAPPER(""), (char *[]){"/bin/sh", "-c", ":", NULL}, &run, error))
        return false;
    instruments->has_perf = run.exit_status == 0;
    const char *lack = !program                ? "perf is not installed (Debian's package is linux-perf)"
                       : instruments->has_perf ? NULL
                       : geteuid() == 0        ? "perf stat was refused or failed"
                                               : "perf stat was refused or failed: try sudo";
    if (lack)
        log_warning("%s; %s not measured", lack, instruments->meter ? "IPC is" : "migrations and IPC are");
    set_lack(comparison, FIGURE_MIGRATIONS, lack ?: "perf gave no count: it needs root, or no thread ran");
    set_lack(comparison, FIGURE_IPC, lack ?: "perf got no count of instructions and cycles");
    return true;
}

static bool has_metrics(const Comparison *comparison)
{
    return comparison->subject.metric_command || comparison->subject.patterns->len > 0;
}

bool instruments_open(Instruments *instruments, Comparison *comparison, const Scope *scope, const json_object *topology,
                      GError **error)
{
    bool is_live = comparison_is_live(comparison);
    *instruments = (Instruments){.scope = *scope, .perf_follows_scope = is_live};
    instruments->directory = runtime_make_private(&instruments->directory_lock, error);
    if (!instruments->directory)
        return false;
    g_autoptr(GError) cause = NULL;
    instruments->meter = meter_open(scope, topology, is_live && !has_metrics(comparison), &cause);
    comparison->has_meter = instruments->meter != NULL;
    if (cause) {
        g_autofree char *lack = g_strconcat("no BPF: ", cause->message, NULL);
        set_lack(comparison, FIGURE_CROSSINGS, lack);
        set_lack(comparison, FIGURE_WAIT, lack);
        set_lack(comparison, FIGURE_PROGRESS, lack);
        if (is_live && !has_metrics(comparison))
            log_warning("progress is not measured, so this will be inconclusive; %s", lack);
    }
    /* perf's events add to every switch, so it stays away where it has nothing to add to the meter. */
    comparison->figures[FIGURE_IPC].lack = instruments->meter ? review_find_ipc_lack() : NULL;
    return comparison->figures[FIGURE_IPC].lack || try_perf(instruments, comparison, error);
}

void instruments_clear(Instruments *instruments)
{
    g_clear_pointer(&instruments->meter, meter_close);
    if (instruments->directory) {
        runtime_remove_private(instruments->directory);
        close(instruments->directory_lock);
    }
    g_free(instruments->directory);
}

static void take_readings(Comparison *comparison, unsigned pair, Arm arm, const Run *run, const MeterReading *metered)
{
    bool is_live = comparison_is_live(comparison);
    /* A metric command may stretch a window, so totals are scaled to the length that was asked for. */
    double scale = is_live ? usec_to_seconds(comparison->schedule.window_usec) / metered->seconds : 1;
    Series *figures = comparison->figures;
    /* The total and its parts must come from one counter. */
    double migrations = comparison->has_meter ? metered->migrations : run->counts.migrations;
    figures[FIGURE_MIGRATIONS].readings[arm][pair] = migrations * scale;
    figures[FIGURE_CROSSINGS].readings[arm][pair] = metered->crossings * scale;
    figures[FIGURE_SECONDS].readings[arm][pair] = is_live ? NAN : metered->seconds;
    figures[FIGURE_IPC].readings[arm][pair] = run->counts.ipc;
    figures[FIGURE_WAIT].readings[arm][pair] = metered->wait_seconds * scale;
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        comparison->by_cause[arm][cause] += metered->by_cause[cause] * scale;
    comparison->work[arm][pair] =
        (Work){metered->seconds,     metered->messages,       metered->user_seconds,    run->counts.user_instructions,
               metered->run_seconds, metered->requests.timed, metered->requests.untimed};
    figures[FIGURE_P50].readings[arm][pair] = 1e6 * histogram_quantile(&metered->requests.times, 0.5);
    figures[FIGURE_P99].readings[arm][pair] = 1e6 * histogram_quantile(&metered->requests.times, 0.99);
    comparison->server = comparison->server ?: metered->server ? text_safe(metered->server) : NULL;
    comparison->own_seconds[arm][pair] = run->seconds;
    if (comparison->has_meter && isnan(metered->wait_seconds + metered->messages + metered->user_seconds)) {
        set_lack(comparison, FIGURE_WAIT, "threads left the scope, and took their totals along");
        set_lack(comparison, FIGURE_PROGRESS, figures[FIGURE_WAIT].lack);
    }
}

/* What a pattern is to search is passed on, as it would have been without one. */
static bool take_output(const Instruments *instruments, Comparison *comparison, unsigned pair, Arm arm, bool succeeded,
                        GError **error)
{
    g_autoptr(GString) output = instruments_take_file(instruments, OUTPUT_FILE, error);
    if (!output)
        return false;
    if (comparison->subject.patterns->len > 0)
        fwrite(output->str, 1, output->len, stderr);
    g_autofree char *text = g_utf8_make_valid(output->str, (gssize)output->len);
    comparison->failures = comparison->failures ?: failures_find(text);
    return !succeeded || comparison_read_metrics(comparison, pair, arm, text, error);
}

bool instruments_measure(Instruments *instruments, Comparison *comparison, unsigned pair, Arm arm, char **command,
                         int *exit_status, GError **error)
{
    const char *wrapper = comparison->subject.patterns->len > 0 ? WRAPPER(KEEP_OUTPUT " 2>&1")
                          : has_metrics(comparison)             ? WRAPPER(KEEP_OUTPUT)
                                                                : WRAPPER("");
    Timeline *timeline = pair == 0 && arm < PAIRED_ARMS ? comparison->timelines[arm] : NULL;
    Run run;
    MeterReading before = meter_begin(instruments->meter, timeline);
    if (!run_counted(instruments, wrapper, command, &run, error))
        return false;
    /* perf refuses to start if a process that it is to follow has just exited. */
    if (run.exit_status < 0 && instruments->has_perf && instruments->perf_follows_scope && instruments->meter) {
        instruments->has_perf = false;
        set_lack(comparison, FIGURE_IPC, "perf stat failed in a window");
        if (!run_counted(instruments, wrapper, command, &run, error))
            return false;
    }
    MeterReading metered = meter_end(instruments->meter, &before, timeline);
    if (run.exit_status < 0)
        return fail(error, "perf stat failed or was killed in pair %u, so there is no result", pair + 1);
    if (timeline)
        timeline->perf = run.perf;
    take_readings(comparison, pair, arm, &run, &metered);
    *exit_status = run.exit_status;
    return !has_metrics(comparison) || take_output(instruments, comparison, pair, arm, run.exit_status == 0, error);
}
