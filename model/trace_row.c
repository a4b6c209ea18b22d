/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "model/trace_row.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "model/trace.h"

#define MAX_CPU (CPUSET_CAPACITY - 1)
/* Whole numbers up to this one are exact in a double, and their sums do not overflow. */
#define MAX_TIME (UINT64_C(1) << 53)
#define MAX_FIGURE 1e6
#define MIN_SPEED 1e-3
#define BYTE_ORDER_MARK "\ufeff"
#define AVOID_REWRITING "use the recorded file, or import every column as text"

struct TraceColumns {
    GHashTable *positions; /* name -> index */
    GPtrArray *fields;
    guint count;
    char separator;
    bool padded; /* a space follows each separator */
    char *cause_columns[CAUSE_COUNT];
};

/* Keeps the first error, so that a row can be read as a plain list of its fields. */
typedef struct {
    const TraceColumns *columns;
    GError *error;
} Parse;

typedef struct {
    double min, max;
} Range;

/* Takes the quotation marks off the field that starts at `field`, and returns what follows the closing one. */
static char *unquote(char *field)
{
    char *from = field + 1;
    for (; *from && (*from != '"' || *++from == '"'); from++)
        *field++ = *from;
    *field = '\0';
    return from;
}

static void split(TraceColumns *columns, char *line)
{
    g_ptr_array_set_size(columns->fields, 0);
    while (line) {
        line += columns->padded && *line == ' ';
        g_ptr_array_add(columns->fields, line);
        line = strchr(*line == '"' ? unquote(line) : line, columns->separator);
        if (line)
            *line++ = '\0';
    }
}

bool trace_row_is_short(TraceColumns *columns, const char *line)
{
    g_autofree char *copy = g_strdup(line);
    split(columns, copy);
    return columns->fields->len < columns->count;
}

void trace_columns_free(TraceColumns *columns)
{
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        g_free(columns->cause_columns[cause]);
    g_hash_table_unref(columns->positions);
    g_ptr_array_unref(columns->fields);
    g_free(columns);
}

