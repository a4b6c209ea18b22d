/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/policy/trials.h"

#include <math.h>

#include "daemon/policy/partners.h"

/* Where the results go. */
typedef struct {
    CpuSetPool *homes;
    GArray *results;
} Ended;

static PastTrial *find_past(const Group *group, bool on_one_cpu)
{
    PastTrial *past = group->trials ? &group->trials->past[on_one_cpu] : NULL;
    return past && past->result.ended_usec > 0 && !past->is_void ? past : NULL;
}

/* A gain comes of many wake-ups, so it lapses when they become far fewer; and a loss when they become far more. */
static bool is_for_another_load(const Tick *tick, const Group *group, const TrialResult *result)
{
    double held = result->arms[ARM_HELD].wakes / MAX(result->arms[ARM_HELD].run, 1e-9);
    double free = result->arms[ARM_FREE].wakes / MAX(result->arms[ARM_FREE].run, 1e-9);
    double run = average_value(&group->recent_run);
    double wakes = average_value(&group->recent_wakes);
    double doubt = MIN_WAKE_SAMPLES * MAX(tick->wake_grain, 1) / (PHASE_MEMORY_SECONDS + tick->seconds);
    if (result->quota != group->quota)
        return true;
    if (!trial_result_is_kept(result))
        return wakes > LOAD_CHANGE * MAX(held, free) * run + doubt || group->size * LOAD_CHANGE <= result->threads;
    /* Wake-ups come in bursts, and a lull costs nothing in a home that leaves no CPU idle. */
    bool is_harmless = group->home && group->stranded <= group->profile->max_slowdown;
    return group->size >= LOAD_CHANGE * result->threads ||
           (result->finding == FINDING_GAIN && !is_harmless && wakes + doubt < MIN(held, free) * run / LOAD_CHANGE);
}

Precedent trials_precedent(const Tick *tick, const Group *group, bool on_one_cpu)
{
    const PastTrial *past = find_past(group, on_one_cpu);
    if (!past || is_for_another_load(tick, group, &past->result))
        return PRECEDENT_NONE;
    if (trial_result_is_kept(&past->result))
        return PRECEDENT_KEPT;
    return tick->now_usec < past->retry_usec ? PRECEDENT_REJECTED : PRECEDENT_NONE;
}

const TrialResult *trials_kept(const Group *group)
{
    const PastTrial *past = find_past(group, group->level == HOME_CPU);
    return past && trial_result_is_kept(&past->result) ? &past->result : NULL;
}

const TrialResult *trials_latest(const Group *group)
{
    if (!group->trials)
        return NULL;
    const PastTrial *past = group->trials->past;
    const TrialResult *result = &past[past[1].result.ended_usec > past[0].result.ended_usec].result;
    return result->ended_usec > 0 ? result : NULL;
}

Reason trials_rejection(const Group *group)
{
    return trials_latest(group)->finding == FINDING_LATENCY ? REASON_SERVING : REASON_NO_GAIN;
}

bool trials_have_won(const Group *group)
{
    const PastTrial *past = find_past(group, true);
    return past && past->result.finding == FINDING_GAIN;
}

bool trials_are_due(const Tick *tick, const Group *group)
{
    const PastTrial *past = find_past(group, group->level == HOME_CPU);
    return past && tick->now_usec >= past->retry_usec;
}

void trials_note_veto(Group *group)
{
    if (group->trials)
        group->trials->vetoed = find_past(group, group->level == HOME_CPU);
}

/* The guard is quicker than any measure of the load, so only later is it known whether the result was at fault. */
void trials_review_veto(const Tick *tick, Group *group)
{
    PastTrial *past = group->trials ? group->trials->vetoed : NULL;
    if (!past || tick->now_usec < group->blocked_until_usec)
        return;
    past->is_void = !is_for_another_load(tick, group, &past->result);
    group->strikes -= !past->is_void;
    group->trials->vetoed = NULL;
}

/* Groups that turn busy together are found a few ticks apart, and must not be tried against each other's windows. */
bool trials_may_enrol(const Tick *tick, const Pool *pool, const Group *group)
{
    bool is_open = pool->trial.began_usec == 0 || tick->now_usec < pool->trial.began_usec + 2 * STEADY_USEC;
    return is_open && pool->trial.has_turn && tick->now_usec >= group->changed_usec + STEADY_USEC &&
           (pool->trial.threads == 0 ||
            pool->trial.threads + group->size <= tick->settings->max_moves * usec_to_seconds(STEADY_USEC)) &&
           (!group->trials || group->trials->paid_usec < tick->now_usec + TRIAL_CREDIT_USEC);
}

