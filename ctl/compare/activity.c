/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/activity.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/policy/evidence.h"

#define LEAST_MAIN_SHARE 0.05

void activity_init(Activity *activity)
{
    *activity =
        (Activity){.trials = json_object_new_array(), .seen_until_usec = (int64_t)clock_read_usec(CLOCK_REALTIME)};
}

void activity_clear(Activity *activity)
{
    json_object_put(activity->trials);
}

static int64_t growth(const json_object *status, const json_object *earlier, const char *object, const char *key)
{
    return json_get_int(json_get(status, object), key) - json_get_int(json_get(earlier, object), key);
}

void activity_add_counts(Activity *activity, const json_object *status, const json_object *earlier)
{
    /* Those that stood already served the comparison too. */
    int64_t standing = json_get_int(json_get(earlier, "leases"), "active");
    bool were_on_paper = json_get_int(json_get(earlier, "leases"), "taken_on_paper") ==
                         json_get_int(json_get(earlier, "leases"), "taken");
    activity->leases_taken += growth(status, earlier, "leases", "taken") + standing;
    activity->leases_on_paper += growth(status, earlier, "leases", "taken_on_paper") + (were_on_paper ? standing : 0);
    activity->trials_kept += growth(status, earlier, "trials", "kept");
    activity->trials_rejected += growth(status, earlier, "trials", "rejected");
}

void activity_add_reading(Activity *activity, unsigned pair, const json_object *status, const json_object *history)
{
    for (int reason = 0; reason < REASON_COUNT; reason++)
        activity->shares[reason] +=
            json_get_number(json_get(json_get(status, "cpu_time"), "reasons"), reason_names[reason]);
    int64_t since_usec = activity->seen_until_usec;
    JSON_FOREACH (trial, json_get(history, "trials")) {
        if (json_get_int(trial, "time_usec") <= since_usec)
            continue;
        activity->seen_until_usec = json_get_int(trial, "time_usec");
        json_set_int(trial, "pair", pair + 1);
        json_object_array_add(activity->trials, json_object_get(trial));
    }
}

bool activity_held_any(const Activity *activity)
{
    return activity->leases_taken > activity->leases_on_paper;
}

double activity_share(const Activity *activity, Reason reason)
{
    double total = 0;
    for (int other = 0; other < REASON_COUNT; other++)
        total += activity->shares[other];
    return total > 0 ? activity->shares[reason] / total : 0;
}

double activity_kind_share(const Activity *activity, ReasonKind kind)
{
    double share = 0;
    for (Reason reason = 0; reason < REASON_COUNT; reason++)
        share += reason_kinds[reason] == kind ? activity_share(activity, reason) : 0;
    return share;
}

double activity_held_share(const Activity *activity)
{
    return activity_held_any(activity) ? activity_kind_share(activity, KIND_HELD) : 0;
}

bool activity_kept_any(const Activity *activity)
{
    return activity_held_any(activity) &&
           (activity->trials_kept > 0 || activity->trials_rejected == 0 || activity_held_share(activity) > 0);
}

static gint compare_shares(gconstpointer left, gconstpointer right, gpointer activity)
{
    const double *shares = ((const Activity *)activity)->shares;
    double difference = shares[*(const Reason *)right] - shares[*(const Reason *)left];
    return (difference > 0) - (difference < 0);
}

GArray *activity_main_reasons(const Activity *activity)
{
    GArray *reasons = array_new(Reason);
    for (Reason reason = 0; reason < REASON_COUNT; reason++)
        if (activity_share(activity, reason) >= LEAST_MAIN_SHARE)
            g_array_append_val(reasons, reason);
    g_array_sort_with_data(reasons, compare_shares, (gpointer)activity);
    return reasons;
}

char *activity_format_findings(const Activity *activity)
{
    GString *text = g_string_new(NULL);
    for (int finding = 0; finding < FINDING_COUNT; finding++) {
        int count = 0;
        JSON_FOREACH (trial, activity->trials)
            count += g_str_equal(json_get_text(trial, "finding"), finding_names[finding]);
        if (count > 0)
            g_string_append_printf(text, "%s%d %s", text->len ? ", " : "", count, finding_names[finding]);
    }
    return g_string_free(text, FALSE);
}
