/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/advice.h"

#include <math.h>

#include "base/proc.h"
#include "base/text.h"
#include "base/words.h"
#include "ctl/compare/drop_in.h"
#include "daemon/lease/hold.h"
#include "daemon/settings/options.h"

#define MOST_CPU_TIME 0.5

const char *const advice_names[ADVICE_COUNT] = {"enable", "optional", "leave off", "measure again"};

static void append_rerun(GString *text, const Comparison *comparison, size_t pairs)
{
    const Series *time = &comparison->figures[FIGURE_SECONDS];
    double pair_seconds = comparison_is_live(comparison)
                              ? comparison->schedule.arms * usec_to_seconds(comparison->schedule.slot_usec)
                              : time->readings[ARM_OFF][0] + time->readings[ARM_ON][0];
    double seconds = (double)pairs * pair_seconds;
    g_autofree char *length =
        seconds > 120 ? g_strdup_printf("%.0fmin", ceil(seconds / 60)) : g_strdup_printf("%.0fs", ceil(seconds));
    if (pairs > MAX_PAIRS)
        g_string_append_printf(text, "Not even %d pairs would settle it: it needs a steadier load.", MAX_PAIRS);
    else if (comparison_is_live(comparison))
        g_string_append_printf(text, "About %s would settle it: give --live %s --runs %zu.", length, length, pairs);
    else
        g_string_append_printf(text, "About %s would settle it: give --runs %zu.", length, pairs);
}

/* Our plbd takes a root's mask for granted, where the service would see one that its owner has chosen. */
static pid_t find_pinned_root(const Scope *scope)
{
    CpuSet usual;
    if (!proc_read_affinity(1, &usual))
        cpuset_fill(&usual);
    for (int i = 0; i < scope->pid_count; i++) {
        g_auto(Cgroups) cgroups = {0};
        CpuSet mask, cpuset, expected;
        if (!proc_read_affinity(scope->pids[i], &mask) || !cgroups_read(scope->pids[i], &cgroups))
            continue;
        cgroups_effective_cpus(&cgroups, &cpuset);
        hold_effective_mask(&usual, &cpuset, &expected);
        if (!cpuset_equal(&mask, &expected) && !cpuset_equal(&mask, &cpuset))
            return scope->pids[i];
    }
    return 0;
}

static void append_how_to_enable(GString *text, const Comparison *comparison)
{
    const Subject *subject = &comparison->subject;
    if (!scope_is_system(&subject->scope)) {
        pid_t pinned = find_pinned_root(&subject->scope);
        if (pinned)
            g_string_append_printf(text,
                                   "Process %d has a CPU mask of its own, and the service leaves such threads alone. "
                                   "Confine it by a cpuset instead, as with AllowedCPUs=.\n",
                                   pinned);
        g_string_append_printf(text, "Save the settings below, then: systemctl %s plbd",
                               comparison->service_runs ? "reload" : "enable --now");
    } else if (subject->command) {
        g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
        options_add_settings_words(subject->origin, builder);
        g_strv_builder_add(builder, "--");
        words_add_all(builder, (const char **)subject->command);
        g_auto(GStrv) words = g_strv_builder_end(builder);
        g_string_append(text, "Run it as: plbctl run");
        for (char **word = words; *word; word++) {
            g_autofree char *quoted = text_quote(*word);
            g_string_append_printf(text, " %s", quoted);
        }
    } else {
        g_string_append(text, "Keep the service as it is.");
    }
}

/* Says what kept this comparison from answering the question, if anything did. */
static bool append_obstacle(GString *text, const Comparison *comparison, const Judgement *judgement)
{
    const Subject *subject = &comparison->subject;
    const Activity *activity = &comparison->activity;
    bool is_service = subject_is_service(subject);
    bool is_switched_off = activity_share(activity, REASON_OFF) > MOST_CPU_TIME || activity->leases_on_paper > 0;
    if (comparison->idle_mode || (is_switched_off && !activity_held_any(activity)))
        g_string_append_printf(text, "The settings do not balance these threads. Give %s--set balancer.mode=balance%s.",
                               is_service ? "--unit NAME " : "",
                               comparison->idle_mode ? ""
                                                     : ", or if a rule is the cause, --set 'rule NAME.mode=balance'");
    else if (judgement->is_fixed_length)
        g_string_append(text,
                        "The command takes the same time in every run.\nIf it runs for a fixed time, judge it by a "
                        "figure that it prints, as in --metric 'tps = ([0-9.]+)'.\nIf its work is fixed, plbd "
                        "does not speed it up.");
    else if (activity->trials_kept + activity->trials_rejected == 0 && activity_share(activity, REASON_TRIAL) > 0)
        g_string_append(text, "plbd's first trial had no time to end: it needs a few seconds in each run or window.");
    else if (!comparison->has_meter && geteuid() != 0 && judgement->outcome != OUTCOME_FEWER_MIGRATIONS)
        g_string_append(text, "Use sudo: without BPF, plbd cannot see which threads talk, and by default holds none.");
    return text->len > 0;
}

