/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Runs one command or window under the meter and perf stat, and takes their readings. */
#pragma once

#include "ctl/compare/comparison.h"
#include "ctl/compare/job.h"
#include "ctl/compare/meter.h"

typedef struct {
    Jobs jobs;
    char *directory; /* for the files that perf, the commands and a plbd of our own write */
    int directory_lock;
    Scope scope;
    bool perf_follows_scope; /* else it counts the command that it runs */
    bool has_perf;
    Meter *meter; /* or NULL */
} Instruments;

/* Call after jobs_begin(). Notes in the comparison what is lacking. `topology` is as topology_to_json() gives it. */
bool instruments_open(Instruments *instruments, Comparison *comparison, const Scope *scope, const json_object *topology,
                      GError **error);
void instruments_clear(Instruments *instruments);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Instruments, instruments_clear)

/* `exit_status` is the command's. If it is 0, the user's metrics are read from its output too. */
bool instruments_measure(Instruments *instruments, Comparison *comparison, unsigned pair, Arm arm, char **command,
                         int *exit_status, GError **error);

/* The path of a file in the directory. */
char *instruments_path(const Instruments *instruments, const char *name);
/* Reads such a file and removes it, so that no run can see an earlier one's. */
GString *instruments_take_file(const Instruments *instruments, const char *name, GError **error);
