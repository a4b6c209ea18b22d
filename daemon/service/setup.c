/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/setup.h"

#include <fcntl.h>

#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "daemon/gains/ledger_file.h"
#include "daemon/lease/runtime.h"
#include "daemon/service/evidence_file.h"
#include "model/inference.h"
#include "model/learner_file.h"

#define MODEL_NAME "model.json"
#define BALANCER_MODEL_NAME "balancer-model.json"
#define LEARNED_NAME "learned.json"
#define EVIDENCE_NAME "evidence.json"
#define GAINS_NAME "gains.json"
#define PAUSED_NAME "paused"

static void replace_model(Setup *setup, Model *model, const char *path)
{
    g_clear_pointer(&setup->model, model_free);
    g_free(setup->model_path);
    setup->model = model;
    setup->model_path = g_strdup(path);
}

static void replace_balancer_model(Setup *setup, BalancerModel *model, const char *path)
{
    g_clear_pointer(&setup->balancer_model, balancer_model_free);
    g_free(setup->balancer_model_path);
    setup->balancer_model = model;
    setup->balancer_model_path = g_strdup(path);
}

/* One that no longer loads, as after a downgrade, must not keep the service from starting. */
static void take_stored_models(Setup *setup, const char *directory)
{
    g_autofree char *path = g_build_filename(directory, MODEL_NAME, NULL);
    g_autofree char *balancer_path = g_build_filename(directory, BALANCER_MODEL_NAME, NULL);
    g_autoptr(GError) error = NULL;
    Model *model = access(path, F_OK) == 0 ? model_load(path, &error) : NULL;
    BalancerModel *balancer_model =
        access(balancer_path, F_OK) == 0 ? balancer_model_load(balancer_path, error ? NULL : &error) : NULL;
    if (model)
        replace_model(setup, model, path);
    if (balancer_model)
        replace_balancer_model(setup, balancer_model, balancer_path);
    if (error)
        log_warning("%s; doing without it, and plbctl model reset removes it", error->message);
}

Topology *setup_load_topology(const Setup *setup, GError **error)
{
    TopologyOptions options = setup->settings->topology;
    g_autoptr(Topology) whole = topology_load(NULL, &options, error);
    CpuSet taken = setup->exclusive;
    cpuset_unite(&taken, &setup->spare);
    if (!whole || !cpuset_overlaps(&whole->usable, &taken))
        return g_steal_pointer(&whole);
    /* The settings are not wrong if the kubelet takes every CPU that they allow. */
    cpuset_subtract(&options.cpus, &taken);
    return topology_load(NULL, &options, NULL) ?: topology_from_places(LEVEL_AUTO, array_new(CpuPlace));
}

bool setup_load(const SettingsOrigin *origin, const char *state_directory, Setup *setup, GError **error)
{
    setup->settings = settings_load(origin, error);
    setup->topology = setup->settings ? setup_load_topology(setup, error) : NULL;
    setup->model = setup->topology ? model_load(setup->settings->model_path, error) : NULL;
    setup->balancer_model = setup->model ? balancer_model_load(NULL, error) : NULL;
    if (!setup->balancer_model)
        return false;
    setup->model_path = g_strdup(setup->settings->model_path);
    take_stored_models(setup, state_directory);
    return true;
}

void setup_clear(Setup *setup)
{
    g_clear_pointer(&setup->settings, settings_free);
    g_clear_pointer(&setup->topology, topology_free);
    replace_model(setup, NULL, NULL);
    replace_balancer_model(setup, NULL, NULL);
}

bool setup_accept_model(Setup *setup, const char *state_directory, GError **error)
{
    g_autofree char *offered = g_build_filename(state_directory, RUNTIME_OFFERED_MODEL, NULL);
    g_autoptr(GString) text = file_read(offered, MODEL_MAX_BYTES, error);
    g_autoptr(json_object) root = text ? json_parse_object(text->str, text->len, error) : NULL;
    if (!root)
        return false;
    bool for_balancer = g_str_equal(json_get_text(root, "format"), BALANCER_MODEL_FORMAT);
    g_autoptr(Model) model = for_balancer ? NULL : model_parse(text->str, text->len, error);
    g_autoptr(BalancerModel) balancer_model = for_balancer ? balancer_model_parse(text->str, text->len, error) : NULL;
    if (!model && !balancer_model)
        return false;
    g_autofree char *path = g_build_filename(state_directory, model ? MODEL_NAME : BALANCER_MODEL_NAME, NULL);
    if (rename(offered, path) < 0)
        return fail_errno(error, "cannot store it as %s", path);
    if (model)
        replace_model(setup, g_steal_pointer(&model), path);
    else
        replace_balancer_model(setup, g_steal_pointer(&balancer_model), path);
    return true;
}

static bool remove_stored(const char *directory, const char *name, GError **error)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    /* On a read-only file system, unlink() fails with EROFS even where there is no such file. */
    if (faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) < 0 && (errno == ENOENT || errno == ENOTDIR))
        return true;
    return unlink(path) == 0 || errno == ENOENT || fail_errno(error, "cannot remove %s", path);
}

