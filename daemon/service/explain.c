/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/explain.h"

#include <math.h>

#include "base/error.h"
#include "base/proc.h"
#include "daemon/service/status.h"
#include "daemon/service/trial_report.h"
#include "daemon/settings/value.h"
#include "model/inference.h"

#define SHOWN_FEATURES 5

static void describe_setting(json_object *entry, const Settings *settings, int rule_index, const SettingRow *row)
{
    const Rule *rule = rule_index >= 0 && (guint)rule_index < settings->rules->len
                           ? &g_array_index(settings->rules, Rule, rule_index)
                           : NULL;
    bool overridden = rule && (rule->overridden >> (row - setting_rows) & 1);
    const char *values = overridden ? (const char *)&rule->profile : (const char *)settings;
    g_autofree char *name = g_strconcat(row->section, ".", row->key, NULL);
    json_set_text(entry, "name", name);
    json_object_object_add(entry, "value", value_to_json(row, values + row->offset));
    json_set_text(entry, "meaning", row->help);
    json_set_text(entry, "rule", overridden ? rule->name : NULL);
    json_set_text(entry, "rule_origin", overridden ? rule->origin : NULL);
}

static void list_settings(json_object *array, const Settings *settings, int rule, Reason reason)
{
    g_auto(GStrv) keys = g_strsplit(reason_settings[reason], " ", 0);
    for (const SettingRow *row = setting_rows; row->key; row++)
        if (g_strv_contains((const char *const *)keys, row->key))
            describe_setting(json_append_object(array), settings, rule, row);
}

/* In the unit that a person would use. */
static void describe_input(json_object *entry, const Input *input, float value)
{
    bool is_log = g_str_has_prefix(input->unit, "log_");
    json_set_text(entry, "name", input->name);
    json_set_number(entry, "value", is_log ? expm1f(value) : value);
    json_set_text(entry, "unit", input->unit + (is_log ? strlen("log_") : 0));
    json_set_text(entry, "meaning", input->meaning);
    json_set_int(entry, "ticks_ago", input->age);
}

static void list_weightiest(json_object *array, const Model *model, const FeatureRow *row)
{
    float effects[MODEL_MAX_WIDTH] = {0};
    model_weigh_inputs(model, row, effects);
    for (int shown = 0; shown < SHOWN_FEATURES; shown++) {
        size_t weightiest = 0;
        for (size_t i = 1; i < model->width; i++)
            weightiest = fabsf(effects[i]) > fabsf(effects[weightiest]) ? i : weightiest;
        if (effects[weightiest] == 0)
            return;
        json_object *entry = json_append_object(array);
        int input = model->inputs[weightiest];
        describe_input(entry, &feature_inputs()[input], row->values[input]);
        json_set_number(entry, "effect", effects[weightiest]);
        effects[weightiest] = 0;
    }
}

static void explain_active(json_object *reply, const Balancer *balancer, guint index)
{
    const Settings *settings = balancer->setup.settings;
    const ThreadSample *thread = &g_array_index(balancer->snapshot->threads, ThreadSample, index);
    const FeatureRow *row = &balancer->engine->forecaster->rows[index];
    const Outcome *outcome = &g_array_index(balancer->engine->decision->outcomes, Outcome, index);
    Reason reason = outcome->reason;
    bool has_rule = thread->rule >= 0 && (guint)thread->rule < settings->rules->len;
    status_describe_thread(reply, balancer, index);
    json_set_text(reply, "state", "active");
    json_set_text(reply, "meaning", reason_meanings[reason]);
    json_set_text(reply, "rule", has_rule ? g_array_index(settings->rules, Rule, thread->rule).name : NULL);
    list_settings(json_set_array(reply, "settings"), settings, thread->rule, reason);
    if (outcome->trial)
        trial_report_describe(json_set_object(reply, "trial"), outcome->trial);
    Risk risk;
    model_predict(balancer->setup.model, &row, 1, &risk);
    json_set_number(reply, "model_risk", MAX(risk.any, risk.forced));
    list_weightiest(json_set_array(reply, "features"), balancer->setup.model, row);
}

static bool explain_inactive(json_object *reply, const Balancer *balancer, pid_t tid)
{
    ProcStat stat;
    bool exists = proc_read_stat(tid, &stat);
    const char *meaning = "it has hardly run in the last 2 s, or is outside plbd's scope";
    if (!exists)
        meaning = "it has exited";
    else if (stat.kernel_thread)
        meaning = "it is a kernel thread, and those are never touched";
    else if (balancer->suspended)
        meaning = "plbd is paused, suspended or standing by, and watches nothing";
    json_set_int(reply, "tid", tid);
    json_set_text(reply, "name", exists ? stat.name : NULL);
    json_set_text(reply, "state", exists ? "unseen" : "gone");
    json_set_text(reply, "meaning", meaning);
    return exists;
}

json_object *explain_thread(const Balancer *balancer, pid_t tid, GError **error)
{
    g_autoptr(json_object) reply = json_object_new_object();
    guint count = balancer->engine->decision ? balancer->engine->decision->outcomes->len : 0;
    guint index = 0;
    while (index < count && g_array_index(balancer->snapshot->threads, ThreadSample, index).id.tid != tid)
        index++;
    if (index < count)
        explain_active(reply, balancer, index);
    bool exists = index < count || explain_inactive(reply, balancer, tid);
    json_object *history = json_set_array(reply, "history");
    action_log_list(balancer->logs.actions, &(ActionFilter){.tid = tid}, history);
    if (exists || json_length(history) > 0)
        return g_steal_pointer(&reply);
    fail(error, "there is no thread %d, and plbd remembers none: plbctl top and ps -eL list threads", tid);
    return NULL;
}
