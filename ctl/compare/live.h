/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Comparing windows of time, with a running service switched off and on. */
#pragma once

#include "ctl/compare/trial.h"

typedef struct {
    const char *directory;      /* the service's; NULL for the default */
    const char *unit;           /* NULL to measure the service's whole scope */
    const char *metric_command; /* or NULL */
} LivePlan;

/* The trial has the length of a window. However this ends, the service is resumed. */
bool live_compare(Trial *trial, const LivePlan *plan, GError **error);
