/* SPDX-License-Identifier: GPL-2.0-or-later */
/* plbctl's commands, a file each, and what they share. */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "daemon/settings/options.h"

typedef struct {
    GOptionContext *context; /* has the command's usage; the command adds its options and parses */
    int argc;
    char **argv;
    gboolean json;
    int exit_status; /* if the command succeeds */
} Call;

typedef bool Command(Call *call, GError **error);

Command command_check_config;
Command command_compare;
Command command_doctor;
Command command_explain;
Command command_gains;
Command command_history;
Command command_metrics;
Command command_model;
Command command_pause;
Command command_record;
Command command_reload;
Command command_replay;
Command command_restore;
Command command_resume;
Command command_run;
Command command_status;
Command command_top;
Command command_topology;
Command command_trials;

/* Parses the options, --json among them, and leaves the operands in argv[0] to argv[argc - 1], with NULL after them.
 * With a `max_operands` of OPERANDS_ARE_COMMAND, options end at the first operand. */
#define OPERANDS_ARE_COMMAND (-1)
bool call_parse(Call *call, const GOptionEntry *entries, int max_operands, GError **error);