void trials_enrol(const Tick *tick, Pool *pool, Group *group)
{
    Trial *trial = &pool->trial;
    group->trials = group->trials ?: g_new0(TrialHistory, 1);
    g_free(group->trials->windows);
    group->trials->windows = g_new0(Windows, 1);
    group->reason = REASON_TRIAL;
    *trial = (Trial){
        .has_turn = true,
        .began_usec = trial->began_usec ?: tick->now_usec,
        .window_began_usec = tick->now_usec,
        .period_usec = MAX(trial->period_usec, group->quota > 0 ? group->members->sample->quota.period_usec : 0),
        .threads = trial->threads + group->size,
        .settling = true,
        .is_joint = trial->is_joint || pool->want > MOST * pool->capacity,
    };
    for (guint i = 0; i < pool->groups->len; i++) {
        Group *other = group_at(pool->groups, i);
        if (group_is_on_trial(other))
            *other->trials->windows = (Windows){0};
        other->paused = group_is_on_trial(other);
    }
}

/* Free, held, held, free, free, held: an order in which a steady drift cancels, and in which the first hold has
 * something to be compared with as it goes. */
static Arm arm_of(int window)
{
    return (window + 1) / 2 % 2 ? ARM_HELD : ARM_FREE;
}

static void add_tick(const Tick *tick, const Group *group, Window *window)
{
    window->seconds += tick->seconds;
    window->stranded += group->stranded * tick->seconds;
    window->wakes += group->wakes;
    window->forecast += group->risk * tick->seconds / usec_to_seconds(FORECAST_HORIZON_USEC);
    GROUP_FOREACH (member, group)
        window_add_thread(window, member->sample, tick->topology);
}

static void measure(const Tick *tick, Pool *pool, const GPtrArray *subjects)
{
    int pair = pool->trial.window / 2;
    Arm arm = arm_of(pool->trial.window);
    double others_run = (double)pool->bystanders.run_ns / 1e9;
    for (guint i = 0; i < pool->members->len; i++)
        others_run += (double)((ThreadState *)pool->members->pdata[i])->sample->run_ns / 1e9;
    for (guint i = 0; i < subjects->len; i++) {
        Group *group = group_at(subjects, i);
        add_tick(tick, group, &group->trials->windows->pairs[pair][arm]);
        others_run -= group->run;
    }
    pool->trial.others_run[pair][arm] += others_run;
}

/* Each group's gain weighs by the CPU time that it uses. To that is added the CPU time that the others won or lost. */
static Estimate estimate_joint_gain(const Trial *trial, Group **subjects, guint count, int pairs)
{
    double logs[TRIAL_MAX_PAIRS] = {0};
    double weights = 1e-9;
    for (guint i = 0; i < count; i++) {
        const Windows *windows = subjects[i]->trials->windows;
        Window free = windows_sum(windows, pairs, ARM_FREE);
        Signal signal = windows_choose_signal(windows, pairs);
        weights += free.run / free.seconds;
        for (int pair = 0; pair < pairs; pair++)
            logs[pair] += free.run / free.seconds * windows_log_gain(windows, pair, signal);
    }
    for (int pair = 0; pair < pairs; pair++) {
        const Window *arms = subjects[0]->trials->windows->pairs[pair];
        const double *run = trial->others_run[pair];
        double won = run[ARM_HELD] / arms[ARM_HELD].seconds - run[ARM_FREE] / arms[ARM_FREE].seconds;
        logs[pair] = CLAMP((logs[pair] + won) / weights, -log(MAX_RATIO), log(MAX_RATIO));
    }
    return estimate_ratio(logs, pairs);
}

/* About half of a trial is spent in the worse arm. */
static void end_trial(const Tick *tick, const Trial *trial, Group *group)
{
    double worse_usec = (double)(tick->now_usec - trial->began_usec) / 2;
    group->trials->paid_usec = MAX(group->trials->paid_usec, tick->now_usec) + (uint64_t)(worse_usec / TRIAL_BUDGET);
    g_clear_pointer(&group->trials->windows, g_free);
    group->paused = false;
}

