/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the clients of the benchmark's servers share. */
#pragma once

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MAX_CONNECTIONS 64
#define REPLY_PATIENCE_SECONDS 5

static inline void need(int succeeded, const char *what)
{
    if (!succeeded) {
        perror(what);
        exit(1);
    }
}

static inline double now_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static inline struct pollfd connect_to(const char *port)
{
    struct sockaddr_in address = {AF_INET, htons((uint16_t)strtol(port, NULL, 10)), {htonl(INADDR_LOOPBACK)}};
    int stream = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(stream, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    need(connect(stream, (struct sockaddr *)&address, sizeof address) == 0, "connect");
    return (struct pollfd){stream, POLLIN, 0};
}

static inline void send_request(const struct pollfd *stream, const char *request)
{
    need(write(stream->fd, request, strlen(request)) > 0, "write");
}

/* A reply must fit one read. */
static inline void take_reply(const struct pollfd *stream)
{
    char reply[4096];
    need(read(stream->fd, reply, sizeof reply) > 0, "read");
}
