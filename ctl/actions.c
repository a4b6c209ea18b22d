/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/actions.h"

#include <stdio.h>

#include "base/clock.h"
#include "ctl/summary.h"

static void print_time(const json_object *entry)
{
    int64_t usec = json_get_int(entry, "time_usec");
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_local(usec / (int64_t)USEC_PER_SEC);
    g_autofree char *when = time ? g_date_time_format(time, "%m-%d %H:%M:%S") : NULL;
    printf("%14s.%03d  ", when ?: "", (int)(usec / 1000 % 1000));
}

static void print_result(const json_object *trial)
{
    g_autofree char *result = summary_format_result(trial);
    g_autofree char *gain = summary_format_gain(trial);
    print_time(trial);
    printf("%-13s %s, plan %s, %s; progress %s\n", "trial", json_get_text(trial, "service"),
           json_get_text(trial, "plan"), result, gain);
}

static void print_action(const json_object *action)
{
    g_autofree char *what =
        g_strconcat(json_get_bool(action, "observed") ? "would " : "", json_get_text(action, "action"), NULL);
    print_time(action);
    printf("%-13s %8s  %-10s %-12s %-15s  %s\n", what, json_get_text(action, "tid"), json_get_text(action, "home"),
           json_get_text(action, "reason"), json_get_text(action, "name"), json_get_text(action, "unit"));
}

void actions_print(const json_object *actions, const json_object *results, size_t limit)
{
    size_t count = json_length(actions);
    printf("%-18s  %-13s %8s  %-10s %-12s %-15s  %s\n", "TIME", "ACTION", "TID", "HOME", "REASON", "NAME", "UNIT");
    for (size_t action = advance(limit, count), result = 0; action < count || json_at(results, result);) {
        if (json_at(results, result) && (action == count || json_get_int(json_at(results, result), "time_usec") <=
                                                                json_get_int(json_at(actions, action), "time_usec")))
            print_result(json_at(results, result++));
        else
            print_action(json_at(actions, action++));
    }
}