static void adopt(const Tick *tick, const Trial *trial, Group *group, TrialResult *result, const Ended *ended)
{
    result->home = cpuset_pool_intern(ended->homes, group->home->cpus);
    g_array_append_val(ended->results, *result);
    end_trial(tick, trial, group);
    PastTrial *past = &group->trials->past[group->level == HOME_CPU];
    bool is_kept = trial_result_is_kept(result);
    bool is_repeat = past->result.ended_usec > 0 && trial_result_is_kept(&past->result) == is_kept;
    int repeats = is_repeat ? MIN(past->repeats + 1, MAX_DOUBLINGS / 2) : 0;
    /* A 99th percentile is spoilt by far less time in the worse arm than the budget allows. */
    if (result->serves && !is_kept)
        repeats = CLAMP(is_repeat ? past->repeats + 1 : 0, MAX_DOUBLINGS / 2, MAX_DOUBLINGS);
    /* A tie has little to learn from another trial, whose moves are migrations too. */
    repeats = result->finding == FINDING_FEWER_MIGRATIONS ? MAX_DOUBLINGS / 2 : repeats;
    *past = (PastTrial){*result, repeats, tick->now_usec + ((group->trials->paid_usec - tick->now_usec) << repeats)};
    /* A new group is often still warming up, its caches or its compiled code, which can hide even a large gain. */
    if (!is_kept && !is_repeat && !result->serves && result->gain.high > 1 / MOST)
        past->retry_usec = tick->now_usec + SECOND_TRY_USEC;
    if (is_kept)
        group->reason = trial_result_is_win(result) ? REASON_FASTER : REASON_AT_RISK;
    else
        group_release(group, trials_rejection(group));
}

/* Groups that share the CPUs are kept or let go together, as no window has shown what some would do without the rest.
 * Gives their finding; FINDING_COUNT, here as in the results, stands for none yet. */
static Finding find_joint_finding(const TrialResult *results, guint count)
{
    Finding best = FINDING_COUNT;
    bool all_decided = true;
    for (guint i = 0; i < count; i++) {
        if (results[i].finding > FINDING_NO_DIFFERENCE && results[i].finding != FINDING_COUNT)
            return results[i].finding;
        all_decided &= results[i].finding != FINDING_COUNT;
        best = MIN(best, results[i].finding);
    }
    return all_decided ? best : FINDING_COUNT;
}

/* With the group's own gain, and no finding yet. */
static TrialResult sum_up(const Tick *tick, const Trial *trial, Group *group, int pairs)
{
    const Windows *windows = group->trials->windows;
    Signal signal = windows_choose_signal(windows, pairs);
    return (TrialResult){
        .ended_usec = tick->now_usec,
        .group = partners_leader(group->members)->record.id.tid,
        .threads = group->size,
        .pairs = pairs,
        .signal = signal,
        .gain = windows_estimate_gain(windows, pairs, signal),
        .delay = windows_estimate_delay(windows, pairs),
        .serves = group->serves,
        .quota = group->quota,
        .cpus = group->home->size,
        .arms = {windows_sum(windows, pairs, ARM_HELD), windows_sum(windows, pairs, ARM_FREE)},
    };
}

static void adopt_findings(const Tick *tick, const Trial *trial, const GPtrArray *subjects, TrialResult *results,
                           const Ended *ended)
{
    Finding joint_finding = find_joint_finding(results, subjects->len);
    for (guint i = 0; i < subjects->len; i++) {
        results[i].finding = trial->is_joint ? joint_finding : results[i].finding;
        if (results[i].finding != FINDING_COUNT)
            adopt(tick, trial, group_at(subjects, i), &results[i], ended);
    }
}

static void judge(const Tick *tick, const Trial *trial, const GPtrArray *subjects, const Ended *ended)
{
    int pairs = trial->window / 2;
    Group **groups = (Group **)subjects->pdata;
    Estimate joint = estimate_joint_gain(trial, groups, subjects->len, pairs);
    g_autofree TrialResult *results = g_new(TrialResult, subjects->len);
    for (guint i = 0; i < subjects->len; i++) {
        results[i] = sum_up(tick, trial, groups[i], pairs);
        /* What the others win is no reason to delay a server. */
        results[i].is_joint = trial->is_joint && !(groups[i]->serves && results[i].gain.ratio < joint.ratio);
        results[i].gain = results[i].is_joint ? joint : results[i].gain;
        results[i].finding =
            windows_conclude(groups[i]->trials->windows, &results[i], groups[i]->profile->max_slowdown);
    }
    adopt_findings(tick, trial, subjects, results, ended);
}

