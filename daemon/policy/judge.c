/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/policy/judge.h"

#include "daemon/policy/tracker.h"

/* Above this share of a pool's capacity, one service's gain may be another's loss. */
#define CROWDED_SHARE 0.75
/* Of a pool's CPU time, for freeing its threads and holding them again. */
#define CONTROL_COST_SHARE 0.001
#define HOMELESS_REST_USEC USEC_PER_SEC
/* Each change of arms delays a few requests, and a tail takes longer than this to prove. So open traffic that only
 * passes through a band is not tried there. */
#define OPEN_STAY_USEC (5 * USEC_PER_SEC)
/* After so many steps a service that is still not in its arm loses its pair, so that it cannot stall all the others. */
#define MAX_SETTLING_STEPS 200

struct Judge {
    Bands *bands;
    GRand *coin;
    uint64_t step_began_usec; /* 0 between pairs */
    int window;               /* the first or the second */
    bool is_settling;
    int settling_steps;
    uint64_t period_usec; /* the longest of the subjects' quotas */
};

Judge *judge_new(Bands *bands)
{
    Judge *judge = g_new(Judge, 1);
    *judge = (Judge){bands};
    return judge;
}

void judge_free(Judge *judge)
{
    g_clear_pointer(&judge->coin, g_rand_free);
    g_free(judge);
}

const TrialResult *judge_latest(const Service *service)
{
    return service && service->tracker->result.ended_usec > 0 ? &service->tracker->result : NULL;
}

static Criteria list_criteria(const Service *service, Plan plan)
{
    const Band *band = service->tracker->band;
    const Profile *profile = &service->profile;
    return (Criteria){plan,
                      band->signal,
                      band->serves,
                      band->is_open,
                      service->threads,
                      band->migrations,
                      profile->max_slowdown,
                      profile->goal == GOAL_EFFICIENCY ? profile->max_latency : (LatencyLimit){INFINITY, 0}};
}

/* The burden of proof is on the plan. Only one that is presumed stands until a loss is proved. */
static Assignment weigh(const Service *service)
{
    const Proposal *proposal = &service->proposal;
    const Band *band = service->tracker->band;
    Assignment assignment = {band ? PLAN_STOCK : proposal->presumed, .reason = REASON_LOW_RISK};
    for (Plan plan = 0; plan < PLAN_STOCK && assignment.plan == PLAN_STOCK; plan++) {
        const Evidence *evidence = band ? &band->plans[plan] : NULL;
        bool is_wanted = proposal->plans[plan] || plan == service->tracker->in_force;
        if (is_wanted && assignment.reason == REASON_LOW_RISK)
            assignment.reason = band ? REASON_NONE : REASON_NEW_LOAD;
        bool applies =
            (plan == PLAN_CORES) == service->key.is_cpu_bound && (plan != PLAN_INTERRUPT || proposal->plans[plan]);
        if (!band || !applies || (evidence_pairs(evidence) == 0 && plan != proposal->presumed))
            continue;
        Criteria criteria = list_criteria(service, plan);
        Finding finding = evidence_conclude(evidence, &criteria);
        bool stands = plan == proposal->presumed
                          ? evidence_interval(evidence, MEASURE_PROGRESS).high >= 1 - criteria.max_slowdown
                          : finding_is_win(finding) || (finding_is_kept(finding) && is_wanted);
        if (stands)
            assignment = (Assignment){plan, evidence->widenings, .is_kept = true, .has_won = finding_is_win(finding)};
        else if (is_wanted && criteria.serves && criteria.signal != SIGNAL_REQUESTS)
            assignment.reason = REASON_BESIDE_SERVER;
        else if (is_wanted)
            assignment.reason = finding == FINDING_LATENCY ? REASON_SERVING : REASON_NO_GAIN;
    }
    return assignment;
}

/* Each subject's gain weighs by its CPU time. To that is added the CPU time that all others won or lost. */
static double find_joint_gain(const GPtrArray *subjects)
{
    double won = 0;
    double weight = 1e-9;
    for (guint i = 0; i < subjects->len; i++) {
        const Tracker *tracker = ((Service *)subjects->pdata[i])->tracker;
        const Window *held = &tracker->arms[SIDE_HELD];
        const Window *free = &tracker->arms[SIDE_FREE];
        double run = (held->run / held->seconds + free->run / free->seconds) / 2;
        weight += run;
        won += run * tracker->log_gain + ((i == 0) * held->pool_run - held->run) / held->seconds -
               ((i == 0) * free->pool_run - free->run) / free->seconds;
    }
    return CLAMP(won / weight, -log(MAX_RATIO), log(MAX_RATIO));
}

