/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/summary.h"

#include "daemon/policy/evidence.h"

/* Lists the members that are not zero, as in "3 wakeup, 1 forced". */
static void print_counts(FILE *stream, const char *label, json_object *counts)
{
    const char *separator = NULL;
    if (!json_object_is_type(counts, json_type_object))
        return;
    json_object_object_foreach (counts, name, count) {
        if (!json_object_is_type(count, json_type_int) || json_object_get_int64(count) == 0)
            continue;
        if (!separator)
            fprintf(stream, "%-13s", label);
        fprintf(stream, "%s%s %s", separator ?: "", json_object_get_string(count), name);
        separator = ", ";
    }
    if (separator)
        fputc('\n', stream);
}

static void print_source(FILE *stream, const char *label, const json_object *sources, const char *key)
{
    const char *lack = json_get_text(json_get(sources, "lacks"), key);
    fprintf(stream, "%-13s%s%s%s%s\n", label, json_get_text(sources, key), *lack ? " (" : "", lack, *lack ? ")" : "");
}

char *summary_format_ratio(double ratio, const json_object *interval)
{
    double low = json_object_get_double(json_at(interval, 0));
    double high = json_object_get_double(json_at(interval, 1));
    return g_strdup_printf("x%.2f (%.2f to %.2f)", ratio, low, high);
}

/* An interval that reaches from a loss to its upper limit says nothing. */
char *summary_format_gain(const json_object *trial)
{
    const json_object *interval = json_get(trial, "interval");
    double low = json_object_get_double(json_at(interval, 0));
    if (json_object_get_double(json_at(interval, 1)) < MAX_RATIO)
        return summary_format_ratio(json_get_number(trial, "gain"), interval);
    return low >= 1 ? g_strdup_printf("x%.2f (%.2f and up)", json_get_number(trial, "gain"), low)
                    : g_strdup(NOT_YET_KNOWN);
}

char *summary_format_result(const json_object *trial)
{
    const char *finding = json_get_text(trial, "finding");
    if (json_get_bool(trial, "kept"))
        return g_strconcat("kept: ", finding, NULL);
    return g_strconcat(
        g_str_equal(finding, finding_names[FINDING_UNDECIDED]) ? "not kept yet: " : "rejected: ", finding, NULL);
}

char *summary_format_scope(const json_object *scope)
{
    GString *text = g_string_new(NULL);
    JSON_FOREACH (pid, json_get(scope, "pids"))
        g_string_append_printf(text, "%spid %s", text->len ? ", " : "", json_object_get_string(pid));
    JSON_FOREACH (cgroup, json_get(scope, "cgroups"))
        g_string_append_printf(text, "%scgroup %s", text->len ? ", " : "", json_object_get_string(cgroup));
    if (text->len == 0)
        g_string_append(text, json_get_text(scope, "kind"));
    return g_string_free(text, FALSE);
}

void summary_print(FILE *stream, const json_object *status)
{
    const json_object *topology = json_get(status, "topology");
    const json_object *migrations = json_get(status, "migrations");
    const json_object *leases = json_get(status, "leases");
    fprintf(stream, "%-13s%s, policy %s, %zu domains at level %s\n", "Mode:", json_get_text(status, "mode"),
            json_get_text(status, "policy"), json_length(json_get(topology, "domains")),
            json_get_text(topology, "level"));
    print_source(stream, "Activity:", json_get(status, "sources"), "activity");
    print_source(stream, "Verdicts:", json_get(status, "sources"), "verdicts");
    print_counts(stream, "  so far:", json_get(status, "verdicts"));
    const json_object *sources = json_get(status, "sources");
    if (json_get(sources, "scoring") && !g_str_equal(json_get_text(sources, "scoring"), "off"))
        fprintf(stream, "%-13sin the %s (one score in the kernel takes %.0f ns), with %s early warnings\n",
                "  scored:", json_get_text(sources, "scoring"), json_get_number(sources, "kernel_score_ns"),
                json_get_text(sources, "early_warnings"));
    print_source(stream, "IPC:", sources, "ipc");
    print_source(stream, "Binding:", sources, "binding");
    print_source(stream, "Mask reads:", sources, "mask_reads");
    if (json_get_int(sources, "mask_waits") > 0)
        fprintf(stream, "%-13s%s waits, of %.0f us on average; %s timed out\n",
                "  so far:", json_get_text(sources, "mask_waits"),
                json_get_number(sources, "mask_wait_ns") / json_get_number(sources, "mask_waits") / 1e3,
                json_get_text(sources, "mask_wait_timeouts"));
    fprintf(stream, "%-13s%s in %.1f s\n", "Migrations:", json_get_text(migrations, "total"),
            json_get_number(status, "uptime_seconds"));
    print_counts(stream, "  causes:", json_get(migrations, "by_cause"));
    print_counts(stream, "  distances:", json_get(migrations, "by_distance"));
    fprintf(stream, "%-13s%s active, %s taken, %s moved, %s released, %s children repaired%s\n",
            "Leases:", json_get_text(leases, "active"), json_get_text(leases, "taken"), json_get_text(leases, "moved"),
            json_get_text(leases, "released"), json_get_text(leases, "children_repaired"),
            g_str_equal(json_get_text(status, "mode"), "observe") ? " (what it would have done)" : "");
    print_counts(stream, "  actions:", json_get(leases, "actions"));
    print_counts(stream, "Trials:", json_get(status, "trials"));
    if (json_get_int(sources, "spills") > 0)
        fprintf(stream, "%-13s%s\n", "Spills:", json_get_text(sources, "spills"));
    print_counts(stream, "Threads:", json_get(status, "reasons"));
    const json_object *rules = json_get(status, "rules");
    for (size_t i = 0; i < json_length(rules); i++) {
        const json_object *rule = json_object_array_get_idx(rules, i);
        if (!json_get_bool(rule, "matched"))
            fprintf(stream, "%-13s[rule %s] at %s has applied to no active thread so far\n",
                    "Unused rule:", json_get_text(rule, "name"), json_get_text(rule, "origin"));
    }
}
