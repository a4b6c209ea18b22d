/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/policy/overflow.h"

#include "daemon/policy/cost.h"

/* Only many light members come out even when they are divided blindly. */
static bool has_just_outgrown_home(const Pool *pool, const Group *group)
{
    return (group->reason == REASON_STRANDED || group->reason == REASON_TOO_BIG) && group->members->lease.home &&
           group->overflow_ends_usec == 0 && !group->observed && group->quota == 0 &&
           group->size * LIGHT_WANT >= pool->cpus->len;
}

static Group as_group(const ThreadState *member)
{
    return (Group){.load = {member->want, member->share, .threads = 1}};
}

static Home *find_domain(const Tick *tick, const Pool *pool, const ThreadState *member)
{
    const GPtrArray *domains = pool->homes.levels[HOME_DOMAIN];
    const Home *from = homes_around(&pool->homes, member->sample->cpu, HOME_DOMAIN);
    Home *best = NULL;
    for (guint i = 0; from && i < domains->len; i++) {
        Home *domain = home_at(domains, i);
        if (home_distance(from, domain, tick->settings->cross_numa) >= 0 &&
            (!best || domain->standing.load.share * best->size < best->standing.load.share * domain->size))
            best = domain;
    }
    return best;
}

static void place_members(Tick *tick, const Pool *pool, Group *group)
{
    GROUP_FOREACH (member, group) {
        const Group alone = as_group(member);
        if (!group_overflows(tick, group)) {
            member->own_home = NULL;
        } else if (!member->own_home) {
            member->own_home = find_domain(tick, pool, member);
            tick->move_budget--;
        }
        if (member->own_home)
            cost_enter(&alone, member->own_home);
    }
}

void overflow_place(Tick *tick, Pool *pool)
{
    for (guint i = 0; i < pool->groups->len; i++) {
        Group *group = group_at(pool->groups, i);
        if (!group->home && has_just_outgrown_home(pool, group))
            group->overflow_ends_usec = tick->now_usec + group->profile->lease_usec;
        if (group->overflow_ends_usec > 0)
            place_members(tick, pool, group);
        if (group->home)
            group->overflow_ends_usec = 0;
    }
}
