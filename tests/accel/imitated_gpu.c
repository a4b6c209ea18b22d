/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Preloaded into plb-accel, it gives the OpenCL device a PCI address. As libnvidia-ml.so.1, it says that the GPU there
 * has the load in the file $GPU_LOAD: the percentage of all programs, and that of one other than the caller. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NOT_FOUND 6

typedef struct {
    unsigned pid;
    unsigned long long time_usec;
    unsigned percents[4];
} Sample;

/* NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name) */
int nvmlInit_v2(void);
int nvmlDeviceGetHandleByPciBusId_v2(const char *address, const char **device);
int nvmlDeviceGetUtilizationRates(const char *device, unsigned rates[2]);
int nvmlDeviceGetProcessUtilization(const char *device, Sample *samples, unsigned *count,
                                    unsigned long long since_usec);

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t size, void *value, size_t *length)
{
    typeof(&clGetDeviceInfo) ask = dlsym(RTLD_NEXT, __func__);
    bool is_amd = getenv("GPU_IS_AMD") != NULL;
    if (name == CL_DEVICE_PCI_BUS_INFO_KHR && !is_amd)
        memcpy(value, &(cl_device_pci_bus_info_khr){0, 0xc1, 2, 1}, size);
    else if (name == CL_DEVICE_TOPOLOGY_AMD && is_amd)
        memcpy(value, (unsigned char[24]){1, [21] = 0xc1, 2, 1}, size);
    else
        return ask(device, name, size, value, length);
    return CL_SUCCESS;
}

static unsigned read_load(const char *path, int field)
{
    char text[32] = "";
    FILE *file = fopen(path, "re");
    if (!file || !fgets(text, sizeof text, file))
        abort();
    fclose(file);
    return (unsigned)strtoul(field ? strchr(text, ' ') : text, NULL, 10);
}

int nvmlInit_v2(void)
{
    return getenv("GPU_IS_AMD") != NULL;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *address, const char **device)
{
    *device = getenv("GPU_LOAD");
    return strcmp(address, "0000:c1:02.1") == 0 ? 0 : NOT_FOUND;
}

int nvmlDeviceGetUtilizationRates(const char *device, unsigned rates[2])
{
    rates[0] = read_load(device, 0);
    return 0;
}

int nvmlDeviceGetProcessUtilization(const char *device, Sample *samples, unsigned *count, unsigned long long since_usec)
{
    samples[0] = (Sample){(unsigned)getpid(), since_usec + 1, {5}};
    samples[1] = (Sample){1, since_usec + 1, {read_load(device, 1)}};
    *count = 2;
    return 0;
}
/* NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name) */
