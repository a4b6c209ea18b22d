/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Moves that get more work done: off a crowded, shared or slow core while a better one has room. */
#include "daemon/policy/state.h"

/* In cores. Less than this is within the noise of the measured loads. */
#define MIN_GAIN 0.12
#define DISTANCE_COST 0.005
#define MAX_MOVES_FROM_BIN 4

typedef struct {
    Unit *unit;
    Bin *to;
    double gain;
} Move;

static void consider(const Policy *policy, const Bin *from, Unit *unit, const GPtrArray *roomy, Move *best)
{
    double loss = bin_throughput(from, from->load) - bin_throughput(from, load_plus(from->load, unit->load, -1));
    for (guint i = 0; i < roomy->len; i++) {
        Bin *to = roomy->pdata[i];
        int distance = bin_distance(policy, from, to);
        if (to == from || distance < 0 || unit->load.share > to->cpus * 1.1)
            continue;
        double gain = bin_throughput(to, load_plus(to->load, unit->load, 1)) - bin_throughput(to, to->load) - loss -
                      DISTANCE_COST * distance;
        if (gain > best->gain)
            *best = (Move){unit, to, gain};
    }
}

static void spread_level(Policy *policy, GArray *bins)
{
    g_autoptr(GPtrArray) roomy = g_ptr_array_new();
    double fastest_free = 0;
    ARRAY_FOREACH (Bin, bin, bins) {
        if (bin->load.want < bin->cpus - MIN_GAIN)
            g_ptr_array_add(roomy, bin);
        if (bin->load.want < bin->cores - MIN_GAIN)
            fastest_free = MAX(fastest_free, bin->place.speed);
    }
    ARRAY_FOREACH (Bin, from, bins) {
        for (int moves = 0; moves < MAX_MOVES_FROM_BIN && roomy->len > 0; moves++) {
            if (from->load.want <= from->cores && from->place.speed >= fastest_free)
                break;
            Move best = {.gain = MIN_GAIN};
            for (Unit *unit = from->units; unit; unit = unit->next_in_bin)
                if (unit_may_move(policy, unit))
                    consider(policy, from, unit, roomy, &best);
            if (!best.unit)
                break;
            bins_move(policy, best.unit, best.to, REASON_SPREAD);
        }
    }
}

static bool has_stranded_thread(const Policy *policy, const Bin *bin)
{
    uint32_t queued = 0;
    ARRAY_FOREACH (int, cpu, bin->home->cpu_list)
        queued += snapshot_cpu(policy->snapshot, *cpu)->queue;
    return queued > (uint32_t)bin->cpus;
}

static uint64_t idle_for_usec(const Policy *policy, const Bin *bin)
{
    uint64_t longest_ns = 0;
    ARRAY_FOREACH (int, cpu, bin->home->cpu_list)
        longest_ns = MAX(longest_ns, snapshot_cpu(policy->snapshot, *cpu)->idle_for_ns);
    return longest_ns / NSEC_PER_USEC;
}

static Unit *find_runnable_loner(const Bin *bin, int *runnable)
{
    Unit *found = NULL;
    for (Unit *unit = bin->units; unit; unit = unit->next_in_bin) {
        if (unit->size > 1 || !unit->members->sample->runnable)
            continue;
        (*runnable)++;
        if (!unit->settled && (!found || unit->load.want > found->load.want))
            found = unit;
    }
    return found;
}

/* Measured loads take a while to show that a thread has stopped. A CPU that is idle now needs no such proof, and a
 * thread that waits beside it need not serve its minimum stay. */
static void rescue_level(Policy *policy, GArray *bins)
{
    g_autoptr(GPtrArray) idle = g_ptr_array_new();
    ARRAY_FOREACH (Bin, bin, bins)
        if (idle_for_usec(policy, bin) > 0)
            g_ptr_array_add(idle, bin);
    ARRAY_FOREACH (Bin, from, bins) {
        int runnable = 0;
        Unit *unit = idle->len > 0 && has_stranded_thread(policy, from) ? find_runnable_loner(from, &runnable) : NULL;
        if (!unit || runnable <= from->cpus || policy->move_budget <= 0)
            continue;
        Bin *nearest = NULL;
        for (guint i = 0; i < idle->len; i++) {
            Bin *to = idle->pdata[i];
            int distance = bin_distance(policy, from, to);
            if (to != from && distance >= 0 && idle_for_usec(policy, to) >= unit->profile->max_wait_usec &&
                (!nearest || distance < bin_distance(policy, from, nearest)))
                nearest = to;
        }
        if (nearest) {
            bins_move(policy, unit, nearest, REASON_SPREAD);
            g_ptr_array_remove(idle, nearest);
        }
    }
}

void spread_load(Policy *policy, Pool *pool)
{
    double budget = policy->move_budget;
    spread_level(policy, pool->domains);
    if (policy->move_budget < budget)
        bins_fill(pool);
    spread_level(policy, pool->cores);
    /* The CPUs that are idle now may be those that have just been given work. */
    if (policy->move_budget < budget)
        return;
    rescue_level(policy, pool->domains);
    if (policy->move_budget == budget)
        rescue_level(policy, pool->cores);
}
