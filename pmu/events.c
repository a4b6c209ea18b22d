/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pmu/events.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "pmu/names.h"

#define PMU_TYPE_SHIFT 32

/* Only PMUs of cores have a list of `cpus`; those of the uncore have a `cpumask`. */
static int list_core_pmus(const char *devices, uint64_t types[MAX_PMUS])
{
    int count = 0;
    g_autoptr(DIR) directory = opendir(devices);
    for (struct dirent *entry; directory && count < MAX_PMUS && (entry = readdir(directory));) {
        char text[32];
        if (file_read_start(text, sizeof text, "%s/%s/cpus", devices, entry->d_name) > 0 && g_ascii_isdigit(*text) &&
            file_read_start(text, sizeof text, "%s/%s/type", devices, entry->d_name) > 0 &&
            text_to_u64(g_strchomp(text), UINT32_MAX, &types[count]))
            count++;
    }
    return count;
}

static bool encode(const char *name, struct perf_event_attr *attributes, GError **error)
{
    const char *cause = names_encode(name, attributes, sizeof *attributes);
    /* libpfm leaves out what happens in a hypervisor or guest, which some PMUs cannot do and then refuse. */
    attributes->exclude_hv = attributes->exclude_guest = attributes->exclude_host = 0;
    return !cause || fail(error, "libpfm4 cannot encode %s: %s", name, cause);
}

bool events_encode(const char *devices, Events *events, GError **error)
{
    /* The generic events, as libpfm's own tables lack the newest CPUs. */
    *events = (Events){0};
    if (!encode("perf::PERF_COUNT_SW_CPU_MIGRATIONS", &events->migrations, error) ||
        !encode("perf::PERF_COUNT_HW_INSTRUCTIONS", &events->instructions[0], error) ||
        !encode("perf::PERF_COUNT_HW_CPU_CYCLES", &events->cycles[0], error))
        return false;
    struct perf_event_attr instructions = events->instructions[0];
    struct perf_event_attr cycles = events->cycles[0];
    instructions.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;

    uint64_t types[MAX_PMUS] = {0};
    int found = list_core_pmus(devices, types);
    events->pmu_count = MAX(found, 1);
    for (int pmu = 0; pmu < events->pmu_count; pmu++) {
        uint64_t selector = found > 1 ? types[pmu] << PMU_TYPE_SHIFT : 0;
        events->instructions[pmu] = instructions;
        events->cycles[pmu] = cycles;
        events->instructions[pmu].config |= selector;
        events->cycles[pmu].config |= selector;
    }
    return true;
}

bool events_combine(const GroupReading *groups, int count, uint64_t *instructions, uint64_t *cycles)
{
    double instruction_sum = 0;
    double cycle_sum = 0;
    for (const GroupReading *group = groups; group < groups + count; group++) {
        if (group->running_ns == 0)
            continue;
        double scale = count == 1 ? (double)MAX(group->enabled_ns, group->running_ns) / (double)group->running_ns : 1;
        instruction_sum += (double)group->instructions * scale;
        cycle_sum += (double)group->cycles * scale;
    }
    if (instruction_sum < 1 || cycle_sum < 1)
        return false;
    *instructions = (uint64_t)instruction_sum;
    *cycles = (uint64_t)cycle_sum;
    return true;
}