TraceColumns *trace_columns_new(char *header, GError **error)
{
    TraceColumns *columns = g_new0(TraceColumns, 1);
    columns->positions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    columns->fields = g_ptr_array_new();
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        columns->cause_columns[cause] = g_strconcat("migrations_", migration_cause_names[cause], NULL);
    header += g_str_has_prefix(header, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    const char *separator = strpbrk(header, TRACE_SEPARATORS) ?: TRACE_SEPARATORS;
    columns->separator = separator[0];
    columns->padded = separator[1] == ' ';
    split(columns, header);
    columns->count = columns->fields->len;
    bool valid = true;
    for (guint i = 0; valid && i < columns->count; i++) {
        const char *name = g_strstrip(columns->fields->pdata[i]);
        valid = !*name || g_hash_table_insert(columns->positions, g_ascii_strdown(name, -1), GUINT_TO_POINTER(i)) ||
                fail(error, "there are two columns \"%.40s\"", name);
    }
    /* Which other columns there must be depends on the version, which the rows give. */
    if (valid && !g_hash_table_contains(columns->positions, "version"))
        valid = fail(error, "there is no column version, so this is not a trace, or other lines stand above its "
                            "header: remove those, or make a trace with plbctl record");
    if (!valid)
        g_clear_pointer(&columns, trace_columns_free);
    return columns;
}

/* NULL after any error. */
static char *get_text(Parse *parse, const char *name)
{
    gpointer index = NULL;
    if (!parse->error && !g_hash_table_lookup_extended(parse->columns->positions, name, NULL, &index))
        fail(&parse->error, "the header has no column %s", name);
    return parse->error ? NULL : parse->columns->fields->pdata[GPOINTER_TO_UINT(index)];
}

/* A column that was given decimals has 7.0 or 7,00 for 7. Three zeroes could be thousands. */
static void drop_zero_decimals(char *text)
{
    char *mark = strpbrk(text, ".,");
    if (mark && (g_str_equal(mark + 1, "0") || g_str_equal(mark + 1, "00")))
        *mark = '\0';
}

static uint64_t get_whole(Parse *parse, const char *name, uint64_t max)
{
    char *text = get_text(parse, name);
    uint64_t value = 0;
    if (!text)
        return 0;
    drop_zero_decimals(g_strstrip(text));
    if (text_to_u64(text, max, &value))
        return value;
    if (g_regex_match_simple("^[0-9][0-9.,]*(E\\+[0-9]+|[.,][0-9]{3})$", text, G_REGEX_CASELESS, 0))
        fail(&parse->error, "%s is \"%.40s\", as a spreadsheet rounds or groups a long number: " AVOID_REWRITING, name,
             text);
    else
        fail(&parse->error, "%s is \"%.40s\", not a whole number from 0 to %" G_GUINT64_FORMAT, name, text, max);
    return 0;
}

static bool to_number(const char *text, Range range, double *value)
{
    char *end = NULL;
    *value = g_ascii_strtod(text, &end);
    return end != text && !*end && *value >= range.min && *value <= range.max;
}

static void get_name(Parse *parse, char name[THREAD_NAME_SIZE])
{
    const char *at = get_text(parse, "name");
    for (int length = 0; at && *at && length < THREAD_NAME_SIZE - 1; length++) {
        bool escaped = g_str_has_prefix(at, "\\x") && g_ascii_isxdigit(at[2]) && g_ascii_isxdigit(at[3]);
        name[length] = (char)(escaped ? g_ascii_xdigit_value(at[2]) * 16 + g_ascii_xdigit_value(at[3]) : *at);
        at += escaped ? 4 : 1;
    }
}

static const CpuSet *get_allowed(Parse *parse, CpuSetPool *masks)
{
    char *text = get_text(parse, "allowed");
    CpuSet allowed;
    g_autoptr(GError) cause = NULL;
    if (!text || !*text)
        return NULL;
    drop_zero_decimals(g_strstrip(text));
    if (cpuset_parse(g_strdelimit(text, " ", ','), &allowed, &cause))
        return cpuset_pool_intern(masks, &allowed);
    fail(&parse->error, "allowed: %s; if a spreadsheet has made a date of it, " AVOID_REWRITING, cause->message);
    return NULL;
}

/* False if the field is empty. */
static bool get_decimal(Parse *parse, const char *name, float *value)
{
    char *text = get_text(parse, name);
    double number = 0;
    /* None of these is in the thousands, so a comma is a decimal one. */
    bool is_filled = text && *g_strdelimit(g_strstrip(text), ",", '.');
    if (is_filled && !to_number(text, (Range){0, MAX_FIGURE}, &number))
        fail(&parse->error, "%s is \"%.40s\", not a number from 0 to %.0f", name, text, MAX_FIGURE);
    else
        *value = (float)number;
    return is_filled;
}

static void get_thread(Parse *parse, CpuSetPool *masks, ThreadSample *thread)
{
    *thread = (ThreadSample){.rule = -1};
    thread->id.tid = (pid_t)get_whole(parse, "tid", INT32_MAX);
    thread->id.start_ticks = get_whole(parse, "start_ticks", MAX_TIME);
    thread->pid = (pid_t)get_whole(parse, "pid", INT32_MAX);
    get_name(parse, thread->name);
    thread->cpu = (int)get_whole(parse, "cpu", MAX_CPU);
    thread->runnable = get_whole(parse, "runnable", 1);
    thread->run_ns = get_whole(parse, "run_ns", MAX_TIME);
    thread->wait_ns = get_whole(parse, "wait_ns", MAX_TIME);
    thread->switches = (uint32_t)get_whole(parse, "switches", UINT32_MAX);
    thread->preemptions = (uint32_t)get_whole(parse, "preemptions", UINT32_MAX);
    thread->weight = (uint32_t)get_whole(parse, "weight", UINT32_MAX);
    thread->process_start_usec = get_whole(parse, "process_start_usec", MAX_TIME);
    thread->last_fork_usec = get_whole(parse, "last_fork_usec", MAX_TIME);
    thread->traits = (uint32_t)get_whole(parse, "traits", UINT32_MAX);
    thread->cgroup_hash = (uint32_t)get_whole(parse, "cgroup_hash", UINT32_MAX);
    thread->allowed = get_allowed(parse, masks);
    thread->narrowed = get_whole(parse, "held", 1);
    thread->has_ipc = get_decimal(parse, "ipc", &thread->ipc);
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        thread->migrations[cause] = (uint32_t)get_whole(parse, parse->columns->cause_columns[cause], UINT32_MAX);
}

bool trace_row_parse(TraceColumns *columns, char *line, CpuSetPool *masks, TraceRow *row, GError **error)
{
    split(columns, line);
    if (columns->fields->len != columns->count)
        return fail(error, "the row has %u fields, and the header %u", columns->fields->len, columns->count);
    Parse parse = {columns};
    uint64_t version = get_whole(&parse, "version", UINT32_MAX);
    if (!parse.error && version != TRACE_VERSION)
        return fail(error, "the trace has version %u, and this plbctl reads version %d: record it again",
                    (unsigned)version, TRACE_VERSION);
    row->tick = get_whole(&parse, "tick", MAX_TIME);
    row->time_usec = get_whole(&parse, "time_usec", MAX_TIME);
    row->span_usec = get_whole(&parse, "span_usec", MAX_TIME);
    row->traced = get_whole(&parse, "traced", 1);
    get_thread(&parse, masks, &row->thread);
    row->wakes = get_text(&parse, "wakes");
    row->cpus = get_text(&parse, "cpus");
    row->places = get_text(&parse, "places");
    row->loads = g_hash_table_contains(columns->positions, "loads") ? get_text(&parse, "loads") : NULL;
    row->balances = g_hash_table_contains(columns->positions, "balances") ? get_text(&parse, "balances") : NULL;
    if (row->balances) {
        row->thread.puller = (int)get_whole(&parse, "puller", MAX_CPU);
        get_decimal(&parse, "load_share", &row->thread.load_share);
    }
    row->has_verdicts =
        g_hash_table_contains(columns->positions, "has_verdicts") && get_whole(&parse, "has_verdicts", 1);
    if (row->has_verdicts) {
        row->thread.verdicts = (uint32_t)get_whole(&parse, "verdicts", UINT32_MAX);
        row->thread.hot_refusals = (uint32_t)get_whole(&parse, "hot_refusals", UINT32_MAX);
    }
    if (parse.error) {
        g_propagate_error(error, parse.error);
        return false;
    }
    return row->thread.id.tid > 0 || fail(error, "tid is 0, which is no thread");
}

/* An item of a list: numbers with colons between them. */
static bool parse_item(const char *column, char *item, const Range *ranges, int count, double *values, GError **error)
{
    for (int i = 0; i < count; i++) {
        const char *part = strsep(&item, ":");
        if (!part)
            return fail(error,
                        "an item of %s has %d parts, not %d; if a spreadsheet has cut it or made a time of "
                        "it, " AVOID_REWRITING,
                        column, i, count);
        if (!to_number(part, ranges[i], &values[i]))
            return fail(error, "part %d of an item of %s is \"%.40s\", not a number from %g to %g", i + 1, column, part,
                        ranges[i].min, ranges[i].max);
    }
    return !item || fail(error, "an item of %s has more than %d parts", column, count);
}

static bool parse_wakes(char *list, GArray *wakes, GError **error)
{
    static const Range ranges[] = {{0, INT32_MAX}, {0, INT32_MAX}, {0, UINT32_MAX}};
    double parts[G_N_ELEMENTS(ranges)];
    for (char *item; (item = text_next_field(&list));) {
        if (!parse_item("wakes", item, ranges, G_N_ELEMENTS(ranges), parts, error))
            return false;
        g_array_append_vals(wakes, &(Wake){(pid_t)parts[0], (pid_t)parts[1], (uint32_t)parts[2]}, 1);
    }
    return true;
}

static bool parse_cpus(char *list, GArray *cpus, GError **error)
{
    static const Range ranges[] = {{0, MAX_CPU},    {0, MAX_TIME},   {0, MAX_TIME},   {0, MAX_TIME},
                                   {0, MAX_TIME},   {0, UINT32_MAX}, {0, UINT32_MAX}, {0, UINT32_MAX},
                                   {0, UINT32_MAX}, {0, UINT32_MAX}, {0, MAX_TIME}};
    double parts[G_N_ELEMENTS(ranges)];
    for (char *item; (item = text_next_field(&list));) {
        if (!parse_item("cpus", item, ranges, G_N_ELEMENTS(ranges), parts, error))
            return false;
        guint number = (guint)parts[0];
        g_array_set_size(cpus, MAX(cpus->len, number + 1));
        g_array_index(cpus, CpuSample, number) = (CpuSample){
            .idle_ns = (uint64_t)parts[1],
            .stolen_ns = (uint64_t)parts[2],
            .stranded_ns = (uint64_t)parts[3],
            .idle_for_ns = (uint64_t)parts[4],
            .mean_queue = (float)parts[5],
            .queue = (uint32_t)parts[6],
            .balance_failures = (uint32_t)parts[7],
            .bystanders = {(uint32_t)parts[8], (uint32_t)parts[9], (uint64_t)parts[10]},
        };
    }
    return true;
}

static bool parse_loads(char *list, GArray *cpus, GError **error)
{
    static const Range ranges[] = {{0, MAX_CPU}, {0, UINT32_MAX}, {0, UINT32_MAX}};
    double parts[G_N_ELEMENTS(ranges)] = {0};
    for (char *item; list && (item = text_next_field(&list));) {
        if (!parse_item("loads", item, ranges, G_N_ELEMENTS(ranges), parts, error))
            return false;
        g_array_set_size(cpus, MAX(cpus->len, (guint)parts[0] + 1));
        CpuSample *cpu = &g_array_index(cpus, CpuSample, (guint)parts[0]);
        cpu->load = (float)parts[1];
        cpu->balance_interval_msec = (uint32_t)parts[2];
    }
    return true;
}

static bool parse_balances(char *list, Snapshot *snapshot, GError **error)
{
    static const Range ranges[] = {{0, MAX_CPU}, {0, UINT32_MAX}};
    double parts[G_N_ELEMENTS(ranges)] = {0};
    for (char *item; list && (item = text_next_field(&list));) {
        if (!parse_item("balances", item, ranges, G_N_ELEMENTS(ranges), parts, error))
            return false;
        g_array_set_size(snapshot->cpus, MAX(snapshot->cpus->len, (guint)parts[0] + 1));
        g_array_index(snapshot->cpus, CpuSample, (guint)parts[0]).forced_pull_msec = (float)parts[1];
        snapshot->has_timing = true;
    }
    return true;
}

static bool parse_places(char *list, GArray *places, GError **error)
{
    static const Range ranges[] = {{0, MAX_CPU},           {INT32_MIN, INT32_MAX}, {INT32_MIN, INT32_MAX},
                                   {INT32_MIN, INT32_MAX}, {INT32_MIN, INT32_MAX}, {-1, INT32_MAX},
                                   {MIN_SPEED, MAX_FIGURE}};
    double parts[G_N_ELEMENTS(ranges)];
    for (char *item; (item = text_next_field(&list));) {
        if (!parse_item("places", item, ranges, G_N_ELEMENTS(ranges), parts, error))
            return false;
        guint number = (guint)parts[0];
        g_array_set_size(places, MAX(places->len, number + 1));
        g_array_index(places, CpuPlace, number) = (CpuPlace){
            .online = true,
            .core = (int)parts[1],
            .llc = (int)parts[2],
            .package = (int)parts[3],
            .node = (int)parts[4],
            .domain = (int)parts[5],
            .speed = (float)parts[6],
        };
    }
    return true;
}

bool trace_row_parse_machine(TraceRow *row, Snapshot *snapshot, GArray *places, GError **error)
{
    return parse_wakes(row->wakes, snapshot->wakes, error) && parse_cpus(row->cpus, snapshot->cpus, error) &&
           parse_loads(row->loads, snapshot->cpus, error) && parse_balances(row->balances, snapshot, error) &&
           parse_places(row->places, places, error);
}
