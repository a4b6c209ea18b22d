/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A mean that forgets, for samples that come at uneven times. */
#pragma once

/* Dividing by `mass` makes the first samples count in full, so a new thread is not taken for an idle one. */
typedef struct {
    float sum;
    float mass;
} Average;

/* The share of the past that is kept after `span`, when the mean fades in `memory` (in the same unit). */
static inline float average_keep(double span, double memory)
{
    return (float)(memory / (memory + span));
}

static inline void average_add(Average *average, double value, float keep)
{
    average->sum = average->sum * keep + (float)value * (1 - keep);
    average->mass = average->mass * keep + (1 - keep);
}

static inline float average_value(const Average *average)
{
    return average->mass > 0 ? average->sum / average->mass : 0;
}
