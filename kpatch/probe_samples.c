/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reading what the programs have gathered: the ring of events, and the mapped arrays. */
#include <bpf/bpf.h>
#include <string.h>

#include "base/clock.h"
#include "kpatch/balance_timing.h"
#include "kpatch/probe_state.h"

/* Free slots are handed to the kernel in batches, so that a sweep visits few more than are in use. */
#define SLOT_BATCH 256
#define DRAIN_BUDGET_USEC (20 * USEC_PER_MSEC)

G_STATIC_ASSERT(SLOT_BATCH % PROBE_BLOCK_SLOTS == 0);
G_STATIC_ASSERT(PROBE_NAME_SIZE == THREAD_NAME_SIZE);

static void add_slots(Probe *probe, __u32 count)
{
    __u32 first = probe->bpf->bss->slots_used;
    __u32 limit = probe->bpf->bss->slots_used = MIN(first + count, PROBE_MAX_THREADS);
    for (__u32 slot = limit; slot-- > first;)
        bpf_map_update_elem(bpf_map__fd(probe->bpf->maps.free_slots), NULL, &slot, BPF_ANY);
}

void probe_add_slots(Probe *probe)
{
    add_slots(probe, SLOT_BATCH);
}

static void take_track(Probe *probe, const struct probe_track *track)
{
    uint64_t time_usec = track->time_ns / NSEC_PER_USEC;
    ThreadMove move = {(pid_t)track->tid, time_usec, (int)track->from_cpu, (int)track->to_cpu};
    ThreadSighting last = {(pid_t)track->tid, time_usec, (int)track->from_cpu, track->start_ns / NSEC_PER_USEC,
                           track->run_ns};
    memcpy(last.name, track->name, sizeof last.name - 1);
    if (probe->moves && track->kind == PROBE_EVENT_MOVE)
        g_array_append_val(probe->moves, move);
    else if (probe->exits)
        g_array_append_val(probe->exits, last);
}

static void take_request(Probe *probe, const struct probe_request *request)
{
    RequestSample sample = {(pid_t)request->tid, request->usec, request->count, request->arrival_cpu,
                            request->is_timed};
    g_array_append_val(probe->requests, sample);
}

int probe_take_event(void *context, void *data, size_t size)
{
    Probe *probe = context;
    const SourceHooks *hooks = &probe->options.hooks;
    const struct probe_event *event = data;
    switch (event->kind) {
    case PROBE_EVENT_WAKE:
        g_array_append_vals(probe->wakes, &(Wake){(pid_t)event->from, (pid_t)event->to, event->count}, 1);
        return 0;
    case PROBE_EVENT_REQUEST:
        take_request(probe, data);
        return 0;
    case PROBE_EVENT_BIRTH:
    case PROBE_EVENT_HEIR:
        hooks->on_birth(
            &(Birth){(pid_t)event->to, (pid_t)event->from, (int)event->count, event->kind == PROBE_EVENT_HEIR},
            hooks->context);
        /* A held thread can make threads faster than we repair them, and only a tick can let it go. */
        return clock_now_usec() > probe->drain_deadline_usec ? -EAGAIN : 0;
    case PROBE_EVENT_RELEASE:
        hooks->on_release((pid_t)event->from, hooks->context);
        return 0;
    case PROBE_EVENT_DECISION:
        g_array_append_vals(probe->decisions, &((const struct probe_decision *)data)->decision, 1);
        return 0;
    case PROBE_EVENT_MOVE:
    case PROBE_EVENT_EXIT:
        take_track(probe, data);
        return 0;
    default:
        probe->news.alarm = true;
        probe->news.imminent |= event->kind == PROBE_EVENT_NEAR;
        return 0;
    }
}

News probe_drain(Probe *probe)
{
    uint32_t lost_births = probe->bpf->bss->lost_births;
    probe->drain_deadline_usec = clock_now_usec() + DRAIN_BUDGET_USEC;
    probe->news = (News){.births_lost = lost_births != probe->lost_births};
    probe->lost_births = lost_births;
    probe->news.backlog = ring_buffer__consume(probe->ring) < 0;
    probe->news.alarm |= probe->news.backlog;
    return probe->news;
}

