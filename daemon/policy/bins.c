/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The load on each core and domain, and what follows from it. Free threads are not in it: the kernel moves them to
 * wherever we leave room. */
#include "daemon/policy/state.h"

/* What a second thread adds to a core's work. It only has to rank an idle core above an idle sibling. */
#define SMT_YIELD 0.25

Load load_plus(Load load, Load other, double factor)
{
    return (Load){load.share + factor * other.share, load.want + factor * other.want, load.debt + factor * other.debt};
}

void bins_add(Unit *unit, const Home *home, double sign)
{
    for (guint i = 0; i < home->bins->len; i++) {
        Bin *bin = home->bins->pdata[i];
        double part = sign * bin->cpus / home->cpu_list->len;
        bin->load = load_plus(bin->load, unit->load, part);
        if (home->is_core)
            bin->domain->load = load_plus(bin->domain->load, unit->load, part);
        else
            bin->floating = load_plus(bin->floating, unit->load, part);
    }
}

static void add_foreign(Pool *pool)
{
    double located = 0;
    ARRAY_FOREACH (Bin, core, pool->cores)
        located += MAX(average_value(&core->foreign), 0);
    /* A thread's run time is booked to its last CPU, so one that moved looks foreign where it was. The pool's total
     * has no such error. */
    double scale = CLAMP(average_value(&pool->foreign) / MAX(located, 1e-3), 0, 1);
    ARRAY_FOREACH (Bin, core, pool->cores) {
        double taken = average_value(&core->stolen) + MAX(average_value(&core->foreign), 0) * scale;
        core->load = (Load){taken, taken, 0};
        core->domain->load = load_plus(core->domain->load, core->load, 1);
    }
}

/* The kernel puts a domain's floating load where there is room, and spreads the rest evenly. */
static void spread_floating(Pool *pool)
{
    ARRAY_FOREACH (Bin, core, pool->cores) {
        core->free_cpus = MAX(core->cpus - core->load.share, 0);
        core->domain->free_cpus += core->free_cpus;
    }
    ARRAY_FOREACH (Bin, core, pool->cores) {
        const Bin *domain = core->domain;
        if (domain->floating.share <= 0)
            continue;
        double fitting = MIN(domain->free_cpus / domain->floating.share, 1);
        double part = fitting * core->free_cpus / MAX(domain->free_cpus, 1e-6) + (1 - fitting) / domain->cores;
        core->load = load_plus(core->load, domain->floating, part);
    }
}

static void empty(GArray *bins)
{
    ARRAY_FOREACH (Bin, bin, bins) {
        bin->load = bin->floating = (Load){0};
        bin->free_cpus = bin->votes = 0;
        bin->units = NULL;
        bin->touched = false;
    }
}

static void enter(Unit *unit, Bin *bin)
{
    unit->next_in_bin = bin->units;
    bin->units = unit;
}

void bins_fill(Pool *pool)
{
    empty(pool->cores);
    empty(pool->domains);
    add_foreign(pool);
    ARRAY_FOREACH (Unit, unit, pool->units) {
        if (!unit->home)
            continue;
        bins_add(unit, unit->home, 1);
        if (unit->home->bins->len == 1)
            enter(unit, home_bin(unit->home));
    }
    spread_floating(pool);
}

void bins_move(Policy *policy, Unit *unit, Bin *to, Reason reason)
{
    Unit **link = &home_bin(unit->home)->units;
    while (*link != unit)
        link = &(*link)->next_in_bin;
    *link = unit->next_in_bin;
    enter(unit, to);
    bins_add(unit, unit->home, -1);
    bins_add(unit, to->home, 1);
    unit_hold(policy, unit, to->home, reason);
}

double bin_throughput(const Bin *bin, Load load)
{
    double on_cores = MIN(load.want, bin->cores);
    double on_siblings = MIN(load.want, bin->cpus) - on_cores;
    return bin->place.speed * (on_cores + SMT_YIELD * on_siblings);
}

double home_throughput(const Home *home, double want)
{
    double work = 0;
    for (int siblings = 0; siblings <= 1; siblings++) {
        for (guint i = 0; i < home->bins->len; i++) {
            const Bin *bin = home->bins->pdata[i];
            double room = siblings ? bin->cpus - MAX(bin->load.want, bin->cores) : bin->cores - bin->load.want;
            double taken = CLAMP(room, 0, want);
            work += taken * bin->place.speed * (siblings ? SMT_YIELD : 1);
            want -= taken;
        }
    }
    return work;
}

double bin_shortfall(const Bin *bin, Load load)
{
    return load.share > 1e-6 ? 1 - MIN(load.want, bin->cpus) / load.share : 0;
}

int bin_distance(const Policy *policy, const Bin *from, const Bin *to)
{
    if (from->place.node != to->place.node && !policy->settings->cross_numa)
        return -1;
    return (from->place.domain != to->place.domain) + (from->place.llc != to->place.llc) +
           (from->place.package != to->place.package) + 2 * (from->place.node != to->place.node);
}
