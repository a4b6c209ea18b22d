/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The settings of the accelerator. */
#pragma once

#include <stdint.h>

#define ACCEL_SOCKET "/run/plb-accel.socket"

typedef enum {
    OFFLOAD_OFF,
    OFFLOAD_AUTO,   /* from the crossover on */
    OFFLOAD_ALWAYS, /* whatever it costs */
} OffloadMode;

typedef struct {
    OffloadMode mode;
    char *socket_path; /* NULL for ACCEL_SOCKET */
    uint64_t wait_usec;
} OffloadOptions;