void probe_track(Probe *probe, GArray *moves, GArray *exits)
{
    probe->bpf->bss->report_tracks = moves != NULL;
    probe_drain(probe);
    probe->moves = moves;
    probe->exits = exits;
}

static ThreadSample read_thread(const Probe *probe, const struct probe_thread *thread, uint64_t now_usec)
{
    const struct probe_counters *now = &thread->now;
    const struct probe_counters *before = &thread->before;
    ThreadSample sample = {
        .id = {(pid_t)thread->tid, thread->start_ns / NSEC_PER_USEC / USEC_PER_TICK},
        .pid = (pid_t)thread->pid,
        .cpu = (int)thread->cpu,
        .runnable = thread->runnable,
        .run_ns = advance(before->run_ns, now->run_ns),
        .wait_ns = advance(before->wait_ns, now->wait_ns),
        .switches = now->sleeps - before->sleeps + now->preemptions - before->preemptions,
        .preemptions = now->preemptions - before->preemptions,
        .messages = now->messages - before->messages,
        .bytes = advance(before->bytes, now->bytes),
        .outside_wakes = now->outside_wakes - before->outside_wakes,
        .user_ns = advance(before->user_ns, now->user_ns),
        .system_ns = advance(before->system_ns, now->system_ns),
        .weight = thread->weight,
        .load_share = (float)thread->load / (float)(thread->queue_load + 1),
        .process_start_usec = thread->process_start_ns / NSEC_PER_USEC,
        .last_fork_usec = thread->last_fork_ns / NSEC_PER_USEC,
        .mask_stamp = thread->mask_stamp,
        .setting_stamp = thread->setting_stamp,
        .program_stamp = thread->program_stamp,
        .verdicts = now->verdicts - before->verdicts,
        .hot_refusals = now->hot_refusals - before->hot_refusals,
        .puller = (int)thread->puller,
        .balancer_risk = now->scored_refusals != before->scored_refusals ? probe_refusal_risk(probe, thread) : 0,
        .traits = (thread->realtime ? TRAIT_REALTIME : 0) | (thread->never_execed ? TRAIT_WORKER : 0) |
                  (thread->has_preference ? TRAIT_PREFERENCE : 0) |
                  (probe_is_overdrawn(thread, now_usec) ? TRAIT_READS_MASK : 0) | (thread->runs_guest ? TRAIT_VCPU : 0),
    };
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        sample.migrations[cause] = now->migrations[cause] - before->migrations[cause];
    memcpy(sample.name, thread->name, sizeof sample.name - 1);
    return sample;
}

static CpuSample read_cpu(const struct probe_cpu *now, const struct probe_cpu *before, const Snapshot *snapshot,
                          float jiffy_msec)
{
    uint64_t span_ns = snapshot->span_usec * NSEC_PER_USEC;
    /* One that has not switched since we came is idle, or isolated and none of our business. */
    if (!before->rq)
        return (CpuSample){0};
    return (CpuSample){
        .idle_ns = MIN(advance(before->swept_idle_ns, now->swept_idle_ns), span_ns),
        .stolen_ns = MIN(advance(before->stolen_ns, now->stolen_ns), span_ns),
        .stranded_ns = advance(before->stranded_ns, now->stranded_ns),
        .idle_for_ns = now->swept_idle_for_ns,
        .mean_queue = (float)snapshot_share(snapshot, advance(before->swept_queue_area, now->swept_queue_area)),
        .queue = now->queue,
        .switches = advance(before->switches, now->switches),
        .packets = advance(before->packets, now->packets),
        .balance_failures = now->domain.failures,
        .balance_interval_msec = now->balance_interval_msec,
        .load = (float)now->load / NICE_0_WEIGHT,
        .forced_pull_msec =
            balance_forced_pull_msec(&now->domain, now->queue > 0, jiffy_msec, (int)snapshot->cpus->len),
        .bystanders = {now->bystanders, now->bystander_weight, now->bystander_run_ns},
    };
}

