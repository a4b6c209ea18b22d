/* SPDX-License-Identifier: GPL-2.0-or-later */
/* An OpenCL device that runs one model on the rows in the shared memory. It lasts as long as the process. */
#pragma once

#include "accel/protocol.h"

typedef struct Device Device;

/* Of the devices whose names contain `wanted`, the first that is not a CPU, or else the first. */
Device *device_find(const char *wanted, GError **error);
/* As sysfs spells it; or NULL if it has none. */
char *device_pci_address(const Device *device);
/* Only this takes any of the device's memory. */
bool device_open(Device *device, const Model *model, SharedMemory *memory, GError **error);
const char *device_name(const Device *device);
/* Writes the risks of the first `count` rows. */
bool device_score(Device *device, uint32_t count, GError **error);
