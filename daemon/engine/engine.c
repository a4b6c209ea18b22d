/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/engine/engine.h"

#include "base/clock.h"

Engine *engine_new(const Topology *topology)
{
    Engine *engine = g_new(Engine, 1);
    *engine = (Engine){.topology = topology, .forecaster = forecaster_new(), .policy = policy_new(topology)};
    return engine;
}

void engine_free(Engine *engine)
{
    policy_free(engine->policy);
    forecaster_free(engine->forecaster);
    g_free(engine);
}

void engine_restart(Engine *engine, const Topology *topology)
{
    policy_free(engine->policy);
    engine->topology = topology;
    engine->policy = policy_new(topology);
    engine->pacer = (Pacer){0};
    engine->decision = NULL;
}

const Batch *engine_begin_tick(Engine *engine, const Snapshot *snapshot, const Settings *settings)
{
    return forecaster_begin(engine->forecaster, settings->forecast, snapshot, &engine->topology->online);
}

const Decision *engine_finish_tick(Engine *engine, const Snapshot *snapshot, const Settings *settings)
{
    const Risk *risks = forecaster_finish(engine->forecaster, settings->forecast, snapshot);
    engine->decision = policy_decide(engine->policy, snapshot, risks, settings);
    ARRAY_FOREACH (TrialResult, result, engine->decision->results)
        ++*(trial_result_is_kept(result) ? &engine->trials_kept : &engine->trials_rejected);
    pacer_update(&engine->pacer, snapshot, engine->decision);
    engine->rest_usec = pacer_rest_usec(&engine->pacer, settings->interval_usec, snapshot->traced);
    if (engine->decision->trial_tick_usec > 0)
        engine->rest_usec = advance(snapshot->time_usec, engine->decision->trial_tick_usec) ?: settings->interval_usec;
    return engine->decision;
}

const Decision *engine_tick(Engine *engine, const Snapshot *snapshot, const Settings *settings, const Model *model)
{
    const Batch *batch = engine_begin_tick(engine, snapshot, settings);
    model_predict(model, batch->rows, batch->count, batch->risks);
    return engine_finish_tick(engine, snapshot, settings);
}