/* A thread's time is booked to its last CPU, and threads out of scope are missed. */
static void reckon_cpus_from_threads(Snapshot *snapshot)
{
    ARRAY_FOREACH (CpuSample, cpu, snapshot->cpus) {
        cpu->idle_ns = advance(cpu->bystanders.run_ns, snapshot->span_usec * NSEC_PER_USEC);
        cpu->idle_for_ns = 0;
        cpu->mean_queue = (float)cpu->bystanders.count;
    }
    ARRAY_FOREACH (ThreadSample, thread, snapshot->threads) {
        CpuSample *cpu = &g_array_index(snapshot->cpus, CpuSample, MIN((guint)thread->cpu, snapshot->cpus->len - 1));
        cpu->idle_ns = advance(thread->run_ns, cpu->idle_ns);
        cpu->mean_queue += (float)snapshot_share(snapshot, thread->run_ns + thread->wait_ns);
    }
}

/* The coarse clocks advance once a jiffy. */
static float read_jiffy_msec(void)
{
    struct timespec resolution = {0};
    clock_getres(CLOCK_MONOTONIC_COARSE, &resolution);
    return (float)resolution.tv_nsec / 1e6F;
}

static void hand_over(GArray *from, GArray *to)
{
    g_array_append_vals(to, from->data, from->len);
    g_array_set_size(from, 0);
}

void probe_take_requests(Probe *probe, GArray *requests)
{
    probe_drain(probe);
    hand_over(probe->requests, requests);
}

void probe_sample(Probe *probe, Snapshot *snapshot)
{
    const struct sched__bss *shared = probe->bpf->bss;
    probe_run_program(probe->bpf->progs.sweep, -1);
    g_array_set_size(probe->slots, 0);
    snapshot->wakes_unsampled = !probe->bpf->links.on_waking;
    snapshot->switches_unseen = !probe->bpf->links.on_switch;
    snapshot->has_timing = true;
    snapshot->has_verdicts = probe->abilities.verdicts != VERDICTS_NONE;
    for (__u32 block = 0; block < shared->slots_used / PROBE_BLOCK_SLOTS; block++) {
        struct probe_thread *first = &probe->threads[block * PROBE_BLOCK_SLOTS];
        for (int i = 0; shared->block_threads[block] > 0 && i < PROBE_BLOCK_SLOTS; i++) {
            if (first[i].sweep != shared->sweep_number)
                continue;
            ThreadSample sample = read_thread(probe, &first[i], snapshot->time_usec);
            g_array_append_val(snapshot->threads, sample);
            g_array_append_vals(probe->slots, &(struct probe_thread *){&first[i]}, 1);
        }
    }
    float jiffy_msec = read_jiffy_msec();
    for (guint number = 0; number < MIN(snapshot->cpus->len, (guint)probe->cpu_limit); number++) {
        struct probe_cpu now = probe->cpus[number];
        g_array_index(snapshot->cpus, CpuSample, number) =
            read_cpu(&now, &probe->cpus_before[number], snapshot, jiffy_msec);
        probe->cpus_before[number] = now;
    }
    if (snapshot->switches_unseen)
        reckon_cpus_from_threads(snapshot);
    hand_over(probe->wakes, snapshot->wakes);
    hand_over(probe->requests, snapshot->requests);
    hand_over(probe->decisions, snapshot->decisions);

    uint32_t newly_lost = shared->lost_threads - probe->lost_threads;
    probe->lost_threads += newly_lost;
    probe->unseen_threads += shared->slots_used == PROBE_MAX_THREADS ? newly_lost : 0;
    if (newly_lost > 0 || snapshot->threads->len + SLOT_BATCH / 2 > shared->slots_used)
        add_slots(probe, newly_lost > 0 ? shared->slots_used : SLOT_BATCH);
}
