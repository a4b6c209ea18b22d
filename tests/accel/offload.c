/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Usage: offload SOCKET auto|always WAIT_USEC MODEL ROWS. It stands in for the daemon, with batches of any size and a
 * clock that the caller sets. ROWS is a file of floats. Each line of input, "COUNT SECONDS", is a tick at that time
 * with the first COUNT rows, and is answered by the status in JSON, with how long the tick took and its greatest
 * difference from the CPU's risks. */
#include "accel/offload.h"

#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/error.h"

static void tick(Offload *offload, const OffloadOptions *options, const Model *model, const FeatureRow *rows,
                 size_t count, uint64_t now_usec)
{
    g_autofree const FeatureRow **pointers = g_new(const FeatureRow *, count);
    g_autofree Risk *risks = g_new0(Risk, count);
    g_autofree Risk *expected = g_new0(Risk, count);
    for (size_t i = 0; i < count; i++)
        pointers[i] = &rows[i];
    uint64_t began_usec = clock_now_usec();
    offload_score(offload, options, model, &(Batch){pointers, count, risks}, now_usec);
    uint64_t took_usec = clock_now_usec() - began_usec;
    model_predict(model, pointers, count, expected);
    double worst = 0;
    for (size_t i = 0; i < count; i++) {
        for (Target target = 0; target < TARGET_COUNT; target++) {
            double difference = fabsf(*risk_of(&risks[i], target) - *risk_of(&expected[i], target));
            worst = isnan(difference) ? 1 : MAX(worst, difference);
        }
    }
    g_autoptr(json_object) status = offload_describe(offload);
    json_set_number(status, "seconds", usec_to_seconds(took_usec));
    json_set_number(status, "difference", worst);
    puts(json_compact(status));
    fflush(stdout);
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    if (argc != 6)
        fail_usage(&error, "give a socket, a mode, a wait, a model and a file of rows");
    g_autoptr(Model) model = error ? NULL : model_load(argv[4], &error);
    g_autoptr(GMappedFile) file = model ? g_mapped_file_new(argv[5], FALSE, &error) : NULL;
    if (!file)
        return error_report(error);
    OffloadOptions options = {g_str_equal(argv[2], "auto") ? OFFLOAD_AUTO : OFFLOAD_ALWAYS, argv[1],
                              g_ascii_strtoull(argv[3], NULL, 10)};
    g_autoptr(Offload) offload = offload_new();
    for (char line[64]; fgets(line, sizeof line, stdin);) {
        char *rest = NULL;
        size_t count = g_ascii_strtoull(line, &rest, 10);
        tick(offload, &options, model, (const FeatureRow *)(void *)g_mapped_file_get_contents(file),
             MIN(count, g_mapped_file_get_length(file) / sizeof(FeatureRow)),
             g_ascii_strtoull(rest, NULL, 10) * USEC_PER_SEC);
    }
    return 0;
}
