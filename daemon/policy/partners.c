/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Each thread remembers its strongest partners. Clusters grow from single threads in rounds: one joins the cluster at
 * the end of its strongest outward edge, if enough of its wake-ups go outward. So a dense group becomes whole, and two
 * groups that share only a logger stay apart, cut along their weakest edges. */
#include "daemon/policy/partners.h"

/* Clustering is the dearest step, and thousands of threads cannot be moved at once anyway, so they get it less often.
 */
#define CLUSTERING_USEC_PER_THREAD UINT64_C(40)
#define LEAST_CLUSTERING_GAP_USEC (40 * USEC_PER_MSEC)
#define LONGEST_CLUSTERING_GAP_USEC (500 * USEC_PER_MSEC)
#define WAKE_MEMORY_SECONDS 1.5
/* On a busy CPU one sample stands for hundreds of wake-ups, so fewer than this prove nothing. */
#define MIN_WAKE_SAMPLES 8
/* A cluster joins another if this share of its wake-ups goes outward. */
#define JOIN_SHARE 0.15F
/* What was together stays together on this many times less evidence, or a logger would follow whoever spoke last. */
#define LOYALTY 4
/* A CPU-bound thread whose partners run for less than this part of its own time does not wait for them. */
#define HELPERS_SHARE 0.1
/* A cluster that had less than this part of its size at the last clustering is still being found. */
#define GROWN_SHARE 0.75

/* Between two threads, or the clusters that they are in, by index in the snapshot. */
typedef struct {
    guint from;
    guint to;
    float wakes;
    bool together; /* they were in one cluster before */
} Edge;

typedef struct {
    guint parent;
    pid_t old_group;
    bool talks; /* of the thread at this index */
    float total;
    float outward;
    const Edge *strongest;
    float strength;
    guint size;
} Cluster;

void partners_init(Partners *partners)
{
    *partners = (Partners){array_new(Edge)};
}

void partners_clear(Partners *partners)
{
    g_array_unref(partners->edges);
}

ThreadState *partners_leader(ThreadState *thread)
{
    return thread->talk.leader && thread->talk.leader->record.id.tid == thread->talk.leader_tid ? thread->talk.leader
                                                                                                : thread;
}

bool partners_are_unknown(const Tick *tick, ThreadState *thread)
{
    if (thread->talk.cluster_size > 1)
        return partners_leader(thread)->talk.cluster_grows;
    if (thread->cpu_bound)
        return tick->snapshot->traced && !thread_has_shown_itself(thread);
    return thread->talk.cluster_size == 0 || tick->now_usec < thread->talk.undecided_usec + STEADY_USEC;
}

static bool is_present(const Partner *partner)
{
    return partner->thread && partner->thread->record.id.tid == partner->tid;
}

/* A newcomer takes the weakest place, so a frequent partner soon gets in and a chance one soon goes. */
static void note_partner(ThreadState *thread, ThreadState *other, float wakes)
{
    thread->talk.samples++;
    Partner *weakest = &thread->talk.strongest[0];
    for (Partner *partner = thread->talk.strongest; partner < thread->talk.strongest + MAX_PARTNERS; partner++) {
        if (partner->tid == other->record.id.tid) {
            *partner = (Partner){other, partner->tid, partner->wakes + wakes};
            return;
        }
        if (partner->wakes < weakest->wakes)
            weakest = partner;
    }
    *weakest = (Partner){other, other->record.id.tid, wakes};
}

static void note_wakes(const Tick *tick, const ThreadTable *table)
{
    ARRAY_FOREACH (Wake, wake, tick->snapshot->wakes) {
        ThreadState *waker = thread_table_find(table, wake->waker);
        ThreadState *wakee = thread_table_find(table, wake->wakee);
        if (waker && wakee && waker != wakee) {
            waker->talk.woke += wake->count;
            note_partner(waker, wakee, (float)wake->count);
            note_partner(wakee, waker, (float)wake->count);
        }
    }
    ARRAY_FOREACH (RequestSample, request, tick->snapshot->requests) {
        ThreadState *replier = thread_table_find(table, request->tid);
        if (replier)
            replier->talk.has_answered = true;
    }
}

