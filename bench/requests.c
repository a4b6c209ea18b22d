/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Usage: requests PORT CONNECTIONS RATE SECONDS REQUEST
 * Sends the request to loopback at random times with that mean rate, and prints the 99th percentile of the latency.
 * Latency counts from when a request was due, so a stall is not hidden by sending less. */
#include <math.h>
#include <sys/prctl.h>

#include "bench/loopback.h"

static int compare(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) - (*(const double *)left < *(const double *)right);
}

int main(int argc, char **argv)
{
    need(argc == 6, "usage: requests PORT CONNECTIONS RATE SECONDS REQUEST");
    long connections = strtol(argv[2], NULL, 10);
    double rate = strtod(argv[3], NULL);
    size_t total = (size_t)(rate * strtod(argv[4], NULL));
    double *latencies = calloc(total, sizeof *latencies);
    need(connections > 0 && connections <= MAX_CONNECTIONS && total > 0 && latencies, "arguments");
    struct pollfd streams[MAX_CONNECTIONS];
    double due_of[MAX_CONNECTIONS] = {0};
    for (long i = 0; i < connections; i++)
        streams[i] = connect_to(argv[1]);
    prctl(PR_SET_TIMERSLACK, 1);

    size_t sent = 0;
    size_t answered = 0;
    for (double due = now_seconds(); answered < total;) {
        for (long i = 0; i < connections && sent < total && due <= now_seconds(); i++) {
            if (due_of[i] > 0)
                continue;
            send_request(&streams[i], argv[5]);
            due_of[i] = due;
            due -= log(1 - drand48()) / rate;
            sent++;
        }
        int can_send = sent < total && sent - answered < (size_t)connections;
        double wait = can_send ? fmax(due - now_seconds(), 0) : REPLY_PATIENCE_SECONDS;
        struct timespec timeout = {(time_t)wait, (long)((wait - floor(wait)) * 1e9)};
        need(ppoll(streams, (nfds_t)connections, &timeout, NULL) > 0 || can_send, "no reply");
        for (long i = 0; i < connections; i++) {
            if (!streams[i].revents)
                continue;
            take_reply(&streams[i]);
            need(due_of[i] > 0, "unexpected reply");
            latencies[answered++] = now_seconds() - due_of[i];
            due_of[i] = 0;
        }
    }
    qsort(latencies, total, sizeof *latencies, compare);
    printf("p99_us=%.0f\nrequests=%zu\n", latencies[total * 99 / 100] * 1e6, total);
    free(latencies);
    return 0;
}
