/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "kpatch/probe.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/proc.h"
#include "kpatch/heap.h"
#include "kpatch/probe_state.h"

/* Wake-ups are sampled this often on each CPU, or more seldom where that would pass the rate for the machine. */
#define MIN_WAKE_SAMPLE_NS 250000
#define MAX_WAKE_SAMPLES_PER_SECOND 20000
/* A probe that only measures has long windows, and its ring is emptied only once a second. */
#define MEASURING_SAMPLE_FACTOR 6

G_STATIC_ASSERT(PROBE_MAX_CGROUPS == SCOPE_MAX_ROOTS);

G_GNUC_PRINTF(2, 0) static int log_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
    return level == LIBBPF_WARN && log_wants(LOG_DEBUG) ? vfprintf(stderr, format, arguments) : 0;
}

static size_t map_bytes(const struct bpf_map *map)
{
    return (size_t)bpf_map__max_entries(map) * bpf_map__value_size(map);
}

static void *map_array(const struct bpf_map *map)
{
    void *address = mmap(NULL, map_bytes(map), PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);
    return address == MAP_FAILED ? NULL : address;
}

static bool load(Probe *probe, const Scope *scope, GError **error)
{
    KernelInfo kernel;
    if (!kernel_info_read(&kernel, error))
        return false;
    struct sched *bpf = probe->bpf = sched__open();
    if (!bpf)
        return probe_fail(error, "open the programs");
    bpf->rodata->scope_has_trees = scope->pid_count > 0;
    bpf->rodata->scope_cgroup_count = (__u32)scope->cgroup_count;
    memcpy(bpf->rodata->scope_cgroup_ids, scope->cgroup_ids, sizeof scope->cgroup_ids);
    bpf->rodata->cpu_limit = (__u32)probe->cpu_limit;
    bpf->rodata->migration_cost_ns = kernel.migration_cost_ns;
    bpf->rodata->preempt_count_offset = kernel.preempt_count_offset;
    bpf->rodata->counts_interrupt_disabling = kernel.counts_interrupt_disabling;
    bpf->rodata->preference_expiry_offset = (__u64)kernel.preference_expiry_offset;
    uint64_t online = (uint64_t)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
    bpf->rodata->wake_sample_ns = MAX(MIN_WAKE_SAMPLE_NS, online * 1000000000 / MAX_WAKE_SAMPLES_PER_SECOND);
    bpf->rodata->wake_sample_ns *= probe_only_measures(probe) ? MEASURING_SAMPLE_FACTOR : 1;
    bpf_map__set_max_entries(bpf->maps.cpus, (__u32)probe->cpu_limit);
    bpf_map__set_max_entries(bpf->maps.events, PROBE_RING_BYTES);
    bpf_map__set_max_entries(bpf->maps.tree, scope->pid_count > 0 ? PROBE_MAX_PROCESSES : 1);
    bpf_program__set_autoload(bpf->progs.on_exit, scope->pid_count > 0 || probe_only_measures(probe));
    probe_choose_hot(probe, &kernel);
    probe_choose_verdicts(probe, &kernel);
    probe_choose_mask_watch(probe, &kernel);
    bpf->rodata->only_measure = probe_only_measures(probe);
    if (sched__load(bpf) != 0)
        return probe_fail(error, "load the programs");

    probe->cpus = map_array(bpf->maps.cpus);
    probe->threads = map_array(bpf->maps.threads);
    probe->ring = ring_buffer__new(bpf_map__fd(bpf->maps.events), probe_take_event, probe, NULL);
    if (!probe->cpus || !probe->threads || !probe->ring || !probe_run_program(bpf->progs.locate, -1))
        return probe_fail(error, "map the programs' memory");
    for (int cpu = 0; cpu < probe->cpu_limit; cpu++)
        probe->cpus[cpu] = (struct probe_cpu){.peer = PROBE_NO_PEER, .sampled_peer = PROBE_NO_PEER, .core = -1};
    if (!probe_only_measures(probe))
        probe_add_slots(probe);
    return true;
}

/* The program on births is attached by now, so only a child born before its parent is entered can be missed. */
static void enter_tree(const Probe *probe, pid_t root)
{
    for (bool grew = true; grew;) {
        g_autoptr(GArray) processes = proc_list_tree(root);
        grew = false;
        ARRAY_FOREACH (pid_t, pid, processes)
            grew |= bpf_map_update_elem(bpf_map__fd(probe->bpf->maps.tree), pid, &(__u8){1}, BPF_NOEXIST) == 0;
    }
}

static bool attach(Probe *probe, GError **error)
{
    /* First, as it is by far the slowest. */
    probe_attach_verdicts(probe);
    struct sched *bpf = probe->bpf;
    if (sched__attach(bpf) != 0)
        return probe_fail(error, "attach the programs");
    probe_sample_wakes(probe, !probe_only_measures(probe));
    /* These are not run or attached again, and descriptors may be few. A link keeps its program loaded. */
    struct bpf_program *settled[] = {bpf->progs.locate, bpf->progs.on_migrate, bpf->progs.on_birth, bpf->progs.on_exec,
                                     bpf->progs.on_exit};
    for (size_t i = 0; i < G_N_ELEMENTS(settled); i++)
        bpf_program__unload(settled[i]);
    return true;
}

