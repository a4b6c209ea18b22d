/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/timeline.h"

#include <string.h>

#include "base/clock.h"

/* Of the busiest thread's run time, and of the timeline's length. The shells around a command are far below both. */
#define LEAST_RUN_PART 0.02
#define LEAST_BUSY_PART 0.005

Timeline *timeline_new(void)
{
    Timeline *timeline = g_new(Timeline, 1);
    *timeline = (Timeline){.before = array_new(ThreadSighting),
                           .after = array_new(ThreadSighting),
                           .moves = array_new(ThreadMove),
                           .leases = array_new(LeaseSpan)};
    return timeline;
}

void timeline_free(Timeline *timeline)
{
    g_array_unref(timeline->before);
    g_array_unref(timeline->after);
    g_array_unref(timeline->moves);
    g_array_unref(timeline->leases);
    g_free(timeline);
}

void timeline_add_leases(Timeline *timeline, const json_object *actions)
{
    uint64_t boot_usec = clock_read_usec(CLOCK_REALTIME) - clock_now_usec();
    g_autoptr(GHashTable) open_spans = g_hash_table_new(NULL, NULL); /* tid -> 1 + its index */
    JSON_FOREACH (action, actions) {
        if (json_get_bool(action, "observed"))
            continue;
        pid_t tid = (pid_t)json_get_int(action, "tid");
        uint64_t usec = advance(boot_usec, (uint64_t)json_get_int(action, "time_usec"));
        usec = CLAMP(usec, timeline->began_usec, timeline->ended_usec);
        guint number = GPOINTER_TO_UINT(g_hash_table_lookup(open_spans, GINT_TO_POINTER(tid)));
        if (number == 0) {
            /* The daemon may have forgotten the hold. */
            bool begins = g_str_equal(json_get_text(action, "action"), "hold");
            LeaseSpan span = {tid, begins ? usec : timeline->began_usec, timeline->ended_usec};
            number = g_array_append_val(timeline->leases, span)->len;
            g_hash_table_insert(open_spans, GINT_TO_POINTER(tid), GUINT_TO_POINTER(number));
        }
        if (!json_get(action, "home")) {
            g_array_index(timeline->leases, LeaseSpan, number - 1).until_usec = usec;
            g_hash_table_remove(open_spans, GINT_TO_POINTER(tid));
        }
    }
}

static gint compare_tids(gconstpointer left, gconstpointer right)
{
    return ((const Lane *)left)->last.tid - ((const Lane *)right)->last.tid;
}

static bool is_our_own(const Timeline *timeline, const ThreadSighting *thread)
{
    return thread->tid == timeline->perf || g_str_equal(thread->name, "plbd") || g_str_equal(thread->name, "plbctl");
}

/* In the order of their tids. A thread that is exiting as the timeline ends is sighted twice. */
static GArray *list_lanes(const Timeline *timeline)
{
    g_autoptr(GHashTable) earlier = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL);
    ARRAY_FOREACH (ThreadSighting, sighting, timeline->before)
        g_hash_table_insert(earlier, GINT_TO_POINTER(sighting->tid), sighting);
    double least_ns = LEAST_BUSY_PART * (double)((timeline->ended_usec - timeline->began_usec) * NSEC_PER_USEC);
    GArray *lanes = array_new(Lane);
    ARRAY_FOREACH (ThreadSighting, last, timeline->after) {
        const ThreadSighting *first = g_hash_table_lookup(earlier, GINT_TO_POINTER(last->tid));
        Lane lane = {*last, advance(first ? first->run_ns : 0, last->run_ns)};
        if (!is_our_own(timeline, last) && (double)lane.run_ns >= least_ns &&
            g_hash_table_add(listed, GINT_TO_POINTER(last->tid)))
            g_array_append_val(lanes, lane);
    }
    g_array_sort(lanes, compare_tids);
    return lanes;
}

