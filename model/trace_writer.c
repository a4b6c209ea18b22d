/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "model/trace.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/error.h"
#include "base/text.h"

struct TraceWriter {
    char *path;
    int descriptor;
    off_t length;
    uint64_t tick;
    char *last_places;
    GString *text;
};

/* Whole ticks only: after a failure the file is cut back, so that it still opens. */
static bool flush(TraceWriter *writer, GError **error)
{
    for (size_t done = 0; done < writer->text->len;) {
        ssize_t written = write(writer->descriptor, writer->text->str + done, writer->text->len - done);
        if (written < 0) {
            fail_errno(error, "cannot write the trace %s", writer->path);
            if (ftruncate(writer->descriptor, writer->length) < 0)
                g_prefix_error(error, "its last row may be cut short: ");
            return false;
        }
        done += (size_t)written;
    }
    writer->length += (off_t)writer->text->len;
    g_string_truncate(writer->text, 0);
    return true;
}

void trace_writer_free(TraceWriter *writer)
{
    close_descriptor(&writer->descriptor);
    g_string_free(writer->text, TRUE);
    g_free(writer->last_places);
    g_free(writer->path);
    g_free(writer);
}

TraceWriter *trace_writer_open(const char *path, GError **error)
{
    int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (descriptor < 0) {
        fail_errno(error, "cannot write the trace %s", path);
        return NULL;
    }
    TraceWriter *writer = g_new(TraceWriter, 1);
    *writer = (TraceWriter){.path = g_strdup(path), .descriptor = descriptor, .text = g_string_new(NULL)};
    g_string_append(writer->text,
                    "version,tick,time_usec,span_usec,traced,tid,start_ticks,pid,name,cpu,runnable,run_ns,"
                    "wait_ns,switches,preemptions,weight,process_start_usec,last_fork_usec,traits,"
                    "cgroup_hash,allowed,held,ipc");
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        g_string_append_printf(writer->text, ",migrations_%s", migration_cause_names[cause]);
    g_string_append(writer->text, ",has_verdicts,verdicts,hot_refusals,puller,load_share");
    for (int input = 0; input < INPUT_COUNT; input++)
        g_string_append_printf(writer->text, ",feature_%s", feature_inputs()[input].name);
    g_string_append(writer->text, ",wakes,cpus,places,kernel,loads,balances,registry\n");
    if (!flush(writer, error))
        g_clear_pointer(&writer, trace_writer_free);
    return writer;
}

/* A spreadsheet takes a cell that starts with one of these, or with its full-width form, for a formula. It may first
 * drop a space or an apostrophe. */
static bool starts_formula(const char *raw)
{
    gunichar first = g_utf8_get_char_validated(raw, -1);
    if (g_unichar_validate(first))
        g_unichar_fully_decompose(first, TRUE, &first, 1);
    return first > 0 && first < 0x80 && strchr("=+-@ '", (int)first);
}

/* No field is ever quoted, so that any tool can split a row at its commas. Some split it at semicolons too. */
static void append_text(GString *text, const char *raw)
{
    g_autoptr(GString) escaped = g_string_new(NULL);
    for (const char *at = raw; *at; at++) {
        if (strchr(",;\"\\", *at) || (at == raw && starts_formula(raw)))
            g_string_append_printf(escaped, "\\x%02x", (unsigned char)*at);
        else
            g_string_append_c(escaped, *at);
    }
    g_autofree char *safe = text_safe(escaped->str);
    g_string_append_printf(text, ",%s", safe);
}

static void append_thread(GString *text, const ThreadSample *thread, bool has_verdicts, const FeatureRow *row)
{
    g_autofree char *allowed = thread->allowed ? g_strdelimit(cpuset_format(thread->allowed), ",", ' ') : NULL;
    g_string_append_printf(text, ",%d,%" PRIu64 ",%d", thread->id.tid, thread->id.start_ticks, thread->pid);
    append_text(text, thread->name);
    g_string_append_printf(text, ",%d,%d,%" PRIu64 ",%" PRIu64 ",%u,%u,%u,%" PRIu64 ",%" PRIu64 ",%u,%u,%s,%d,",
                           thread->cpu, thread->runnable, thread->run_ns, thread->wait_ns, thread->switches,
                           thread->preemptions, thread->weight, thread->process_start_usec, thread->last_fork_usec,
                           thread->traits, thread->cgroup_hash, allowed ?: "", thread->narrowed);
    if (thread->has_ipc)
        g_string_append_printf(text, "%.5g", thread->ipc);
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        g_string_append_printf(text, ",%u", thread->migrations[cause]);
    g_string_append_printf(text, ",%d,%u,%u", has_verdicts, thread->verdicts, thread->hot_refusals);
    g_string_append_printf(text, ",%d,%.5g", thread->puller, thread->load_share);
    for (int input = 0; input < INPUT_COUNT; input++)
        g_string_append_printf(text, ",%.5g", row->values[input]);
}