/* Fades the thread's partners, and lists them as edges if it talks enough. Returns whether it does. */
static bool list_edges(ThreadState *thread, float keep, uint64_t now_usec, GArray *edges)
{
    Edge found[MAX_PARTNERS];
    guint count = 0;
    float total = 0;
    float partners_run = 0;
    for (Partner *partner = thread->talk.strongest; partner < thread->talk.strongest + MAX_PARTNERS; partner++) {
        if (partner->wakes > 0 && is_present(partner) && partner->thread->talk.label == 0) {
            found[count++] = (Edge){thread->index, partner->thread->index, partner->wakes};
            total += partner->wakes;
            partners_run += average_value(&partner->thread->run);
            partner->wakes *= keep;
        } else {
            *partner = (Partner){0};
        }
    }
    /* A thread cannot talk while it waits for a CPU, so less is asked of one that waits much. */
    double discount = MAX(1 - average_value(&thread->wait), LIGHT_WANT);
    double enough = (double)thread->profile->min_wakeups * WAKE_MEMORY_SECONDS * discount;
    double evidence = MIN(total / enough, thread->talk.samples / (MIN_WAKE_SAMPLES * discount));
    if (thread->talk.cluster_size == 0 || (total >= enough && evidence < 1))
        thread->talk.undecided_usec = now_usec;
    thread->talk.samples *= keep;
    bool is_front = thread->talk.client_wakes > MAX(total, 1) / (thread->talk.front ? LOYALTY : 1);
    thread->talk.front =
        is_front ? ~((gint64)g_str_hash(thread->sample->program) << 31 ^ thread->sample->cgroup_hash) : 0;
    thread->talk.client_wakes *= keep;
    bool had_company = thread->talk.leader_tid != 0;
    bool has_only_helpers = thread->cpu_bound && partners_run < HELPERS_SHARE * average_value(&thread->run);
    if (thread->talk.label != 0 || has_only_helpers || evidence < (had_company ? 1.0 / LOYALTY : 1))
        return false;
    g_array_append_vals(edges, found, count);
    return true;
}

/* Both ends must talk enough. Else one stray wake-up, being all that a silent thread has, would tie it to a group. */
static void weigh_edges(Cluster *clusters, GArray *edges)
{
    guint kept = 0;
    ARRAY_FOREACH (Edge, edge, edges) {
        if (!clusters[edge->to].talks)
            continue;
        clusters[edge->from].total += edge->wakes;
        clusters[edge->to].total += edge->wakes;
        edge->together = clusters[edge->from].old_group == clusters[edge->to].old_group;
        g_array_index(edges, Edge, kept++) = *edge;
    }
    g_array_set_size(edges, kept);
}

static guint find_root(Cluster *clusters, guint index)
{
    while (clusters[index].parent != index)
        index = clusters[index].parent = clusters[clusters[index].parent].parent;
    return index;
}

static void unite(Cluster *clusters, guint left, guint right)
{
    left = find_root(clusters, left);
    right = find_root(clusters, right);
    if (left == right)
        return;
    clusters[right].parent = left;
    clusters[left].total += clusters[right].total;
}

static void note_outward(Cluster *cluster, const Edge *edge, float strength)
{
    cluster->outward += edge->wakes;
    if (!cluster->strongest || strength > cluster->strength) {
        cluster->strongest = edge;
        cluster->strength = strength;
    }
}

/* One round. It drops the edges and the roots that have become internal, so each round is cheaper than the last. */
static bool merge_clusters(Cluster *clusters, guint *roots, guint *root_count, GArray *edges)
{
    guint kept = 0;
    ARRAY_FOREACH (Edge, edge, edges) {
        guint from = clusters[edge->from].parent;
        guint to = clusters[edge->to].parent;
        if (from == to)
            continue;
        Edge *outward = &g_array_index(edges, Edge, kept++);
        *outward = (Edge){from, to, edge->wakes, edge->together};
        float strength = outward->wakes * (outward->together ? LOYALTY : 1);
        note_outward(&clusters[from], outward, strength);
        note_outward(&clusters[to], outward, strength);
    }
    /* All are judged before any is united, as uniting changes the totals. */
    for (guint i = 0; i < *root_count; i++) {
        Cluster *cluster = &clusters[roots[i]];
        const Edge *edge = cluster->strongest;
        if (edge && cluster->outward < cluster->total * (edge->together ? JOIN_SHARE / LOYALTY : JOIN_SHARE))
            cluster->strongest = NULL;
        cluster->outward = 0;
    }
    for (guint i = 0; i < *root_count; i++) {
        const Edge *edge = g_steal_pointer(&clusters[roots[i]].strongest);
        if (edge)
            unite(clusters, edge->to, edge->from);
    }
    guint left = 0;
    for (guint i = 0; i < *root_count; i++) {
        /* The edges end at these, so the next round finds their roots in one step. */
        clusters[roots[i]].parent = find_root(clusters, roots[i]);
        if (clusters[roots[i]].parent == roots[i])
            roots[left++] = roots[i];
    }
    bool merged = left < *root_count;
    *root_count = left;
    g_array_set_size(edges, kept);
    return merged;
}

