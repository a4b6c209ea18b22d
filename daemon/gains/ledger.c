/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/gains/ledger.h"

#include <math.h>

#include "base/cleanup.h"

/* Fewer have no median, and no 99th percentile. */
#define MEDIAN_SAMPLES 5
#define P99_SAMPLES 100
/* An account that has been used within this time keeps its place. */
#define IDLE_SECONDS 3600
/* Hundreds of services without an account would otherwise each look for a place in every tick. */
#define SEARCH_GAP_SECONDS 10

/* A service's time on one plan. A control pair stands for the time since the one before it: the time after it depends
 * on what it showed. Only the last one stands for the rest too. */
typedef struct {
    char *name;
    uint64_t tick;
    Plan plan;
    bool is_held;
    bool has_sample;
    GainSample sample; /* of the latest pair, not booked yet */
    double sample_migrations;
    double seconds, migrations;     /* while held, since that pair */
    Histogram unpaired[SIDE_COUNT]; /* until they are enough for a 99th percentile */
} Spell;

static void spell_free(gpointer spell)
{
    g_free(((Spell *)spell)->name);
    g_free(spell);
}

static void account_free(gpointer pointer)
{
    Account *account = pointer;
    g_free(account->name);
    g_array_unref(account->periods);
    g_free(account);
}

Ledger *ledger_new(void)
{
    Ledger *ledger = g_new(Ledger, 1);
    *ledger = (Ledger){g_ptr_array_new_with_free_func(account_free), array_new(Period),
                       g_hash_table_new_full(NULL, NULL, NULL, spell_free)};
    return ledger;
}

void ledger_free(Ledger *ledger)
{
    g_ptr_array_unref(ledger->accounts);
    g_array_unref(ledger->own_periods);
    g_hash_table_unref(ledger->spells);
    g_free(ledger);
}

static Account *look_up(const Ledger *ledger, const char *name)
{
    POINTERS_FOREACH (Account, account, ledger->accounts)
        if (g_str_equal(account->name, name))
            return account;
    return NULL;
}

static Account *add_account(Ledger *ledger, const char *name)
{
    Account *account = g_new(Account, 1);
    *account = (Account){g_strdup(name), array_new(Period)};
    g_ptr_array_add(ledger->accounts, account);
    return account;
}

/* The one that was held least, if that has been idle for long; or NULL. */
static Account *find_dispensable(Ledger *ledger, const Account *others, double now)
{
    if (fabs(now - ledger->searched) < SEARCH_GAP_SECONDS)
        return NULL;
    ledger->searched = now;
    Account *least = NULL;
    Period least_sum = {.held_seconds = INFINITY};
    POINTERS_FOREACH (Account, account, ledger->accounts) {
        Period sum = periods_sum(account->periods, now - GAINS_KEEP_SECONDS, INFINITY);
        if (account != others && sum.held_seconds < least_sum.held_seconds) {
            least = account;
            least_sum = sum;
        }
    }
    return now > least_sum.ended + IDLE_SECONDS ? least : NULL;
}

Account *ledger_find_account(Ledger *ledger, const char *name, double now)
{
    Account *account = look_up(ledger, name);
    if (account)
        return account;
    Account *others = look_up(ledger, OTHER_SERVICES);
    if (ledger->accounts->len - (others != NULL) < MAX_ACCOUNTS || g_str_equal(name, OTHER_SERVICES))
        return add_account(ledger, name);
    others = others ?: add_account(ledger, OTHER_SERVICES);
    Account *least = find_dispensable(ledger, others, now);
    if (!least)
        return others;
    periods_take_over(others->periods, least->periods, now);
    g_ptr_array_remove(ledger->accounts, least);
    return add_account(ledger, name);
}

static Account *open_account(Ledger *ledger, const Spell *spell, double now)
{
    ledger->changes++;
    return ledger_find_account(ledger, spell->name, now);
}

