/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "accel/crossover.h"

#include "base/clock.h"

#define ROUNDS 5
/* A tick finds the helper asleep, so a round must too. This also leaves a shared CPU to the ticks. */
#define REST_USEC (2 * USEC_PER_MSEC)
/* A driver may finish compiling at the first batch of a size. No tick waits for this. */
#define WAIT_USEC (10 * USEC_PER_SEC)

static int compare_numbers(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) - (*(const double *)left < *(const double *)right);
}

static double median(double values[ROUNDS])
{
    qsort(values, ROUNDS, sizeof *values, compare_numbers);
    return values[ROUNDS / 2];
}

/* A small batch takes less than a microsecond. */
static double thread_usec(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * USEC_PER_SEC + (double)now.tv_nsec / NSEC_PER_USEC;
}

static bool measure_size(Channel *channel, const Model *model, const Batch *batch, double *cpu_usec,
                         double *accelerator_usec, GError **error)
{
    g_autofree Risk *ours = g_new0(Risk, batch->count);
    double cpu[ROUNDS];
    double accelerator[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        g_usleep(REST_USEC);
        double began_usec = thread_usec();
        model_predict(model, batch->rows, batch->count, ours);
        cpu[round] = thread_usec() - began_usec;
        if (!channel_score(channel, model, batch, WAIT_USEC, &accelerator[round], error))
            return false;
        for (size_t i = 0; i < batch->count; i++)
            if (!channel_check_risk(batch->risks[i], ours[i], error))
                return false;
    }
    *cpu_usec = median(cpu);
    *accelerator_usec = median(accelerator);
    return true;
}

bool crossover_measure(Channel *channel, const Model *model, BatchCosts *costs, GError **error)
{
    g_autofree FeatureRow *rows = g_new0(FeatureRow, ACCEL_MAX_ROWS);
    g_autofree const FeatureRow **pointers = g_new(const FeatureRow *, ACCEL_MAX_ROWS);
    g_autofree Risk *risks = g_new(Risk, ACCEL_MAX_ROWS);
    g_autoptr(GRand) random = g_rand_new_with_seed(0);
    for (size_t row = 0; row < ACCEL_MAX_ROWS; row++) {
        pointers[row] = &rows[row];
        for (size_t i = 0; i < model->width; i++)
            rows[row].values[model->inputs[i]] =
                model->mean[i] + model->scale[i] * (float)g_rand_double_range(random, -2, 2);
    }
    for (int size = 0; size < ACCEL_SIZES; size++)
        if (!measure_size(channel, model, &(Batch){pointers, 1U << size, risks}, &costs->cpu_usec[size],
                          &costs->accelerator_usec[size], error))
            return false;
    return true;
}

size_t crossover_find(const BatchCosts *costs)
{
    size_t rows = 0;
    for (int size = ACCEL_SIZES - 1; size >= 0 && costs->accelerator_usec[size] < costs->cpu_usec[size]; size--)
        rows = 1U << size;
    return rows;
}

double crossover_estimate_cpu_usec(const BatchCosts *costs, size_t count)
{
    guint size = g_bit_storage(count) - 1;
    return costs->cpu_usec[size] * (double)count / (1U << size);
}
