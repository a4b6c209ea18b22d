/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "base/cleanup.h"
#include "base/pod.h"
#include "base/text.h"
#include "ctl/actions.h"
#include "ctl/client.h"
#include "ctl/command.h"
#include "ctl/explain/lookup.h"
#include "ctl/summary.h"

#define SHOWN_ACTIONS 10
#define MAX_EXPLAINED 20

static void print_settings(const json_object *settings)
{
    for (size_t i = 0; i < json_length(settings); i++) {
        const json_object *setting = json_object_array_get_idx(settings, i);
        printf("%-13s%s = %s (%s)", i ? "" : "Setting:", json_get_text(setting, "name"),
               json_get_text(setting, "value"), json_get_text(setting, "meaning"));
        if (json_get(setting, "rule"))
            printf(", from rule %s at %s", json_get_text(setting, "rule"), json_get_text(setting, "rule_origin"));
        putchar('\n');
    }
}

static void print_features(const json_object *features)
{
    if (json_length(features) > 0)
        printf("\n%7s  %-22s %16s  %s\n", "EFFECT", "FEATURE", "VALUE", "MEANING");
    for (size_t i = 0; i < json_length(features); i++) {
        const json_object *feature = json_object_array_get_idx(features, i);
        printf("%+7.3f  %-22s %8.4g %-7s  %s%s\n", json_get_number(feature, "effect"), json_get_text(feature, "name"),
               json_get_number(feature, "value"), json_get_text(feature, "unit"), json_get_text(feature, "meaning"),
               json_get_int(feature, "ticks_ago") > 0 ? " (as of an earlier tick)" : "");
    }
}

static void print_trial(const json_object *trial)
{
    if (!trial)
        return;
    g_autofree char *gain = summary_format_gain(trial);
    printf("%-13s%s on CPUs %s, by %s, %.0f s ago; %s: %s\n", "Trial:", gain, json_get_text(trial, "home"),
           json_get_text(trial, "signal"), json_get_number(trial, "seconds_ago"),
           json_get_bool(trial, "kept") ? "kept" : "rejected", json_get_text(trial, "finding"));
}

static void print_active(const json_object *thread)
{
    if (!json_get(thread, "home"))
        printf("%-13snone\n", "Lease:");
    else
        printf("%-13s%s CPUs %s, in group %s\n",
               "Lease:", json_get_bool(thread, "observed") ? "observed only: it would be held on" : "held on",
               json_get_text(thread, "home"), json_get_text(thread, "group"));
    printf("%-13s%s: %s\n", "Reason:", json_get_text(thread, "reason"), json_get_text(thread, "meaning"));
    print_trial(json_get(thread, "trial"));
    if (json_get(thread, "rule"))
        printf("%-13s%s\n", "Rule:", json_get_text(thread, "rule"));
    print_settings(json_get(thread, "settings"));
    printf("%-13son CPU %s, running %.0f%% of the time, with %.1f migrations a second\n",
           "Lately:", json_get_text(thread, "cpu"), 100 * json_get_number(thread, "recent_run"),
           json_get_number(thread, "migration_rate"));
    if (json_get(thread, "risk"))
        printf("%-13s%.2f of a migration in the next 100 ms, and %.2f of a forced one\n",
               "Risk:", json_get_number(thread, "risk"), json_get_number(thread, "forced_risk"));
    else
        printf("%-13snone while it is held; the model would give %.2f\n",
               "Risk:", json_get_number(thread, "model_risk"));
    print_features(json_get(thread, "features"));
}

static void print_thread(const json_object *thread)
{
    printf("%-13s%s %s%s%s\n", "Thread:", json_get_text(thread, "tid"), json_get_text(thread, "name"),
           json_get(thread, "unit") ? ", in " : "", json_get_text(thread, "unit"));
    g_autofree char *pod = pod_format(thread);
    if (pod)
        printf("%-13s%s\n", "Pod:", pod);
    if (g_str_equal(json_get_text(thread, "state"), "active"))
        print_active(thread);
    else
        printf("%-13snone: %s\n", "Lease:", json_get_text(thread, "meaning"));
    if (json_length(json_get(thread, "history")) > 0) {
        putchar('\n');
        actions_print(json_get(thread, "history"), NULL, SHOWN_ACTIONS);
    }
}

static void print_others(const json_object *threads, guint total)
{
    if (json_length(threads) < 2)
        return;
    printf("\nThat was the busiest of %u threads. The next are:\n%8s  %-15s  %-9s %s\n", total, "TID", "NAME", "LEASE",
           "REASON");
    for (size_t i = 1; i < json_length(threads); i++) {
        const json_object *thread = json_at(threads, i);
        printf("%8s  %-15s  %-9s %s%s%s\n", json_get_text(thread, "tid"), json_get_text(thread, "name"),
               json_get(thread, "home") ? json_get_text(thread, "home") : "-", json_get_text(thread, "reason"),
               json_get(thread, "reason") ? ": " : "", json_get_text(thread, "meaning"));
    }
}

static json_object *ask_about(const char *directory, pid_t tid, GError **error)
{
    g_autoptr(json_object) request = client_request("explain");
    json_set_int(request, "tid", tid);
    return client_send(directory, request, error);
}

static bool explain_name(const Call *call, const char *directory, GError **error)
{
    g_autoptr(json_object) status = client_ask(directory, "status", error);
    if (status && !json_get(status, "threads"))
        return fail(error, "only root may ask about a thread: try sudo");
    g_autoptr(GArray) tids = status ? lookup_threads(call->argv[0], json_get(status, "threads"), error) : NULL;
    if (!tids)
        return false;
    g_autoptr(json_object) reply = json_object_new_object();
    json_object *threads = json_set_array(reply, "threads");
    json_set_int(reply, "total", tids->len);
    for (guint i = 0; i < MIN(tids->len, MAX_EXPLAINED); i++) {
        /* All but the first may have exited by now. */
        json_object *thread = ask_about(directory, g_array_index(tids, pid_t, i), i == 0 ? error : NULL);
        if (thread)
            json_object_array_add(threads, thread);
        else if (i == 0)
            return false;
    }
    if (call->json) {
        puts(json_pretty(reply));
    } else {
        print_thread(json_at(threads, 0));
        print_others(threads, tids->len);
    }
    return true;
}

bool command_explain(Call *call, GError **error)
{
    g_autofree char *directory = NULL;
    options_add_runtime_dir(call->context, &directory);
    if (!call_parse(call, NULL, 1, error))
        return false;
    uint64_t tid = 0;
    if (call->argc == 0 || !*call->argv[0])
        return fail_usage(error, "give a thread's id, or the name of a process, a thread, a unit or a pod");
    if (!text_to_u64(call->argv[0], INT32_MAX, &tid) || tid == 0)
        return explain_name(call, directory, error);
    g_autoptr(json_object) thread = ask_about(directory, (pid_t)tid, error);
    if (thread && call->json)
        puts(json_pretty(thread));
    else if (thread)
        print_thread(thread);
    return thread != NULL;
}
