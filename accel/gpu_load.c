/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "accel/gpu_load.h"

#include <dlfcn.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

/* A desktop takes a few percent. */
#define IDLE_PERCENT 10
#define MAX_PROCESSES 128

/* As NVML has them. Each of its functions gives 0 on success. */
typedef struct {
    unsigned kernels_percent;
    unsigned memory_percent;
} NvmlRates;

typedef struct {
    unsigned pid;
    unsigned long long time_usec;
    unsigned kernels_percent;
    unsigned other_percents[3];
} NvmlProcessSample;

struct GpuLoad {
    char *pci_address;
    void *nvml_device; /* or NULL */
    int (*read_rates)(void *device, NvmlRates *rates);
    int (*read_processes)(void *device, NvmlProcessSample *samples, unsigned *count, unsigned long long since_usec);
};

GpuLoad *gpu_load_open(const char *pci_address)
{
    GpuLoad *load = g_new0(GpuLoad, 1);
    load->pci_address = g_strdup(pci_address);
    void *nvml = pci_address ? dlopen("libnvidia-ml.so.1", RTLD_NOW) : NULL;
    if (!nvml)
        return load;
    int (*start)(void) = dlsym(nvml, "nvmlInit_v2");
    int (*find)(const char *address, void **device) = dlsym(nvml, "nvmlDeviceGetHandleByPciBusId_v2");
    load->read_rates = dlsym(nvml, "nvmlDeviceGetUtilizationRates");
    load->read_processes = dlsym(nvml, "nvmlDeviceGetProcessUtilization");
    if (!start || !find || !load->read_rates || !load->read_processes || start() != 0 ||
        find(pci_address, &load->nvml_device) != 0)
        load->nvml_device = NULL;
    return load;
}

/* This sees even a light user, but not every GPU tells. */
static bool has_other_user(const GpuLoad *load)
{
    NvmlProcessSample samples[MAX_PROCESSES];
    unsigned count = MAX_PROCESSES;
    if (load->read_processes(load->nvml_device, samples, &count, clock_read_usec(CLOCK_REALTIME) - USEC_PER_SEC) != 0)
        return false;
    for (unsigned i = 0; i < MIN(count, MAX_PROCESSES); i++)
        if (samples[i].pid != (unsigned)getpid() && samples[i].kernels_percent > 0)
            return true;
    return false;
}

static double read_percent(const GpuLoad *load)
{
    NvmlRates rates;
    char text[16];
    if (load->nvml_device)
        return load->read_rates(load->nvml_device, &rates) == 0 ? rates.kernels_percent : 0;
    bool is_told = load->pci_address && file_read_start(text, sizeof text, "/sys/bus/pci/devices/%s/gpu_busy_percent",
                                                        load->pci_address) > 0;
    return is_told ? g_ascii_strtod(text, NULL) : 0;
}

bool gpu_load_is_busy(const GpuLoad *load, double own_share)
{
    return (load->nvml_device && has_other_user(load)) || read_percent(load) > IDLE_PERCENT + 100 * own_share;
}