static void note_result(const Tick *tick, const Service *service, const Criteria *criteria, bool is_joint)
{
    Tracker *tracker = service->tracker;
    const Evidence *evidence = &tracker->band->plans[criteria->plan];
    TrialResult *result = &tracker->draft;
    *result = (TrialResult){tick->now_usec,
                            service->key.name,
                            INT_MAX,
                            .criteria = *criteria,
                            .evidence = *evidence,
                            .finding = evidence_conclude(evidence, criteria),
                            .is_kept = weigh(service).plan == criteria->plan,
                            .is_joint = is_joint};
    POINTERS_FOREACH (const Group, group, service->groups) {
        if (group->home)
            cpuset_unite(&result->home, group->home->cpus);
        GROUP_FOREACH (member, group)
            result->group = MIN(result->group, member->record.id.tid);
    }
}

/* A home that is full beside an idle CPU is where a result does most harm by going stale. */
static void plan_control(Judge *judge, const Tick *tick, const Service *service)
{
    const Pool *pool = service->pool;
    bool is_full =
        !service->key.is_cpu_bound && !pool->saturated && tracker_is_full(service, &service->tracker->arms[SIDE_HELD]);
    double paid_gap = 2 * ACTION_SECONDS * pool->members->len / (CONTROL_COST_SHARE * pool->cpus->len);
    double gap = MAX(CONTROL_GAP_SECONDS / (1 + is_full), paid_gap) * g_rand_double_range(judge->coin, 0.75, 1.25);
    service->tracker->control_usec = tick->now_usec + seconds_to_usec(gap);
}

/* The kernel moves a free client away from a server that is put beside it. */
static bool has_missed_its_requests(const Service *service)
{
    const Requests *held = &service->tracker->arms[SIDE_HELD].requests;
    return service->assignment.plan == PLAN_INTERRUPT && 2 * held->at_home < held->timed + held->untimed;
}

static void rest(const Tick *tick, Evidence *evidence, Criteria criteria)
{
    evidence->due_usec = tick->now_usec + seconds_to_usec(evidence_rest_seconds(evidence, &criteria));
}

/* Stored evidence has no time, so a plan that has lost rests from when its band is first met again. */
static void visit_band(const Judge *judge, const Tick *tick, const Service *service)
{
    Band *band = service->tracker->band;
    band->used = judge->bands->clock;
    /* A comparison suspends us every few seconds, which is no change of load. */
    Tracker *tracker = service->tracker;
    if (band != tracker->visited)
        tracker->first_pair_usec =
            (tracker->visited ? tick->now_usec : band->made_usec) + band->is_open * OPEN_STAY_USEC;
    tracker->visited = band;
    for (Plan plan = 0; plan < PLAN_STOCK; plan++)
        if (band->plans[plan].due_usec == 0 && evidence_pairs(&band->plans[plan]) > 0)
            rest(tick, &band->plans[plan], list_criteria(service, plan));
}

static void end_pair(Judge *judge, const Tick *tick, const Pool *pool, Decision *decision)
{
    g_autoptr(GPtrArray) subjects = g_ptr_array_new();
    POINTERS_FOREACH (Service, service, pool->services) {
        if (service->assignment.is_on_trial)
            plan_control(judge, tick, service);
        bool is_whole = service->assignment.is_on_trial && tracker_weigh_pair(service->tracker);
        if (is_whole && has_missed_its_requests(service))
            service->tracker->band->plans[PLAN_INTERRUPT].due_usec =
                tick->now_usec + seconds_to_usec(HOPELESS_REST_SECONDS);
        else if (is_whole)
            g_ptr_array_add(subjects, service);
        service->assignment.is_on_trial = false;
    }
    double joint = find_joint_gain(subjects);
    POINTERS_FOREACH (const Service, service, subjects) {
        Tracker *tracker = service->tracker;
        Criteria criteria = list_criteria(service, service->assignment.plan);
        Evidence *evidence = &tracker->band->plans[criteria.plan];
        /* What the others win is no reason to delay a server. */
        bool is_joint = tracker->is_joint && !(criteria.serves && tracker->log_gain < joint);
        double gain = is_joint ? joint : tracker->log_gain;
        /* Copies of a service share their evidence, and their pairs at one time are not independent. */
        if (tracker->band->paired != judge->bands->clock)
            gain = evidence_add(evidence, tracker->arms, gain, &criteria, tracker->in_force == criteria.plan);
        Pair pair = {service, tracker->in_force == criteria.plan, criteria.is_open, tracker->log_gain,
                     .arms = {tracker->arms[SIDE_HELD], tracker->arms[SIDE_FREE]}};
        g_array_append_val(decision->pairs, pair);
        /* It was held while it settled, too. */
        decision->won_seconds += expm1(gain) * tracker->arms[SIDE_FREE].run * (1 + (double)SETTLE_USEC / WINDOW_USEC);
        tracker->band->paired = judge->bands->clock;
        judge->bands->changes++;
        note_result(tick, service, &criteria, is_joint);
        if (criteria.plan == PLAN_WIDTH && evidence_is_late(evidence, &criteria))
            evidence_widen(evidence);
        rest(tick, evidence, criteria);
        evidence->due_usec = tracker->draft.is_kept ? tick->now_usec : evidence->due_usec;
        tracker->control_usec = evidence_is_doubted(evidence, &criteria) ? 0 : tracker->control_usec;
    }
}

