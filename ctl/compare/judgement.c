/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/judgement.h"

#include <math.h>
#include <string.h>

#include "base/cleanup.h"

/* An interval that includes no change says "no difference" only if it lies within this much of that. */
#define NEGLIGIBLE_CHANGE 0.05
/* Runs within this much of each other take the same time: a part of it, or else the steps of a program's timer. */
#define SAME_TIME_PART 0.025
#define SAME_TIME_SECONDS 0.04
/* Below this, any command passes for one of a fixed length. */
#define MIN_FIXED_SECONDS 0.25
/* What a client with a timer takes to start and to report. */
#define TIMER_OVERRUN_SECONDS 0.15

const char *const outcome_names[OUTCOME_COUNT] = {
    "better",           "worse", "fewer migrations", "more migrations", "no measurable difference", "inconclusive",
    "plbd held nothing"};

/* What the deciding figures show between them. */
typedef struct {
    GString *text;
    Arm base, arm;
    bool better, worse, unsettled, measured, may_gain;
    size_t pairs_needed;
} Evidence;

Estimate series_compare(const Series *series, unsigned pairs, Arm base, Arm arm)
{
    double whole[PAIRED_ARMS][MAX_PAIRS];
    size_t count = 0;
    for (unsigned pair = 0; pair < pairs; pair++) {
        whole[0][count] = series->readings[base][pair];
        whole[1][count] = series->readings[arm][pair];
        count += !series->may_skip || !isnan(whole[0][count] + whole[1][count]);
    }
    return estimate_paired(whole[0], whole[1], count, series->counts);
}

Estimate series_estimate(const Series *series, unsigned pairs)
{
    return series_compare(series, pairs, ARM_OFF, ARM_ON);
}

static bool takes_the_same_time(const Comparison *comparison)
{
    if (comparison_is_live(comparison) || comparison->metrics->len > 0)
        return false;
    double shortest = INFINITY;
    double longest = 0;
    for (int arm = 0; arm < PAIRED_ARMS; arm++) {
        for (unsigned pair = 0; pair < comparison->schedule.pairs; pair++) {
            shortest = fmin(shortest, comparison->own_seconds[arm][pair]);
            longest = fmax(longest, comparison->own_seconds[arm][pair]);
        }
    }
    return shortest >= MIN_FIXED_SECONDS && longest - shortest <= MAX(SAME_TIME_PART * shortest, SAME_TIME_SECONDS);
}

static void weigh(Evidence *evidence, const Comparison *comparison, const Series *series)
{
    const char *name = series->name == comparison->figures[FIGURE_SECONDS].name ? "the command's time"
                       : series == &comparison->figures[FIGURE_PROGRESS]        ? "progress"
                                                                                : series->name;
    Estimate estimate = series_compare(series, comparison->schedule.pairs, evidence->base, evidence->arm);
    GString *text = evidence->text;
    g_string_append_printf(text, "%s%s ", text->len ? "; " : "", name);
    bool is_zero = estimate.off == 0 && estimate.shift == SHIFT_NONE;
    if (estimate.shift == SHIFT_UNKNOWN || is_zero) {
        g_string_append(text, is_zero ? "was zero without plbd" : "was not measured");
        return;
    }
    evidence->measured = true;
    if (estimate.shift != SHIFT_NONE) {
        *((estimate.shift == SHIFT_UP) == (series->goal == GOAL_HIGHER) ? &evidence->better : &evidence->worse) = true;
        g_string_append(text, "is ");
        if (isfinite(estimate.ratio))
            g_string_append_printf(text, "%.*f%% ", fabs(estimate.ratio - 1) < 0.1, 100 * fabs(estimate.ratio - 1));
        g_string_append_printf(text, "%s with plbd", estimate.shift == SHIFT_UP ? "higher" : "lower");
    } else if (estimate.low >= 1 - NEGLIGIBLE_CHANGE && estimate.high <= 1 + NEGLIGIBLE_CHANGE) {
        g_string_append_printf(text, "is the same to within %.0f%%", 100 * NEGLIGIBLE_CHANGE);
    } else {
        evidence->unsettled = true;
        evidence->may_gain |= (series->goal == GOAL_HIGHER ? estimate.high - 1 : 1 - estimate.low) > NEGLIGIBLE_CHANGE;
        size_t needed = estimate_pairs_needed(&estimate, estimate.pairs, NEGLIGIBLE_CHANGE);
        evidence->pairs_needed = MAX(evidence->pairs_needed, needed * comparison->schedule.pairs / estimate.pairs);
        g_string_append_printf(text, "may be anywhere from %+.0f%% to %+.0f%%", 100 * (estimate.low - 1),
                               100 * (estimate.high - 1));
    }
}

