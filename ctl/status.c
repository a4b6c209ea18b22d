/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <inttypes.h>

#include "ctl/client.h"
#include "ctl/command.h"
#include "ctl/gains/text.h"
#include "ctl/summary.h"

#define MAX_SHOWN 20

static void print_held(const json_object *threads, int64_t leases)
{
    int64_t held = 0;
    for (size_t i = 0; i < json_length(threads); i++) {
        const json_object *thread = json_object_array_get_idx(threads, i);
        if (!json_get(thread, "home") || ++held > MAX_SHOWN)
            continue;
        if (held == 1)
            printf("\n%8s %8s  %-12s %-11s %s\n", "TID", "GROUP", "HOME", "REASON", "NAME");
        printf("%8s %8s  %-12s %-11s %s%s\n", json_get_text(thread, "tid"), json_get_text(thread, "group"),
               json_get_text(thread, "home"), json_get_text(thread, "reason"), json_get_text(thread, "name"),
               json_get_bool(thread, "observed") ? " (observed only)" : "");
    }
    if (held > 0 && leases > MAX_SHOWN)
        printf("and %" PRId64 " more: see --json\n", leases - MAX_SHOWN);
}

static void print_servers(const json_object *servers)
{
    for (size_t i = 0; i < MIN(json_length(servers), MAX_SHOWN); i++) {
        const json_object *server = json_at(servers, i);
        printf("%-13s%s, on plan %s: ", i == 0 ? "Servers:" : "", json_get_text(server, "service"),
               json_get_text(server, "plan"));
        if (json_get(server, "p50"))
            printf("%.0f requests a second, p50 %.3g ms and p99 %.3g ms in the server\n",
                   json_get_number(server, "per_second"), 1e3 * json_get_number(server, "p50"),
                   1e3 * json_get_number(server, "p99"));
        else
            puts("not timed, as its connections are not one request and one reply at a time");
    }
}

static void print_gains(const json_object *gains)
{
    if (json_get_int(gains, "held_services") == 0)
        return;
    g_autofree char *saving = gains_format_saving(json_get_number(gains, "cpu_hours_saved"));
    printf("%-13s%s in the last day; services held: %s, of which at a loss: %s. See plbctl gains.\n", "Gains:", saving,
           json_get_text(gains, "held_services"), json_get_text(gains, "losing_services"));
}

static void print_cpu_time(json_object *shares)
{
    if (!json_get(shares, "eligible"))
        return;
    printf("%-13s%.0f%% eligible, %.0f%% held", "CPU time:", 100 * json_get_number(shares, "eligible"),
           100 * json_get_number(shares, "held"));
    const char *separator = "; not eligible: ";
    json_object_object_foreach (json_get(shares, "barred"), reason, share) {
        printf("%s%.1f%% %s", separator, 100 * json_object_get_double(share), reason);
        separator = ", ";
    }
    putchar('\n');
}

static void print_forecast(const char *label, const json_object *forecast, const char *target)
{
    const json_object *score = json_get(forecast, target);
    printf("%-13s%s migrations by the %s", label, target, json_get_text(score, "using"));
    if (json_get(score, "model_error"))
        printf("; error %.3f, the rule's %.3f, over %s forecasts\n", json_get_number(score, "model_error"),
               json_get_number(score, "rule_error"), json_get_text(score, "scored"));
    else
        puts("; not scored yet");
}

static void print_accelerator(const json_object *accelerator)
{
    if (!accelerator)
        return;
    printf("%-13sthe %s scores batches of %s; %s sent so far, and %s failures\n%-13s%s\n",
           "Accelerator:", g_str_equal(json_get_text(accelerator, "using"), "cpu") ? "CPU" : "accelerator",
           json_get_text(accelerator, "rows"), json_get_text(accelerator, "batches"),
           json_get_text(accelerator, "failures"), "", json_get_text(accelerator, "finding"));
}

/* A daemon from before an upgrade has none of these. */
static void print_health(const json_object *status)
{
    const json_object *guard = json_get(status, "guard");
    if (!guard)
        return;
    print_cpu_time(json_get(status, "cpu_time"));
    printf("%-13s%s threads let go for harm, and %s left alone for that now\n",
           "Guard:", json_get_text(guard, "releases"), json_get_text(guard, "backing_off"));
    print_forecast("Forecast:", json_get(status, "forecast"), "any");
    print_forecast("", json_get(status, "forecast"), "forced");
    print_accelerator(json_get(status, "accelerator"));
    printf("%-13s%.2f%% of a CPU since the start, and %.1f MB\n", "Own cost:",
           100 * json_get_number(status, "cpu_seconds") / MAX(json_get_number(status, "uptime_seconds"), 1e-3),
           json_get_number(status, "resident_bytes") / 1e6);
}

static void print_hindrances(json_object *hindrances)
{
    if (!hindrances)
        return;
    json_object_object_foreach (hindrances, cause, hindrance) {
        if (json_get_bool(hindrance, "active"))
            printf("%-13s%s: %s\n", "Hindered:", cause, json_get_text(hindrance, "text"));
    }
}

static void print_warnings(const json_object *warnings)
{
    for (size_t i = 0; i < json_length(warnings); i++)
        printf("%-13s%s\n", "Warning:", json_object_get_string(json_object_array_get_idx(warnings, i)));
}

bool command_status(Call *call, GError **error)
{
    g_autofree char *directory = NULL;
    options_add_runtime_dir(call->context, &directory);
    if (!call_parse(call, NULL, 0, error))
        return false;
    g_autoptr(json_object) status = call->json
                                        ? client_ask(directory, "status", error)
                                        : client_ask_brief_status(directory, MAX_SHOWN, CLIENT_PATIENCE_USEC, error);
    if (!status)
        return false;
    if (call->json) {
        puts(json_pretty(status));
        return true;
    }
    const json_object *scope = json_get(status, "scope");
    g_autofree char *roots = summary_format_scope(scope);
    printf("%-13s%s, by plbd %s (pid %s)\n", "Scope:", roots, json_get_text(status, "version"),
           json_get_text(status, "pid"));
    if (json_get_bool(status, "paused"))
        printf("%-13snothing is held or watched until plbctl resume\n", "Paused:");
    else if (json_get(status, "standby"))
        printf("%-13s%s\n", "Standing by:", json_get_text(status, "standby"));
    else if (json_get_bool(status, "suspended"))
        printf("%-13sby plbctl compare --live; it resumes by itself\n", "Suspended:");
    else
        print_hindrances(json_get(status, "hindrances"));
    print_gains(json_get(status, "gains"));
    summary_print(stdout, status);
    print_servers(json_get(status, "servers"));
    print_health(status);
    if (*json_get_text(status, "exclusive_cpus") &&
        !json_get_bool(json_get(json_get(status, "hindrances"), "kubelet_state"), "active"))
        printf("%-13sCPUs %s are left to the containers that the kubelet gave them to\n",
               "Exclusive:", json_get_text(status, "exclusive_cpus"));
    if (json_get(status, "reload_error"))
        printf("%-13sthe old settings stay, as the last reload failed: %s\n",
               "Warning:", json_get_text(status, "reload_error"));
    print_warnings(json_get(status, "warnings"));
    print_held(json_get(status, "threads"), json_get_int(json_get(status, "leases"), "active"));
    return true;
}