/* The plan that should have a pair by then; or PLAN_STOCK. */
static Plan find_due_plan(const Tick *tick, const Service *service, uint64_t control_usec)
{
    const Tracker *tracker = service->tracker;
    if (!service->proposal.is_judged)
        return PLAN_STOCK;
    /* Those that follow a doubt are paid for like any others. */
    if (tracker->in_force != PLAN_STOCK)
        return tracker->is_held && tracker->control_usec <= control_usec &&
                       (tracker->control_usec > 0 || tick->credit > RESERVE_FOR_NEW_PLANS)
                   ? tracker->in_force
                   : PLAN_STOCK;
    for (Plan plan = 0; tracker->band && tracker->first_pair_usec <= tick->now_usec && plan < PLAN_STOCK; plan++) {
        const Evidence *evidence = &tracker->band->plans[plan];
        double reserve = evidence_is_promising(evidence) ? RESERVE_FOR_NEW_PLANS : RESERVE_FOR_OLD_PLANS;
        if (service->proposal.plans[plan] && evidence->due_usec <= tick->now_usec && tick->credit > reserve)
            return plan;
    }
    return PLAN_STOCK;
}

/* Where services are judged by their sum, they toss one coin, and a kept plan never shares a pair with a new one. */
static void enrol(Judge *judge, const Tick *tick, const Pool *pool, bool has_control)
{
    bool is_joint = pool->want > CROWDED_SHARE * pool->capacity;
    bool is_held_first = g_rand_boolean(judge->coin);
    uint64_t soon_usec = tick->now_usec + has_control * seconds_to_usec(CONTROL_GAP_SECONDS / 2);
    POINTERS_FOREACH (Service, service, pool->services) {
        Plan plan = find_due_plan(tick, service, soon_usec);
        if (plan == PLAN_STOCK || (is_joint && has_control != (plan == service->tracker->in_force)))
            continue;
        is_held_first = is_joint ? is_held_first : g_rand_boolean(judge->coin);
        service->assignment.plan = plan;
        service->assignment.widenings = service->tracker->band ? service->tracker->band->plans[plan].widenings : 0;
        service->assignment.is_on_trial = true;
        service->assignment.is_paused = !is_held_first;
        tracker_begin_pair(service->tracker, is_joint, !is_held_first);
        const Group *group = group_at(service->groups, 0);
        judge->period_usec = MAX(judge->period_usec, group->quota > 0 ? group->members->sample->quota.period_usec : 0);
        judge->step_began_usec = tick->now_usec;
    }
}

static bool is_in_place(const Service *service)
{
    for (guint i = 0; service->assignment.is_on_trial && i < service->groups->len; i++) {
        if (group_at(service->groups, i)->reason == REASON_RATE_LIMITED)
            return false;
        GROUP_FOREACH (member, group_at(service->groups, i))
            if (member->sample->deferred || (member->sample->narrowed && service->assignment.is_paused))
                return false;
    }
    return true;
}

/* Under a quota, work comes in a burst each period, so only whole periods can be compared. */
static uint64_t find_step_end_usec(const Judge *judge)
{
    uint64_t least_usec = judge->is_settling ? SETTLE_USEC : WINDOW_USEC;
    return judge->step_began_usec + (least_usec + judge->period_usec - 1) / judge->period_usec * judge->period_usec;
}