static LanePair *find_unpaired(GArray *pairs, const Lane *on, bool by_name)
{
    ARRAY_FOREACH (LanePair, pair, pairs) {
        const ThreadSighting *off = &pair->lanes[0].last;
        if (pair->lanes[1].last.tid == 0 &&
            (by_name ? g_str_equal(off->name, on->last.name) : off->tid == on->last.tid))
            return pair;
    }
    return NULL;
}

static uint64_t pair_run_ns(const LanePair *pair)
{
    return MAX(pair->lanes[0].run_ns, pair->lanes[1].run_ns);
}

static gint compare_busiest_first(gconstpointer left, gconstpointer right)
{
    return (pair_run_ns(left) < pair_run_ns(right)) - (pair_run_ns(left) > pair_run_ns(right));
}

static gint compare_labels(gconstpointer left, gconstpointer right)
{
    return strverscmp(((const LanePair *)left)->label, ((const LanePair *)right)->label);
}

/* A pair of two threads has no one tid, and gets its number among those of its name. */
static void label_pairs(GArray *pairs)
{
    g_autoptr(GHashTable) counts = g_hash_table_new(g_str_hash, g_str_equal);
    ARRAY_FOREACH (LanePair, pair, pairs) {
        ThreadSighting *thread = &pair->lanes[pair->lanes[0].last.tid == 0].last;
        guint number = GPOINTER_TO_UINT(g_hash_table_lookup(counts, thread->name)) + 1;
        bool is_one = pair->lanes[0].last.tid == pair->lanes[1].last.tid;
        if (!is_one)
            g_hash_table_insert(counts, thread->name, GUINT_TO_POINTER(number));
        g_snprintf(pair->label, sizeof pair->label, is_one ? "%s %u" : "%s #%u", thread->name,
                   is_one ? (guint)thread->tid : number);
    }
}

GArray *timelines_pair_busiest(Timeline *const timelines[2], guint limit, guint *total)
{
    g_autoptr(GArray) off = list_lanes(timelines[0]);
    g_autoptr(GArray) on = list_lanes(timelines[1]);
    GArray *pairs = array_new(LanePair);
    ARRAY_FOREACH (Lane, lane, off)
        g_array_append_vals(pairs, &(LanePair){.lanes[0] = *lane}, 1);
    for (int by_name = 0; by_name <= 1; by_name++) {
        ARRAY_FOREACH (Lane, lane, on) {
            LanePair *pair = lane->last.tid ? find_unpaired(pairs, lane, by_name) : NULL;
            if (pair)
                pair->lanes[1] = *lane;
            else if (by_name && lane->last.tid)
                g_array_append_vals(pairs, &(LanePair){.lanes[1] = *lane}, 1);
            lane->last.tid = pair ? 0 : lane->last.tid;
        }
    }
    label_pairs(pairs);
    g_array_sort(pairs, compare_busiest_first);
    *total = 0;
    ARRAY_FOREACH (LanePair, pair, pairs)
        *total += (double)pair_run_ns(pair) > LEAST_RUN_PART * (double)pair_run_ns(&g_array_index(pairs, LanePair, 0));
    g_array_sort(g_array_set_size(pairs, MIN(*total, limit)), compare_labels);
    return pairs;
}

void timeline_sample(const Timeline *timeline, const Lane *lane, int *cpus, guint count)
{
    /* Backwards from where it was last seen, as each move says where it came from. */
    const ThreadSighting *last = &lane->last;
    int cpu = last->cpu;
    guint next = timeline->moves->len;
    for (guint step = count; step-- > 0;) {
        uint64_t usec = timeline->began_usec + (timeline->ended_usec - timeline->began_usec) * step / count;
        for (; next > 0 && g_array_index(timeline->moves, ThreadMove, next - 1).time_usec > usec; next--) {
            const ThreadMove *move = &g_array_index(timeline->moves, ThreadMove, next - 1);
            cpu = move->tid == last->tid && move->time_usec <= last->time_usec ? move->from_cpu : cpu;
        }
        cpus[step] = usec >= last->start_usec && usec <= last->time_usec ? cpu : -1;
    }
}