static char *explain_holding_nothing(const Comparison *comparison)
{
    const Activity *activity = &comparison->activity;
    if (comparison->idle_mode)
        return g_strdup_printf("it was in %s mode", comparison->idle_mode);
    if (activity->leases_on_paper > 0)
        return g_strdup("the threads that it would have held are in observe mode");
    g_autoptr(GArray) reasons = activity_main_reasons(activity);
    GString *text = g_string_new(reasons->len > 0 ? NULL : "no thread was busy for long enough to be seen");
    ARRAY_FOREACH (Reason, reason, reasons)
        g_string_append_printf(text, "%s%.0f%% of CPU time was %s: %s", text->len ? "; " : "",
                               100 * activity_share(activity, *reason), reason_names[*reason],
                               reason_meanings[*reason]);
    return g_string_free(text, FALSE);
}

/* Pinning lowers the count by construction, so only speed can make it "better". */
static Outcome conclude(const Evidence *evidence, Shift migrations)
{
    if (evidence->worse || evidence->better)
        return evidence->worse ? OUTCOME_WORSE : OUTCOME_BETTER;
    if (evidence->unsettled || !evidence->measured)
        return OUTCOME_INCONCLUSIVE;
    return migrations == SHIFT_DOWN ? OUTCOME_FEWER_MIGRATIONS
           : migrations == SHIFT_UP ? OUTCOME_MORE_MIGRATIONS
                                    : OUTCOME_NO_DIFFERENCE;
}

/* plbd's start and stop would make every command of a fixed length worse, so they are left out of such a one's time. */
static void weigh_own_time(Evidence *evidence, const Comparison *comparison)
{
    g_autofree Series *own = g_memdup2(&comparison->figures[FIGURE_SECONDS], sizeof(Series));
    memcpy(own->readings, comparison->own_seconds, sizeof own->readings);
    Estimate estimate = series_estimate(own, comparison->schedule.pairs);
    if (fabs(estimate.on - estimate.off) <= SAME_TIME_SECONDS)
        memcpy(own->readings[ARM_ON], own->readings[ARM_OFF], sizeof own->readings[ARM_ON]);
    weigh(evidence, comparison, own);
}

static void judge_by_figures(Judgement *judgement, const Comparison *comparison)
{
    Evidence evidence = {g_string_new(NULL), ARM_OFF, ARM_ON};
    g_autoptr(GPtrArray) deciding = comparison_list_deciding(comparison);
    if (judgement->takes_same_time)
        weigh_own_time(&evidence, comparison);
    for (guint i = 0; !judgement->takes_same_time && i < deciding->len; i++)
        weigh(&evidence, comparison, deciding->pdata[i]);
    Shift migrations = series_estimate(&comparison->figures[FIGURE_MIGRATIONS], comparison->schedule.pairs).shift;
    judgement->outcome = conclude(&evidence, migrations);
    if (judgement->outcome == OUTCOME_INCONCLUSIVE && migrations == SHIFT_DOWN)
        g_string_append(evidence.text, "; there are fewer migrations, but a count alone proves nothing");
    judgement->reason = g_string_free(evidence.text, FALSE);
    judgement->pairs_needed = evidence.pairs_needed;
    judgement->rules_out_gain = evidence.measured && !evidence.better && !evidence.may_gain;
}

static Outcome weigh_arms(const Comparison *comparison, Arm base, Arm arm, GString *text)
{
    Evidence evidence = {text, base, arm};
    g_autoptr(GPtrArray) deciding = comparison_list_deciding(comparison);
    POINTERS_FOREACH (const Series, series, deciding)
        weigh(&evidence, comparison, series);
    return conclude(&evidence, SHIFT_NONE);
}

static void judge_static(Judgement *judgement, const Comparison *comparison)
{
    g_autoptr(GString) text = g_string_new(NULL);
    judgement->static_outcome = weigh_arms(comparison, ARM_STATIC, ARM_ON, text);
    judgement->static_reason = g_strdup(text->str);
    judgement->static_gains = weigh_arms(comparison, ARM_OFF, ARM_STATIC, text) == OUTCOME_BETTER;
}

Judgement judgement_make(const Comparison *comparison)
{
    Judgement judgement = {OUTCOME_INCONCLUSIVE, .takes_same_time = takes_the_same_time(comparison)};
    double seconds = estimate_mean(comparison->own_seconds[ARM_OFF], comparison->schedule.pairs).value;
    judgement.is_fixed_length = judgement.takes_same_time && fabs(seconds - round(seconds)) <= TIMER_OVERRUN_SECONDS;
    if (!activity_held_any(&comparison->activity)) {
        judgement.outcome = OUTCOME_HELD_NOTHING;
        judgement.reason = explain_holding_nothing(comparison);
    } else if (judgement.is_fixed_length) {
        judgement.reason = g_strdup("the command takes the same time in every run");
    } else if (comparison->schedule.pairs < SEQUENCE_LEAST_PAIRS) {
        judgement.reason = g_strdup("one pair gives no interval");
        judgement.pairs_needed = DEFAULT_PAIRS;
    } else {
        judge_by_figures(&judgement, comparison);
    }
    if (comparison->subject.static_cpus)
        judge_static(&judgement, comparison);
    return judgement;
}

void judgement_clear(Judgement *judgement)
{
    g_free(judgement->reason);
    g_free(judgement->static_reason);
}
