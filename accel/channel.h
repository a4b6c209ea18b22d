/* SPDX-License-Identifier: GPL-2.0-or-later */
/* plbd's end of a connection to plb-accel. It trusts nothing that the helper sends or writes. One thread uses it at a
 * time, and after a failure it is good only for closing. */
#pragma once

#include "accel/columns.h"
#include "accel/protocol.h"
#include "model/inference.h"

typedef struct {
    int socket;
    SharedMemory *memory;
    uint64_t sequence;
    Columns columns;
    bool awaits_idle;   /* set it before the model is sent, as in an AccelRequest */
    AccelReply reply;   /* the latest */
    AccelState parting; /* after a failure: whether the helper has left on purpose */
} Channel;

/* It does not block. */
Channel *channel_connect(const char *path, GError **error);
/* The helper then ends, and so lets go of the device. */
void channel_close(Channel *channel);
/* Any thread may call this, to make a wait fail at once. */
void channel_interrupt(const Channel *channel);

/* Comes first, and waits while the helper compiles its kernel. */
bool channel_send_model(Channel *channel, const Model *model, GError **error);
/* Fills in the batch's risks, which mean nothing on failure. The cost includes the checks, and is the time that passed
 * or the CPU time of both processes, whichever is greater. */
bool channel_score(Channel *channel, const Model *model, const Batch *batch, uint64_t wait_usec, double *cost_usec,
                   GError **error);

/* Fails unless the accelerator's risks are those of the CPU. */
bool channel_check_risk(Risk theirs, Risk ours, GError **error);
