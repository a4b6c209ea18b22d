/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Usage: mask_reads MODE THREADS GAP_USEC READS SECONDS
 *
 * Its threads read their masks about once in each gap, and only just after /proc has shown that they are held. After
 * that many reads, or seconds, it prints what they saw as JSON. By MODE, the threads
 *
 *   apart      spin, and read at random moments
 *   together   spin, and read at the same instants; `at_once` counts the reads that began during one on another CPU
 *   compat     the same, by the syscall of 32-bit x86 programs
 *   turns      pass a turn round through pipes
 */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "tests/live/count_cpus.h"

#define MAX_THREADS 64
#define MAX_READS 1000000

static bool takes_turns;
static bool is_together;
static bool is_compat;
static long threads;
static long long gap_ns;
static long wanted;
static long long end_ns;
static int turns[MAX_THREADS][2];
static int cpus_at_start;

static atomic_long reads;
static atomic_long wrong;
static atomic_long at_once;
static atomic_llong last_instant_ns;
static atomic_llong met_instant_ns;
static atomic_int reading_cpu = -1;
/* Of each read. The time that passed includes any that the thread spent in the queue for its CPU. */
static long long elapsed_ns[MAX_READS + MAX_THREADS];
static long long spent_ns[MAX_READS + MAX_THREADS];

static long long read_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static long long now_ns(void)
{
    return read_ns(CLOCK_MONOTONIC);
}

/* By the one way to see a mask that nothing waits for. It has a digit for every four CPUs. */
static bool is_held(void)
{
    char mask[2400] = "";
    FILE *status = fopen("/proc/thread-self/status", "re");
    for (char line[4096]; fgets(line, sizeof line, status) && sscanf(line, "Cpus_allowed: %2399s", mask) != 1;)
        continue;
    fclose(status);
    int cpus = 0;
    for (const char *digit = mask; *digit; digit++)
        cpus += __builtin_popcountl(strtoul((char[]){*digit, 0}, NULL, 16));
    return cpus < cpus_at_start;
}

/* A hypervisor may run one CPU later than the other, so the first to come waits a little for a second. */
static void await_instant(long long instant_ns)
{
    while (now_ns() < instant_ns)
        continue;
    if (atomic_exchange(&last_instant_ns, instant_ns) == instant_ns)
        met_instant_ns = instant_ns;
    while (met_instant_ns != instant_ns && now_ns() < instant_ns + gap_ns / 8)
        continue;
}

static void read_if_held(long long instant_ns)
{
    if (!is_held())
        return;
    int cpu = sched_getcpu();
    if (instant_ns)
        await_instant(instant_ns);
    long long run_ns = read_ns(CLOCK_THREAD_CPUTIME_ID);
    long long began_ns = now_ns();
    int other_cpu = atomic_exchange(&reading_cpu, cpu);
    wrong += (is_compat ? count_cpus_in_32_bits() : count_cpus(0)) != cpus_at_start;
    reading_cpu = -1;
    at_once += other_cpu >= 0 && other_cpu != cpu;
    long index = reads++;
    elapsed_ns[index] = now_ns() - began_ns;
    spent_ns[index] = read_ns(CLOCK_THREAD_CPUTIME_ID) - run_ns;
}

static void *work(void *pointer)
{
    long index = (long)pointer;
    unsigned seed = (unsigned)index;
    char turn = 0;
    for (long long due_ns = 0; reads < wanted && now_ns() < end_ns;) {
        if (takes_turns && (read(turns[index][0], &turn, 1) != 1 || write(turns[(index + 1) % threads][1], "", 1) != 1))
            break;
        if (now_ns() < due_ns)
            continue;
        /* The look at /proc comes a quarter of the gap before the instant. */
        long long instant_ns = (now_ns() / gap_ns + 1) * gap_ns;
        read_if_held(is_together ? instant_ns : 0);
        due_ns = is_together ? instant_ns + 3 * gap_ns / 4 : now_ns() + gap_ns / 2 + rand_r(&seed) % gap_ns;
    }
    close(turns[(index + 1) % threads][1]);
    return NULL;
}

static int compare(const void *left, const void *right)
{
    return (*(const long long *)left > *(const long long *)right) -
           (*(const long long *)left < *(const long long *)right);
}

static void print_times(const char *name, long long *times_ns)
{
    long last = reads > 0 ? reads - 1 : 0;
    qsort(times_ns, (size_t)reads, sizeof *times_ns, compare);
    printf(", \"%s_us\": {\"p50\": %lld, \"p99\": %lld, \"max\": %lld}", name, times_ns[last / 2] / 1000,
           times_ns[last * 99 / 100] / 1000, times_ns[last] / 1000);
}

int main(int argc, char **argv)
{
    if (argc != 6)
        return fputs("usage: mask_reads apart|together|compat|turns THREADS GAP_USEC READS SECONDS\n", stderr), 2;
    takes_turns = strcmp(argv[1], "turns") == 0;
    is_compat = strcmp(argv[1], "compat") == 0;
    is_together = is_compat || strcmp(argv[1], "together") == 0;
    threads = strtol(argv[2], NULL, 10);
    gap_ns = 1000 * strtol(argv[3], NULL, 10);
    wanted = strtol(argv[4], NULL, 10);
    end_ns = now_ns() + 1000000000LL * strtol(argv[5], NULL, 10);
    if (threads < 1 || threads > MAX_THREADS || gap_ns < 1 || wanted > MAX_READS)
        return fputs("mask_reads: a number is out of range\n", stderr), 2;
    cpus_at_start = count_cpus(0);
    pthread_t handles[MAX_THREADS];
    for (long i = 0; i < threads; i++)
        if (pipe(turns[i]) < 0 || (i == 0 && write(turns[0][1], "", 1) != 1))
            return perror("pipe"), 1;
    for (long i = 0; i < threads; i++)
        pthread_create(&handles[i], NULL, work, (void *)i);
    for (long i = 0; i < threads; i++)
        pthread_join(handles[i], NULL);
    printf("{\"reads\": %ld, \"wrong\": %ld, \"at_once\": %ld", (long)reads, (long)wrong, (long)at_once);
    print_times("elapsed", elapsed_ns);
    print_times("cpu", spent_ns);
    puts("}");
    return 0;
}