/* The held arm's migrations are all that it had, so they include those of plbd's own moves and free windows. */
static GainSample finish_sample(const Spell *spell, bool is_last)
{
    GainSample sample = spell->sample;
    sample.seconds += is_last * spell->seconds;
    sample.held[GAIN_MIGRATIONS] = (spell->sample_migrations + is_last * spell->migrations) / sample.seconds;
    return sample;
}

static void book_sample(Ledger *ledger, Spell *spell, bool is_last, double now)
{
    GainSample sample = finish_sample(spell, is_last);
    if (spell->has_sample && sample.seconds > 0) {
        Account *account = open_account(ledger, spell, now);
        period_add_sample(periods_open(account->periods, now), &sample);
        account->totals.cpu_seconds += sample.seconds * sample.held[GAIN_CPU];
        account->totals.stock_cpu_seconds += sample.seconds * sample.free[GAIN_CPU];
    }
    spell->has_sample = false;
}

static void end_spell(Ledger *ledger, Spell *spell, double now)
{
    book_sample(ledger, spell, true, now);
    *spell = (Spell){spell->name, spell->tick, PLAN_STOCK};
}

static bool has_own_times(const Window *window)
{
    return !window->is_neighbour && requests_are_timed(&window->requests);
}

static GainSample take_sample(Spell *spell, const Pair *pair)
{
    const Window *held = &pair->arms[SIDE_HELD];
    const Window *free = &pair->arms[SIDE_FREE];
    double run = held->run / held->seconds;
    double saving = pair->log_gain + log_ratio(free->run / free->seconds, run);
    GainSample sample = {
        spell->seconds,
        {exp(pair->log_gain), run, NAN, NAN, NAN},
        {1, run * CLAMP(exp(saving), 1.0 / MAX_RATIO, MAX_RATIO), NAN, NAN, free->migrations / free->seconds},
    };
    if (!has_own_times(held) || !has_own_times(free))
        return sample;
    if (MIN(held->requests.times.samples, free->requests.times.samples) >= MEDIAN_SAMPLES) {
        sample.held[GAIN_P50] = histogram_quantile(&held->requests.times, 0.5);
        sample.free[GAIN_P50] = histogram_quantile(&free->requests.times, 0.5);
    }
    for (Side side = 0; pair->is_control && side < SIDE_COUNT; side++)
        histogram_merge(&spell->unpaired[side], 1, &pair->arms[side].requests.times);
    if (MIN(spell->unpaired[SIDE_HELD].samples, spell->unpaired[SIDE_FREE].samples) >= P99_SAMPLES) {
        sample.held[GAIN_P99] = histogram_quantile(&spell->unpaired[SIDE_HELD], 0.99);
        sample.free[GAIN_P99] = histogram_quantile(&spell->unpaired[SIDE_FREE], 0.99);
        spell->unpaired[SIDE_HELD] = spell->unpaired[SIDE_FREE] = (Histogram){0};
    }
    return sample;
}

static void count_window(ArmTotals *totals, const Window *window, double progress)
{
    totals->seconds += window->seconds;
    totals->progress += progress * window->seconds;
    totals->cpu_seconds += window->run;
    totals->migrations += window->migrations;
    if (!has_own_times(window))
        return;
    const Histogram *times = &window->requests.times;
    double requests = histogram_total(times);
    totals->requests += requests;
    totals->request_seconds += histogram_sum(times);
    for (int i = 0; i < TIME_BOUNDS; i++)
        totals->within[i] += requests * MAX(1 - histogram_share_above(times, ldexp(LEAST_BOUND_SECONDS, i)), 0);
}

