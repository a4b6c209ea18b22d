/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Whether other programs work on a GPU. OpenCL cannot say, so this asks NVIDIA's NVML, or amdgpu's sysfs. */
#pragma once

#include <stdbool.h>

typedef struct GpuLoad GpuLoad;

/* `pci_address` may be NULL. A device that neither driver knows is never busy. It lasts as long as the process. */
GpuLoad *gpu_load_open(const char *pci_address);
/* `own_share` is the most of its recent time that we may have taken ourselves. */
bool gpu_load_is_busy(const GpuLoad *load, double own_share);
