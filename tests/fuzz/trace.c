/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the reader takes, the policy must bear, as plbctl replay passes it on. */
#include "tests/fuzz/fuzz.h"

#include "ctl/dry_run.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static Model *model;
    static Settings *settings;
    model = model ?: model_load(NULL, NULL);
    settings = settings ?: settings_new_default();
    log_set_threshold(LOG_ERR);
    g_autoptr(GError) error = NULL;
    g_autoptr(TraceReader) reader = trace_reader_open(fuzz_file(data, size), &error);
    if (!fuzz_succeeded(reader, error))
        return 0;
    g_autoptr(DryRun) dry_run = dry_run_new(settings, model);
    for (TraceTick tick; trace_reader_next(reader, &tick, &error) && tick.snapshot;) {
        const Decision *decision = dry_run_tick(dry_run, &tick);
        ARRAY_FOREACH (Action, action, decision->actions)
            g_assert_true(!action->home || cpuset_overlaps(action->home, action->sample->allowed));
    }
    return 0;
}
