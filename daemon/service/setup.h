/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What a reload replaces, all or nothing; and what plbctl has stored for the daemon to find again when it restarts. */
#pragma once

#include "daemon/engine/engine.h"
#include "daemon/gains/ledger.h"
#include "model/balancer_model.h"

typedef struct {
    Settings *settings;
    Topology *topology; /* in which the exclusive and the spare CPUs are not usable */
    CpuSet exclusive;   /* those that the kubelet has given to single containers */
    CpuSet spare;       /* the one that is left to the releaser, if it needs one */
    Model *model;
    char *model_path; /* NULL for the built-in one */
    BalancerModel *balancer_model;
    char *balancer_model_path;
} Setup;

/* A model in the state directory goes before the one that the settings name. `exclusive` and `spare` are the
 * caller's to set. */
bool setup_load(const SettingsOrigin *origin, const char *state_directory, Setup *setup, GError **error);
/* Of this machine as it is now, by the setup's settings, and its exclusive and spare CPUs. */
Topology *setup_load_topology(const Setup *setup, GError **error);
void setup_clear(Setup *setup);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Setup, setup_clear)

/* Takes up and stores the model, of either kind, that plbctl has left in the directory. On failure nothing changes. */
bool setup_accept_model(Setup *setup, const char *state_directory, GError **error);
/* Goes back to the models of the settings. On failure nothing changes. */
bool setup_reset_models(Setup *setup, GError **error);
/* Removes all that it can. The error names each file that is left. */
bool setup_remove_stored_models(const char *state_directory, GError **error);
/* Gives an engine that has had no tick what is stored of its learner and its evidence. A file that does not open only
 * draws a warning. */
void setup_read_learned(const Setup *setup, const char *state_directory, Engine *engine);
/* The same for the gains: an empty ledger if there is none that opens. */
Ledger *setup_read_gains(const char *state_directory);
bool setup_store_gains(const char *state_directory, const Ledger *ledger, GError **error);
bool setup_store_evidence(const char *state_directory, const Bands *bands, GError **error);
bool setup_store_learned(const Setup *setup, const char *state_directory, const Learner *learner, GError **error);
json_object *setup_describe_models(const Setup *setup, const char *state_directory);

bool setup_is_paused(const char *state_directory);
bool setup_store_paused(const char *state_directory, bool paused, GError **error);
