/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pmu/events.h"

#include <string.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "pmu/names.h"

#define PMU_TYPE_SHIFT 32

typedef struct {
    uint64_t type;
    bool has_codes;
    uint64_t instructions_code;
    uint64_t cycles_code;
} CorePmu;

/* The file holds, say, event=0x0011. */
static bool read_code(const char *folder, const char *event, uint64_t *code)
{
    static const char prefix[] = "event=0x";
    char text[64];
    guint64 number = 0;
    bool found = file_read_start(text, sizeof text, "%s/events/%s", folder, event) > 0 &&
                 g_str_has_prefix(text, prefix) &&
                 g_ascii_string_to_unsigned(g_strchomp(text) + strlen(prefix), 16, 0, UINT32_MAX, &number, NULL);
    *code = number;
    return found;
}

/* Under the names of ARM's PMUs, and of Apple's. Intel's have neither pair, and need no codes. */
static bool read_codes(const char *folder, CorePmu *pmu)
{
    static const char *const names[][2] = {{"inst_retired", "cpu_cycles"}, {"instructions", "cycles"}};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (read_code(folder, names[i][0], &pmu->instructions_code) &&
            read_code(folder, names[i][1], &pmu->cycles_code))
            return true;
    return false;
}

/* Only PMUs of cores have a list of `cpus`; those of the uncore have a `cpumask`. */
static int list_core_pmus(const char *devices, CorePmu pmus[MAX_PMUS])
{
    int count = 0;
    g_autoptr(DIR) directory = opendir(devices);
    for (struct dirent *entry; directory && count < MAX_PMUS && (entry = readdir(directory));) {
        g_autofree char *folder = g_build_filename(devices, entry->d_name, NULL);
        char text[32];
        if (file_read_start(text, sizeof text, "%s/cpus", folder) > 0 && g_ascii_isdigit(*text) &&
            file_read_start(text, sizeof text, "%s/type", folder) > 0 &&
            text_to_u64(g_strchomp(text), UINT32_MAX, &pmus[count].type)) {
            pmus[count].has_codes = read_codes(folder, &pmus[count]);
            count++;
        }
    }
    return count;
}

static bool encode(const char *name, struct perf_event_attr *attributes, GError **error)
{
    const char *cause = names_encode(name, attributes, sizeof *attributes);
    /* libpfm leaves out what happens in a hypervisor, which some PMUs cannot do and then refuse. */
    attributes->exclude_hv = attributes->exclude_host = 0;
    /* While an event that counts in guests is open, KVM starts no guest that is to have the PMU to itself. */
    attributes->exclude_guest = 1;
    return !cause || fail(error, "libpfm4 cannot encode %s: %s", name, cause);
}

/* Before Linux 6.6, ARM's PMUs refuse a generic event that names one of them. Their own codes work on any kernel. */
static void aim_at_pmu(struct perf_event_attr *attributes, const CorePmu *pmu, uint64_t code)
{
    if (pmu->has_codes) {
        attributes->type = (uint32_t)pmu->type;
        attributes->config = code;
    } else {
        attributes->config |= pmu->type << PMU_TYPE_SHIFT;
    }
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

    CorePmu pmus[MAX_PMUS] = {0};
    int found = list_core_pmus(devices, pmus);
    events->pmu_count = MAX(found, 1);
    for (int pmu = 0; pmu < events->pmu_count; pmu++) {
        events->instructions[pmu] = instructions;
        events->cycles[pmu] = cycles;
        if (found > 1) {
            aim_at_pmu(&events->instructions[pmu], &pmus[pmu], pmus[pmu].instructions_code);
            aim_at_pmu(&events->cycles[pmu], &pmus[pmu], pmus[pmu].cycles_code);
        }
    }
    return true;
}

int events_open(const struct perf_event_attr *attributes, pid_t tid, int leader)
{
    return (int)syscall(SYS_perf_event_open, attributes, tid, -1, leader, PERF_FLAG_FD_CLOEXEC);
}

void events_fit_to_pmus(Events *events)
{
    for (int pmu = 0; pmu < events->pmu_count; pmu++) {
        auto_close int descriptor = events_open(&events->instructions[pmu], 0, -1);
        if (descriptor < 0 && (errno == EINVAL || errno == EOPNOTSUPP))
            events->instructions[pmu].exclude_guest = events->cycles[pmu].exclude_guest = 0;
    }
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
