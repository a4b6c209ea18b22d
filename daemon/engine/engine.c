/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/engine/engine.h"

Engine *engine_new(const Topology *topology)
{
    Engine *engine = g_new(Engine, 1);
    *engine = (Engine){.topology = topology, .forecaster = forecaster_new(), .pacer = PACER_INIT};
    bands_init(&engine->bands);
    engine->policy = policy_new(topology, &engine->bands);
    return engine;
}

void engine_free(Engine *engine)
{
    policy_free(engine->policy);
    bands_clear(&engine->bands);
    forecaster_free(engine->forecaster);
    g_free(engine);
}

void engine_restart(Engine *engine, const Topology *topology)
{
    policy_free(engine->policy);
    engine->topology = topology;
    engine->policy = policy_new(topology, &engine->bands);
    engine->pacer = PACER_INIT;
    engine->decision = NULL;
}

const Batch *engine_begin_tick(Engine *engine, const Snapshot *snapshot, const Settings *settings)
{
    return forecaster_begin(engine->forecaster, settings->forecast, snapshot, &engine->topology->online);
}

const Decision *engine_finish_tick(Engine *engine, const Snapshot *snapshot, const Settings *settings)
{
    const Risk *risks = forecaster_finish(engine->forecaster, settings->forecast, snapshot);
    engine->decision = policy_decide(engine->policy, snapshot, risks, settings, engine->pacer.credit);
    ARRAY_FOREACH (TrialResult, result, engine->decision->results)
        ++*(result->is_kept ? &engine->trials_kept : &engine->trials_rejected);
    pacer_update(&engine->pacer, snapshot, engine->decision, settings->interval_usec);
    return engine->decision;
}

const Decision *engine_tick(Engine *engine, const Snapshot *snapshot, const Settings *settings, const Model *model)
{
    const Batch *batch = engine_begin_tick(engine, snapshot, settings);
    model_predict(model, batch->rows, batch->count, batch->risks);
    return engine_finish_tick(engine, snapshot, settings);
}