/* Threads that share a quota stall together. A virtual machine's CPUs share its memory, and mostly talk unseen. */
static gint64 find_label(const ThreadState *thread)
{
    const ThreadSample *sample = thread->sample;
    if (thread->quota > 0)
        return INT64_C(1) << 32 | sample->quota.id;
    if (thread->profile->group_by == GROUP_BY_CGROUP)
        return INT64_C(2) << 32 | sample->cgroup_hash;
    return thread->profile->group_by == GROUP_BY_PROCESS || (sample->traits & TRAIT_VCPU) ? sample->pid : 0;
}

static void unite_by_label(const GPtrArray *threads, Cluster *clusters)
{
    g_autoptr(GHashTable) firsts = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (guint i = 0; i < threads->len; i++) {
        ThreadState *thread = threads->pdata[i];
        gint64 *label = thread->talk.label ? &thread->talk.label : &thread->talk.front;
        if (*label == 0)
            continue;
        const ThreadState *first = g_hash_table_lookup(firsts, label);
        if (first)
            unite(clusters, first->index, i);
        else
            g_hash_table_insert(firsts, label, thread);
    }
}

/* The leader is the member with the lowest tid. A thread that is alone has none. */
static void appoint_leaders(ThreadState **threads, guint count, Cluster *clusters)
{
    g_autofree ThreadState **leaders = g_new0(ThreadState *, count);
    for (guint i = 0; i < count; i++) {
        guint root = find_root(clusters, i);
        clusters[root].size++;
        if (root == i)
            continue;
        const ThreadState *leader = leaders[root] ?: threads[root];
        leaders[root] = threads[i]->record.id.tid < leader->record.id.tid ? threads[i] : threads[leader->index];
    }
    for (guint i = 0; i < count; i++) {
        guint root = find_root(clusters, i);
        threads[i]->talk.cluster_grows = GROWN_SHARE * clusters[root].size > threads[i]->talk.cluster_size;
        threads[i]->talk.cluster_size = clusters[root].size;
        threads[i]->talk.leader = leaders[root];
        threads[i]->talk.leader_tid = threads[i]->talk.leader ? threads[i]->talk.leader->record.id.tid : 0;
    }
}

static void find_clusters(Partners *partners, const Tick *tick, const GPtrArray *threads)
{
    guint count = threads->len;
    uint64_t elapsed_usec = partners->clustered_usec ? tick->now_usec - partners->clustered_usec : 0;
    float keep = average_keep(usec_to_seconds(elapsed_usec), WAKE_MEMORY_SECONDS);
    partners->clustered_usec = tick->now_usec;
    g_autofree Cluster *clusters = g_new(Cluster, count);
    g_autofree guint *roots = g_new(guint, count);
    guint root_count = 0;
    GArray *edges = g_array_set_size(partners->edges, 0);
    for (guint i = 0; i < count; i++) {
        ThreadState *thread = threads->pdata[i];
        clusters[i] = (Cluster){.parent = i, .old_group = thread->talk.leader_tid ?: thread->record.id.tid};
        clusters[i].talks = list_edges(thread, keep, tick->now_usec, edges);
        if (clusters[i].talks)
            roots[root_count++] = i;
    }
    weigh_edges(clusters, edges);
    while (merge_clusters(clusters, roots, &root_count, edges))
        continue;
    unite_by_label(threads, clusters);
    appoint_leaders((ThreadState **)threads->pdata, count, clusters);
}

void partners_update(Partners *partners, const Tick *tick, const ThreadTable *table, const GPtrArray *threads)
{
    /* When a leader exits, its followers must not be taken for lone threads, even for a tick. */
    bool leaderless = false;
    bool relabelled = false;
    POINTERS_FOREACH (ThreadState, thread, threads) {
        leaderless |= thread->talk.leader && partners_leader(thread) != thread->talk.leader;
        gint64 label = find_label(thread);
        relabelled |= thread->talk.cluster_size > 0 && thread->talk.label != label;
        thread->talk.label = label;
        thread->talk.cluster_want = 0;
        thread->talk.woke = 0;
        thread->talk.client_wakes += thread->talk.has_answered ? (float)thread->sample->outside_wakes : 0;
    }
    note_wakes(tick, table);
    /* What was not looked at does not fade. */
    bool is_unsampled = tick->snapshot->wakes_unsampled;
    partners->clustered_usec += is_unsampled ? tick->snapshot->span_usec : 0;
    uint64_t period_usec =
        CLAMP(threads->len * CLUSTERING_USEC_PER_THREAD, LEAST_CLUSTERING_GAP_USEC, LONGEST_CLUSTERING_GAP_USEC);
    bool is_due = !is_unsampled && tick->now_usec >= partners->clustered_usec + period_usec;
    if (threads->len > 0 && (leaderless || relabelled || is_due))
        find_clusters(partners, tick, threads);
    POINTERS_FOREACH (ThreadState, thread, threads)
        partners_leader(thread)->talk.cluster_want += thread->want;
}
