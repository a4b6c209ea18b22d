/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Usage: requests PORT CONNECTIONS RATE SECONDS REQUEST
 * Sends the request to loopback at random times with that mean rate, and prints the 99th percentile of the latency.
 * Latency counts from when a request was due, so a stall is not hidden by sending less. A reply must fit one read. */
#include <arpa/inet.h>
#include <math.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define MAX_CONNECTIONS 64
#define CONNECT_ATTEMPTS 1000
#define REPLY_PATIENCE_SECONDS 5

static void need(int succeeded, const char *what)
{
    if (!succeeded) {
        perror(what);
        exit(1);
    }
}

static double now_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static int connect_when_ready(long port)
{
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}};
    for (int attempt = 0;; attempt++) {
        int stream = socket(AF_INET, SOCK_STREAM, 0);
        setsockopt(stream, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        if (connect(stream, (struct sockaddr *)&address, sizeof address) == 0)
            return stream;
        need(attempt < CONNECT_ATTEMPTS, "connect");
        close(stream);
        usleep(10000);
    }
}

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
        streams[i] = (struct pollfd){connect_when_ready(strtol(argv[1], NULL, 10)), POLLIN, 0};
    prctl(PR_SET_TIMERSLACK, 1);

    size_t sent = 0;
    size_t answered = 0;
    for (double due = now_seconds(); answered < total;) {
        for (long i = 0; i < connections && sent < total && due <= now_seconds(); i++) {
            if (due_of[i] > 0)
                continue;
            need(write(streams[i].fd, argv[5], strlen(argv[5])) > 0, "write");
            due_of[i] = due;
            due -= log(1 - drand48()) / rate;
            sent++;
        }
        int can_send = sent < total && sent - answered < (size_t)connections;
        double wait = can_send ? fmax(due - now_seconds(), 0) : REPLY_PATIENCE_SECONDS;
        struct timespec timeout = {(time_t)wait, (long)((wait - floor(wait)) * 1e9)};
        need(ppoll(streams, (nfds_t)connections, &timeout, NULL) > 0 || can_send, "no reply");
        for (long i = 0; i < connections; i++) {
            char reply[4096];
            if (!streams[i].revents)
                continue;
            need(read(streams[i].fd, reply, sizeof reply) > 0 && due_of[i] > 0, "unexpected reply");
            latencies[answered++] = now_seconds() - due_of[i];
            due_of[i] = 0;
        }
    }
    qsort(latencies, total, sizeof *latencies, compare);
    printf("p99_us=%.0f\n", latencies[total * 99 / 100] * 1e6);
    free(latencies);
    return 0;
}