/* The looks grow apart, as whatever has not shown yet builds up slowly. */
static void look_at_first_hold(const Tick *tick, Trial *trial, const GPtrArray *subjects, const Ended *ended)
{
    g_autofree TrialResult *results = g_new(TrialResult, subjects->len);
    for (guint i = 0; i < subjects->len; i++) {
        Group *group = group_at(subjects, i);
        Windows *windows = group->trials->windows;
        add_tick(tick, group, &windows->first_hold);
        trial->look_usec = tick->now_usec + (uint64_t)(windows->first_hold.seconds * USEC_PER_SEC / 2) + BACKLOG_USEC;
        Window settled = windows->pairs[0][ARM_HELD];
        windows->pairs[0][ARM_HELD] = windows->first_hold;
        results[i] = sum_up(tick, trial, group, 1);
        results[i].finding = windows_conclude_early(windows, &results[i], group->profile->max_slowdown);
        windows->pairs[0][ARM_HELD] = settled;
    }
    adopt_findings(tick, trial, subjects, results, ended);
}

/* Those that have lost their homes drop out without a result. */
static GPtrArray *list_subjects(const Tick *tick, const Pool *pool)
{
    GPtrArray *subjects = g_ptr_array_new();
    for (guint i = 0; i < pool->groups->len; i++) {
        Group *group = group_at(pool->groups, i);
        if (group_is_on_trial(group) && group->home && group_needs_trial(tick, group))
            g_ptr_array_add(subjects, group);
        else if (group_is_on_trial(group))
            end_trial(tick, &pool->trial, group);
    }
    return subjects;
}

static bool is_arm_in_place(const GPtrArray *subjects)
{
    for (guint i = 0; i < subjects->len; i++)
        GROUP_FOREACH (member, group_at(subjects, i))
            if (member->sample->deferred)
                return false;
    return true;
}

/* Under a quota, work comes in a burst each period, so only whole periods can be compared. */
static uint64_t find_window_end_usec(const Trial *trial)
{
    uint64_t least_usec = trial->settling ? SETTLE_USEC : WINDOW_USEC;
    uint64_t period_usec = MAX(trial->period_usec, 1);
    return trial->window_began_usec + (least_usec + period_usec - 1) / period_usec * period_usec;
}

void trials_advance(const Tick *tick, Pool *pool, CpuSetPool *masks, GArray *results)
{
    Trial *trial = &pool->trial;
    if (trial->began_usec == 0)
        return;
    const Ended ended = {masks, results};
    if (trial->look_usec) {
        g_autoptr(GPtrArray) held = list_subjects(tick, pool);
        look_at_first_hold(tick, trial, held, &ended);
    }
    g_autoptr(GPtrArray) subjects = list_subjects(tick, pool);
    if (!trial->settling)
        measure(tick, pool, subjects);
    /* A free window lasts until max_moves allows the holds that follow it. */
    bool may_turn = trial->settling || arm_of(trial->window) == ARM_HELD || tick->move_budget > 0;
    if (subjects->len > 0 && may_turn && tick->now_usec >= find_window_end_usec(trial)) {
        trial->window_began_usec = tick->now_usec;
        if (trial->settling) {
            trial->settling = !is_arm_in_place(subjects);
        } else {
            trial->settling = ++trial->window % 2;
            trial->look_usec = trial->window == 1 && trial->period_usec == 0 ? tick->now_usec + 2 * BACKLOG_USEC : 0;
            if (!trial->settling)
                judge(tick, trial, subjects, &ended);
        }
    }
    bool goes_on = false;
    for (guint i = 0; i < subjects->len; i++) {
        Group *group = group_at(subjects, i);
        group->paused = group_is_on_trial(group) && arm_of(trial->window) == ARM_FREE;
        goes_on |= group_is_on_trial(group);
    }
    if (!goes_on)
        *trial = (Trial){.has_turn = trial->has_turn};
}

uint64_t trials_next_tick_usec(const Pool *pool)
{
    const Trial *trial = &pool->trial;
    return trial->began_usec ? MIN(find_window_end_usec(trial), trial->look_usec ?: UINT64_MAX) : 0;
}