static void destroy_link(gpointer link)
{
    bpf_link__destroy(link);
}

Probe *probe_open(const Scope *scope, const ProbeOptions *options, GError **error)
{
    libbpf_set_print(log_libbpf);
    g_autoptr(Probe) probe = g_new(Probe, 1);
    *probe = (Probe){
        .options = *options,
        .cpu_limit = proc_cpu_limit(),
        .slots = array_new(struct probe_thread *),
        .mode_samplers = g_hash_table_new_full(NULL, NULL, NULL, destroy_link),
        .wakes = array_new(Wake),
        .requests = array_new(RequestSample),
        .decisions = array_new(BalanceDecision),
    };
    size_t cpus_bytes = (size_t)probe->cpu_limit * sizeof(struct probe_cpu);
    if (!(probe->cpus_before = aligned_alloc(_Alignof(struct probe_cpu), cpus_bytes)))
        g_error("out of memory");
    memset(probe->cpus_before, 0, cpus_bytes);
    HeapLoan loan = heap_borrow();
    bool ready = load(probe, scope, error) && attach(probe, error);
    heap_give_back(loan);
    if (!ready)
        return NULL;
    for (int i = 0; i < scope->pid_count; i++)
        enter_tree(probe, scope->pids[i]);
    return g_steal_pointer(&probe);
}

void probe_close(Probe *probe)
{
    g_hash_table_unref(probe->mode_samplers);
    for (int i = 0; i < MASK_HOOKS; i++)
        bpf_link__destroy(probe->mask_links[i]);
    ring_buffer__free(probe->ring);
    for (int i = 0; i < PROBE_RELEASERS; i++)
        ring_buffer__free(probe->releasers[i].ring);
    if (probe->cpus)
        munmap(probe->cpus, map_bytes(probe->bpf->maps.cpus));
    if (probe->threads)
        munmap(probe->threads, map_bytes(probe->bpf->maps.threads));
    sched__destroy(probe->bpf);
    free(probe->cpus_before);
    g_array_unref(probe->slots);
    g_array_unref(probe->wakes);
    g_array_unref(probe->requests);
    g_array_unref(probe->decisions);
    g_free(probe->verdicts_lack);
    g_free(probe);
}

void probe_set_places(Probe *probe, const GArray *places)
{
    for (int number = 0; number < probe->cpu_limit; number++) {
        const CpuPlace *place = (guint)number < places->len ? &g_array_index(places, CpuPlace, number) : NULL;
        struct probe_cpu *cpu = &probe->cpus[number];
        cpu->peer = PROBE_NO_PEER;
        cpu->is_packed = false;
        cpu->core = place && place->online ? place->core : -1;
        if (cpu->core < 0)
            continue;
        cpu->llc = place->llc;
        cpu->node = place->node;
        /* Greeting interrupts the CPU, which an isolated one is to be spared. */
        if (place->domain >= 0)
            probe_run_program(probe->bpf->progs.greet_cpu, number);
    }
    /* The next sample counts from here. */
    probe_run_program(probe->bpf->progs.sweep, -1);
    memcpy(probe->cpus_before, probe->cpus, (size_t)probe->cpu_limit * sizeof *probe->cpus);
}

int probe_descriptor(const Probe *probe)
{
    return bpf_map__fd(probe->bpf->maps.events);
}

void probe_watch(Probe *probe, int cpu, int peer, uint64_t max_wait_usec, bool is_packed)
{
    if (cpu >= probe->cpu_limit)
        return;
    probe->cpus[cpu].max_wait_ns = max_wait_usec * NSEC_PER_USEC;
    probe->cpus[cpu].is_packed = is_packed;
    probe->cpus[cpu].peer = peer >= 0 ? peer : PROBE_NO_PEER;
}

void probe_arm(Probe *probe, bool report_births, bool dormant)
{
    probe->bpf->bss->report_births = report_births;
    probe->bpf->bss->dormant = dormant;
}

MigrationTotals probe_migrations(const Probe *probe)
{
    MigrationTotals totals = {0};
    for (int cpu = 0; cpu < probe->cpu_limit; cpu++) {
        for (int cause = 0; cause < CAUSE_COUNT; cause++)
            totals.by_cause[cause] += probe->cpus[cpu].by_cause[cause];
        for (int distance = 0; distance < DISTANCE_COUNT; distance++)
            totals.by_distance[distance] += probe->cpus[cpu].by_distance[distance];
        for (int verdict = 0; verdict < BALANCE_VERDICT_COUNT; verdict++)
            totals.verdicts[verdict] += probe->cpus[cpu].verdicts[verdict];
    }
    return totals;
}

uint64_t probe_lost_threads(const Probe *probe)
{
    return probe->unseen_threads;
}

WorkTotals probe_work_totals(const Probe *probe)
{
    const struct sched__bss *shared = probe->bpf->bss;
    WorkTotals totals = {shared->exited_run_ns, shared->exited_wait_ns, shared->exited_user_ns, shared->exited_writes};
    for (int cpu = 0; cpu < probe->cpu_limit; cpu++)
        totals.messages += probe->cpus[cpu].sends;
    return totals;
}

uint64_t probe_lost_reports(const Probe *probe)
{
    return probe->bpf->bss->lost_reports;
}
