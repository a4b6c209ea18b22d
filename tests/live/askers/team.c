/* SPDX-License-Identifier: GPL-2.0-or-later */
/* LLVM's OpenMP reads the mask at the first parallel region, sizes the team by it, and sets it on each worker. */
#include <stdio.h>

static int is_held(void)
{
    FILE *status = fopen("/proc/thread-self/status", "re");
    char line[4096];
    char after_cpu = 0;
    while (fgets(line, sizeof line, status) && sscanf(line, "Cpus_allowed_list: %*[0-9]%c", &after_cpu) != 1)
        continue;
    fclose(status);
    return after_cpu == '\n';
}

/* Or the runtime would be started on entry to main. */
__attribute__((noinline)) static int count_team(void)
{
    _Atomic int members = 0;
#pragma omp parallel
    members++;
    return members;
}

int main(void)
{
    while (!is_held())
        for (volatile int i = 0; i < 1000000; i++)
            continue;
    printf("%d\n", count_team());
    fflush(stdout);
    for (;;)
        continue;
}