/* Adds a space before every item of a list but the first. */
static GString *next_item(GString *text)
{
    return text->len > 0 && text->str[text->len - 1] != ',' ? g_string_append_c(text, ' ') : text;
}

static void append_loads(GString *text, const Snapshot *snapshot)
{
    g_string_append_c(text, ',');
    for (int number = 0; number < (int)snapshot->cpus->len; number++) {
        const CpuSample *cpu = snapshot_cpu(snapshot, number);
        if (cpu->load > 0 || cpu->balance_interval_msec > 0)
            g_string_append_printf(next_item(text), "%d:%.5g:%u", number, cpu->load, cpu->balance_interval_msec);
    }
}

static void append_balances(GString *text, const Snapshot *snapshot)
{
    g_string_append_c(text, ',');
    for (int number = 0; snapshot->has_timing && number < (int)snapshot->cpus->len; number++) {
        const CpuSample *cpu = snapshot_cpu(snapshot, number);
        if (cpu->balance_interval_msec > 0)
            g_string_append_printf(next_item(text), "%d:%.5g", number, cpu->forced_pull_msec);
    }
}

static void append_registry(GString *text)
{
    for (const Input *input = feature_inputs(); input < feature_inputs() + INPUT_COUNT; input++)
        g_string_append_printf(next_item(text), "%s:%s:%s:%d", input->name, input->unit,
                               feature_source_names[input->source], input->age);
}

static void append_machine(TraceWriter *writer, const Snapshot *snapshot, const GArray *places)
{
    GString *text = g_string_append_c(writer->text, ',');
    ARRAY_FOREACH (Wake, wake, snapshot->wakes)
        g_string_append_printf(next_item(text), "%d:%d:%u", wake->waker, wake->wakee, wake->count);
    g_string_append_c(text, ',');
    g_autoptr(GString) layout = g_string_new(NULL);
    for (int number = 0; number < (int)places->len; number++) {
        const CpuPlace *place = &g_array_index(places, CpuPlace, number);
        const CpuSample *cpu = snapshot_cpu(snapshot, number);
        if (!place->online)
            continue;
        g_string_append_printf(next_item(text), "%d:%" PRIu64 ":%" PRIu64 ":%" PRIu64 ":%" PRIu64 ":%.5g:%u:%u", number,
                               cpu->idle_ns, cpu->stolen_ns, cpu->stranded_ns, cpu->idle_for_ns, cpu->mean_queue,
                               cpu->queue, cpu->balance_failures);
        g_string_append_printf(text, ":%u:%u:%" PRIu64, cpu->bystanders.count, cpu->bystanders.weight,
                               cpu->bystanders.run_ns);
        g_string_append_printf(next_item(layout), "%d:%d:%d:%d:%d:%d:%.5g", number, place->core, place->llc,
                               place->package, place->node, place->domain, place->speed);
    }
    struct utsname system;
    bool changed = g_strcmp0(layout->str, writer->last_places) != 0 && uname(&system) == 0;
    append_text(text, changed ? layout->str : "");
    append_text(text, changed ? system.release : "");
    append_loads(text, snapshot);
    append_balances(text, snapshot);
    g_string_append_c(text, ',');
    if (changed) {
        append_registry(text);
        g_free(writer->last_places);
        writer->last_places = g_strdup(layout->str);
    }
}

bool trace_writer_add(TraceWriter *writer, const Snapshot *snapshot, const FeatureRow *rows, const GArray *places,
                      GError **error)
{
    for (guint i = 0; i < snapshot->threads->len; i++) {
        g_string_append_printf(writer->text, "%d,%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%d", TRACE_VERSION, writer->tick,
                               snapshot->time_usec, snapshot->span_usec, snapshot->traced);
        append_thread(writer->text, &g_array_index(snapshot->threads, ThreadSample, i), snapshot->has_verdicts,
                      &rows[i]);
        if (i == 0)
            append_machine(writer, snapshot, places);
        else
            g_string_append(writer->text, ",,,,,,,");
        g_string_append_c(writer->text, '\n');
    }
    writer->tick++;
    return flush(writer, error);
}