void judge_assign(Judge *judge, const Tick *tick, const GPtrArray *pools, const GPtrArray *services, Decision *decision)
{
    judge->coin = judge->coin ?: g_rand_new_with_seed(tick->snapshot->seed);
    judge->bands->clock++;
    bool ends_step = judge->step_began_usec > 0 && tick->now_usec >= find_step_end_usec(judge);
    bool are_in_place = true;
    POINTERS_FOREACH (Service, service, services) {
        if (!service->tracker) {
            service->tracker = g_memdup2(&(Tracker){.in_force = PLAN_STOCK}, sizeof(Tracker));
            if (service->proposal.presumed != PLAN_STOCK)
                plan_control(judge, tick, service);
        }
        if (!service->assignment.is_on_trial || !judge->is_settling)
            tracker_measure(service, tick, judge->bands, ends_step);
        Band *band = service->tracker->band;
        if (band)
            visit_band(judge, tick, service);
        /* A peak that trips the guard says nothing of the load before it. */
        if (band && service->assignment.plan == PLAN_WIDTH && service->tracker->is_held &&
            group_at(service->groups, 0)->reason == REASON_STRANDED && !tracker_is_above_band(service->tracker))
            evidence_widen(&band->plans[PLAN_WIDTH]);
        bool is_late = judge->is_settling && !is_in_place(service);
        service->tracker->is_spoilt |= is_late && judge->settling_steps >= MAX_SETTLING_STEPS;
        are_in_place &= !is_late || service->tracker->is_spoilt;
    }
    if (ends_step) {
        judge->step_began_usec = tick->now_usec;
        judge->settling_steps += judge->is_settling;
        judge->window += !judge->is_settling;
        judge->is_settling = !judge->is_settling || !are_in_place;
    }
    for (guint i = 0; judge->window == SIDE_COUNT && i < pools->len; i++)
        end_pair(judge, tick, pools->pdata[i], decision);
    if (judge->window == SIDE_COUNT || judge->step_began_usec == 0)
        *judge = (Judge){judge->bands, judge->coin, .is_settling = true, .period_usec = 1};
    bool has_control = false;
    POINTERS_FOREACH (Service, service, services) {
        Tracker *tracker = service->tracker;
        if (service->assignment.is_on_trial) {
            service->assignment.is_paused = tracker->is_free_first != judge->window;
            continue;
        }
        service->assignment = weigh(service);
        tracker->in_force = service->assignment.plan;
        has_control |= tracker->in_force != PLAN_STOCK && find_due_plan(tick, service, tick->now_usec) != PLAN_STOCK;
    }
    bool may_begin = judge->step_began_usec == 0 && tick->move_budget > 0;
    for (guint i = 0; may_begin && i < pools->len; i++)
        enrol(judge, tick, pools->pdata[i], has_control);
}

void judge_confirm(Judge *judge, const Tick *tick, const GPtrArray *services, Decision *decision)
{
    bool goes_on = false;
    POINTERS_FOREACH (Service, service, services) {
        Tracker *tracker = service->tracker;
        Assignment *assignment = &service->assignment;
        bool has_home = service_has_home(service);
        if (assignment->is_on_trial && !has_home && is_in_place(service)) {
            assignment->is_on_trial = false;
            if (tracker->band)
                tracker->band->plans[assignment->plan].due_usec = tick->now_usec + HOMELESS_REST_USEC;
        }
        tracker_set_arm(tracker, tick, has_home && !assignment->is_paused);
        goes_on |= assignment->is_on_trial;
        bool is_held = has_home && tracker->in_force != PLAN_STOCK && !service->key.is_observed;
        ServiceState state = {service,           service->key.name, service->threads, service->migrations,
                              tracker->in_force, is_held,           &service->traffic};
        g_array_append_val(decision->services, state);
        decision->has_news |= tracker->strays > 0 && service->proposal.plans[PLAN_CPUS];
        /* A run of pairs has one result, and only one that is news counts as another trial. */
        const TrialResult *draft = &tracker->draft;
        if (draft->ended_usec > tracker->result.ended_usec &&
            (!assignment->is_on_trial || draft->is_kept || assignment->plan != draft->criteria.plan)) {
            bool was_presumed = draft->is_kept && draft->criteria.plan == service->proposal.presumed;
            if (!was_presumed &&
                (!judge_latest(service) || draft->finding != tracker->result.finding ||
                 draft->is_kept != tracker->result.is_kept || draft->criteria.plan != tracker->result.criteria.plan))
                g_array_append_vals(decision->results, draft, 1);
            tracker->result = *draft;
        }
    }
    judge->step_began_usec = goes_on ? judge->step_began_usec : 0;
    decision->trial_tick_usec = goes_on ? find_step_end_usec(judge) : 0;
}