static void add_pair(Ledger *ledger, Spell *spell, const Pair *pair, double now)
{
    book_sample(ledger, spell, false, now);
    spell->sample = take_sample(spell, pair);
    spell->sample_migrations = spell->migrations;
    spell->has_sample = true;
    spell->seconds = spell->migrations = 0;
    Account *account = open_account(ledger, spell, now);
    const Window *held = &pair->arms[SIDE_HELD];
    if (pair->is_control) {
        /* Signals have different units, so progress is counted in seconds of the two arms' mean. */
        double gain = exp(pair->log_gain);
        count_window(&account->totals.arms[SIDE_HELD], held, 2 * gain / (1 + gain));
        count_window(&account->totals.arms[SIDE_FREE], &pair->arms[SIDE_FREE], 2 / (1 + gain));
        return;
    }
    /* With open traffic, a window that has fewer requests has only been sent fewer. */
    TrialSums trial = {held->seconds, held->seconds * (pair->is_open ? 1 : exp(pair->log_gain)), held->run,
                       held->seconds * spell->sample.free[GAIN_CPU]};
    trial_sums_add(&periods_open(account->periods, now)->trials, &trial);
    trial_sums_add(&account->totals.trials, &trial);
}

static Spell *find_spell(Ledger *ledger, const ServiceState *service, double now)
{
    Spell *spell = g_hash_table_lookup(ledger->spells, service->id);
    if (spell && g_str_equal(spell->name, service->name))
        return spell;
    /* A new service can have the id of one that has just gone. */
    if (spell)
        end_spell(ledger, spell, now);
    spell = g_new(Spell, 1);
    *spell = (Spell){g_strdup(service->name), .plan = PLAN_STOCK};
    g_hash_table_insert(ledger->spells, (gpointer)service->id, spell);
    return spell;
}

static void drop_unseen(Ledger *ledger, double now)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, ledger->spells);
    for (Spell *spell; g_hash_table_iter_next(&iterator, NULL, (gpointer *)&spell);) {
        if (spell->tick == ledger->tick)
            continue;
        end_spell(ledger, spell, now);
        g_hash_table_iter_remove(&iterator);
    }
}

void ledger_add(Ledger *ledger, const Decision *decision, double seconds, double now)
{
    ledger->tick++;
    ARRAY_FOREACH (ServiceState, service, decision->services) {
        Spell *spell = find_spell(ledger, service, now);
        spell->tick = ledger->tick;
        if (!spell->is_held)
            continue;
        Account *account = open_account(ledger, spell, now);
        periods_open(account->periods, now)->held_seconds += seconds;
        account->totals.held_seconds += seconds;
        spell->seconds += seconds;
        spell->migrations += (double)service->migrations;
    }
    ARRAY_FOREACH (Pair, pair, decision->pairs)
        add_pair(ledger, g_hash_table_lookup(ledger->spells, pair->id), pair, now);
    ARRAY_FOREACH (ServiceState, service, decision->services) {
        Spell *spell = g_hash_table_lookup(ledger->spells, service->id);
        if (spell->plan != PLAN_STOCK && spell->plan != service->plan)
            end_spell(ledger, spell, now);
        /* Only the pair that has just proved a plan may stand for its time. */
        spell->has_sample &= service->plan != PLAN_STOCK;
        spell->plan = service->plan;
        spell->is_held = service->is_held;
    }
    drop_unseen(ledger, now);
}

void ledger_add_own_cost(Ledger *ledger, double cpu_seconds, double now)
{
    periods_open(ledger->own_periods, now)->own_cpu_seconds += cpu_seconds - ledger->own_cpu_seconds;
    ledger->own_cpu_seconds = cpu_seconds;
}

void ledger_end_holds(Ledger *ledger, double now)
{
    ledger->tick++;
    drop_unseen(ledger, now);
}

Period ledger_sum(const Ledger *ledger, const Account *account, double from, double to, double now)
{
    Period sum = periods_sum(account->periods, from, to);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, ledger->spells);
    for (Spell *spell; now < to && g_hash_table_iter_next(&iterator, NULL, (gpointer *)&spell);) {
        if (!spell->has_sample || !spell->is_held || !g_str_equal(spell->name, account->name))
            continue;
        GainSample sample = finish_sample(spell, true);
        sample.seconds = MIN(sample.seconds, now - from);
        if (sample.seconds > 0)
            period_add_sample(&sum, &sample);
    }
    return sum;
}
