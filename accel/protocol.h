/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What plbd and plb-accel exchange: a block of memory, and a packet each way for a batch.
 *
 * 1. plbd connects, and systemd starts a helper on that connection.
 * 2. plbd makes a memfd, seals its size, writes the model's file into it, and passes it to the helper. When the helper
 *    has compiled its kernel and answered, plbd seals the memory against holes too.
 * 3. For each batch, plbd gathers the columns that the model reads into that memory, and sends the count of rows with a
 *    sequence number, which the answer repeats. OpenCL's buffers are made on the same memory, so nothing is copied
 * between the processes.
 * 4. plbd takes the risks out of the helper's reach and checks them. What it has learned on site it applies itself.
 * 5. When another program works on the device, or no batch comes, the helper says so unasked, and ends. */
#pragma once

#include <sys/socket.h>

#include "model/model.h"

/* Raise it when one of these structures changes, or the features of a row do. */
#define ACCEL_VERSION 2
#define ACCEL_SIZES 15
#define ACCEL_MAX_ROWS (1U << (ACCEL_SIZES - 1))
/* The longest that a driver may take to start and compile. */
#define ACCEL_PATIENCE_SECONDS 300

/* Each array starts on a page, as drivers ask of memory that they are to use in place. */
typedef struct {
    float rows[ACCEL_MAX_ROWS * INPUT_COUNT]; /* each as wide as the model's Columns */
    Risk risks[ACCEL_MAX_ROWS];
    char model[MODEL_MAX_BYTES];
} SharedMemory;

/* The first of a connection comes with the memory's descriptor, and counts the bytes of the model's file. The others
 * count rows. */
typedef struct {
    uint32_t version;
    uint32_t count;
    uint64_t sequence;
    uint64_t awaits_idle; /* in the first: on a busy device, wait for some minutes before saying so */
} AccelRequest;

typedef union {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
} DescriptorMessage;

typedef enum {
    ACCEL_OK,
    ACCEL_FAILED,
    ACCEL_BUSY,
    ACCEL_UNUSED,
} AccelState;

typedef struct {
    uint32_t version;
    uint32_t state; /* the helper ends after any but ACCEL_OK */
    uint64_t sequence;
    uint64_t cpu_usec; /* of all the helper's threads, since it began */
    char text[256];    /* why it ends, or else the device's name */
} AccelReply;