bool setup_reset_models(Setup *setup, GError **error)
{
    g_autoptr(Model) model = model_load(setup->settings->model_path, error);
    g_autoptr(BalancerModel) balancer_model = model ? balancer_model_load(NULL, error) : NULL;
    if (!balancer_model)
        return false;
    replace_model(setup, g_steal_pointer(&model), setup->settings->model_path);
    replace_balancer_model(setup, g_steal_pointer(&balancer_model), NULL);
    return true;
}

bool setup_remove_stored_models(const char *state_directory, GError **error)
{
    static const char *const names[] = {MODEL_NAME, BALANCER_MODEL_NAME, LEARNED_NAME, EVIDENCE_NAME};
    g_autoptr(GString) causes = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autoptr(GError) cause = NULL;
        if (!remove_stored(state_directory, names[i], &cause))
            g_string_append_printf(causes, "%s%s", causes->len ? "; " : "", cause->message);
    }
    return causes->len == 0 || fail(error, "%s", causes->str);
}

/* NULL, with no error, if there is none. */
static GString *read_stored(const char *directory, const char *name, size_t limit, GError **error)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    return access(path, F_OK) == 0 ? file_read(path, limit, error) : NULL;
}

void setup_read_learned(const Setup *setup, const char *state_directory, Engine *engine)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GString) learned = read_stored(state_directory, LEARNED_NAME, MODEL_MAX_BYTES, &error);
    if (learned)
        learner_parse(learned->str, learned->len, setup->model, &engine->forecaster->learner, &error);
    if (error)
        log_warning("cannot use %s/" LEARNED_NAME ": %s; learning starts afresh", state_directory, error->message);
    g_clear_error(&error);
    g_autoptr(GString) evidence = read_stored(state_directory, EVIDENCE_NAME, EVIDENCE_MAX_BYTES, &error);
    if (evidence)
        evidence_parse(evidence->str, evidence->len, &engine->bands, &error);
    if (error)
        log_warning("cannot use %s/" EVIDENCE_NAME ": %s; plans are tried afresh", state_directory, error->message);
}

Ledger *setup_read_gains(const char *state_directory)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GString) text = read_stored(state_directory, GAINS_NAME, GAINS_MAX_BYTES, &error);
    Ledger *ledger = text ? ledger_parse(text->str, text->len, clock_wall_seconds(), &error) : NULL;
    if (error)
        log_warning("cannot use %s/" GAINS_NAME ": %s; gains are counted afresh", state_directory, error->message);
    return ledger ?: ledger_new();
}

/* Takes over `content`. */
static bool store(const char *directory, const char *name, json_object *content, GError **error)
{
    g_autoptr(json_object) root = content;
    g_autofree char *path = g_build_filename(directory, name, NULL);
    g_autofree char *draft = g_strdup_printf("%s/.%s.new", directory, name);
    /* GLib's own way to replace a file waits for the disk, and held threads would wait with it. */
    bool stored = g_file_set_contents_full(draft, json_compact(root), -1, G_FILE_SET_CONTENTS_NONE, 0600, error) &&
                  (rename(draft, path) == 0 || fail_errno(error, "cannot write %s", path));
    if (!stored)
        unlink(draft);
    return stored;
}

bool setup_store_learned(const Setup *setup, const char *state_directory, const Learner *learner, GError **error)
{
    return store(state_directory, LEARNED_NAME, learner_to_json(learner, setup->model), error);
}

bool setup_store_evidence(const char *state_directory, const Bands *bands, GError **error)
{
    return store(state_directory, EVIDENCE_NAME, evidence_to_json(bands), error);
}

bool setup_store_gains(const char *state_directory, const Ledger *ledger, GError **error)
{
    return store(state_directory, GAINS_NAME, ledger_to_json(ledger), error);
}

json_object *setup_describe_models(const Setup *setup, const char *state_directory)
{
    json_object *models = json_object_new_object();
    json_set_text(models, "path", setup->model_path);
    model_describe(setup->model, models);
    json_set_text(models, "instructions", inference_sets()->name);
    json_object *balancer = json_set_object(models, "balancer");
    json_set_text(balancer, "path", setup->balancer_model_path);
    json_object_object_add(balancer, "card", json_object_get(setup->balancer_model->card));
    json_set_text(models, "state_directory", state_directory);
    return models;
}

bool setup_is_paused(const char *state_directory)
{
    g_autofree char *path = g_build_filename(state_directory, PAUSED_NAME, NULL);
    return access(path, F_OK) == 0;
}

bool setup_store_paused(const char *state_directory, bool paused, GError **error)
{
    if (!paused)
        return remove_stored(state_directory, PAUSED_NAME, error);
    if (setup_is_paused(state_directory))
        return true;
    g_autofree char *path = g_build_filename(state_directory, PAUSED_NAME, NULL);
    auto_close int descriptor = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    return descriptor >= 0 || fail_errno(error, "plbd is paused, but only until it restarts: cannot write %s", path);
}
