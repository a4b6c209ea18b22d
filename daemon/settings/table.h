/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The one table of settings. Parsing, check-config and the tests of the manual all read it. */
#pragma once

#include <stddef.h>

typedef enum {
    VALUE_CHOICE,   /* an enum, by `choices` */
    VALUE_SWITCH,   /* bool */
    VALUE_FRACTION, /* double, 0 to 1 */
    VALUE_COUNT,    /* uint64_t */
    VALUE_DURATION, /* uint64_t, in microseconds */
    VALUE_LATENCY,  /* LatencyLimit */
    VALUE_CPUS,     /* CpuSet */
    VALUE_DOMAINS,  /* GArray of CpuSet, or NULL */
    VALUE_PATH,     /* char *, or NULL */
} ValueType;

typedef struct {
    const char *section;
    const char *key;
    ValueType type;
    size_t offset; /* in Settings */
    size_t size;
    const char *default_text;
    const char *help;
    const char *min_text; /* for counts and durations */
    const char *max_text;
    const char *const *choices;
} SettingRow;

/* Ends with a row whose key is NULL. */
extern const SettingRow setting_rows[];