static void append_why_not(GString *text, const Comparison *comparison, const Judgement *judgement, bool kept_any)
{
    Outcome outcome = judgement->outcome;
    if (outcome == OUTCOME_WORSE) {
        g_string_append(text, "plbd does this more harm than good.");
    } else if (activity_kind_share(&comparison->activity, KIND_BARRED) > MOST_CPU_TIME) {
        g_string_append(text,
                        "plbd may not hold most of these threads. docs/troubleshooting.md says what can change that.");
    } else if (outcome == OUTCOME_HELD_NOTHING) {
        g_string_append(text, "plbd has nothing to do for this load.");
    } else if (!kept_any) {
        g_string_append(text, "plbd kept none of the placements that it tried, so it has nothing to gain here.");
    } else if (outcome == OUTCOME_INCONCLUSIVE) {
        g_string_append(text, "plbd gains little or nothing here, and whether it does harm is open.\n");
        append_rerun(text, comparison, judgement->pairs_needed);
    } else {
        g_string_append(text, "plbd gains nothing here.");
    }
    if (comparison->signal && !comparison->is_judged_by_requests && kept_any && outcome != OUTCOME_WORSE)
        g_string_append(text,
                        "\nAt a fixed rate of requests progress cannot rise: --metric-command can judge by latency.");
    if (comparison->subject.command && scope_is_system(&comparison->subject.scope))
        g_string_append(text,
                        "\nIf the command is the client of a server on this machine, add --unit or --pid for that.");
}

static AdviceKind choose(GString *text, const Comparison *comparison, const Judgement *judgement)
{
    Outcome outcome = judgement->outcome;
    bool kept_any = activity_kept_any(&comparison->activity);
    if (comparison->failures && kept_any && outcome != OUTCOME_WORSE) {
        g_string_append_printf(text, "Requests failed, so the figures prove nothing: \"%s\". Mend that first.",
                               comparison->failures);
        return ADVICE_MEASURE_AGAIN;
    }
    if (outcome == OUTCOME_BETTER && kept_any) {
        g_string_append(text, "plbd helps under this load.\n");
        if (judgement->pairs_needed > 0) {
            g_string_append(text, "Another figure is still open. ");
            append_rerun(text, comparison, judgement->pairs_needed);
            g_string_append_c(text, '\n');
        }
        append_how_to_enable(text, comparison);
        return ADVICE_ENABLE;
    }
    if (append_obstacle(text, comparison, judgement))
        return ADVICE_MEASURE_AGAIN;
    if (outcome == OUTCOME_FEWER_MIGRATIONS && kept_any) {
        g_string_append(text,
                        "plbd removes migrations here, and gains no speed. Use it only if those matter to you.\n");
        if (comparison->signal && !comparison->is_judged_by_requests)
            g_string_append(text, "Progress does not show latency: check that first, with --metric-command.\n");
        append_how_to_enable(text, comparison);
        return ADVICE_OPTIONAL;
    }
    if (outcome == OUTCOME_INCONCLUSIVE && kept_any && !judgement->rules_out_gain) {
        if (judgement->pairs_needed > 0)
            append_rerun(text, comparison, judgement->pairs_needed);
        else
            g_string_append(text, "Give a figure to judge by, with --metric or --metric-command.");
        return ADVICE_MEASURE_AGAIN;
    }
    append_why_not(text, comparison, judgement, kept_any);
    return ADVICE_LEAVE_OFF;
}

/* Whether taskset would do in place of a daemon. */
static void append_static(GString *text, const Comparison *comparison, const Judgement *judgement)
{
    const char *cpus = comparison->subject.static_cpus;
    if (!judgement->static_gains)
        g_string_append_printf(text, "\nPinning to CPUs %s showed no gain.", cpus);
    else if (judgement->static_outcome == OUTCOME_BETTER)
        g_string_append_printf(text, "\nPinning to CPUs %s gains too, but less than plbd.", cpus);
    else
        g_string_append_printf(text,
                               "\nPinning to CPUs %s gains, and plbd was not shown to do better. If the load never "
                               "rises, taskset needs no daemon; it cannot give way to a peak.",
                               cpus);
}

Advice advice_make(const Comparison *comparison, const Judgement *judgement)
{
    Advice advice = {.text = g_string_new(NULL)};
    advice.kind = choose(advice.text, comparison, judgement);
    if (comparison->partner_names->len > 0 && advice.kind != ADVICE_ENABLE)
        g_string_append_printf(advice.text, "\nThese threads talk to %s. To try them together, add%s",
                               comparison->partner_names->str, comparison->partner_options->str);
    if (comparison->subject.static_cpus && !comparison->failures)
        append_static(advice.text, comparison, judgement);
    if (judgement->takes_same_time && !judgement->is_fixed_length)
        g_string_append(advice.text,
                        "\nThe command takes the same time in every run. If that time is fixed, judge it by --metric.");
    if (scope_is_system(&comparison->subject.scope) || advice.kind == ADVICE_MEASURE_AGAIN)
        return advice;
    bool balances = advice.kind != ADVICE_LEAVE_OFF;
    if (!balances)
        g_string_append(advice.text, "\nWhere plbd runs for other work, the settings below keep it away from this.");
    advice.settings = drop_in_format(comparison, balances, balances && !comparison->service_runs);
    return advice;
}

void advice_clear(Advice *advice)
{
    g_string_free(advice->text, TRUE);
    g_free(advice->settings);
}
