/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The engine's progress signal, applied to whole windows of a comparison. */
#pragma once

/* NAN for what was not measured. */
typedef struct {
    double seconds;
    double messages;
    double user_seconds;
    double user_instructions;
    double run_seconds;
    double timed_requests, untimed_requests;
} Work;

void work_add(Work *sum, const Work *more);
/* The name of the signal that a trial would choose for such work. As there, the stock arm alone decides. */
const char *progress_choose_signal(const Work *off);
double progress_per_second(const Work *work, const char *signal);
/* What the signal counts, in words. */
const char *progress_describe(const char *signal);
