/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Usage: load http|redis|postgresql PORT CONNECTIONS THREADS LOG
 * The client of the benchmark's servers, on loopback. Each line of its input, until that ends, replaces the load:
 *
 *     CALLERS RATE RATE_SLOPE PARALLEL_GAP SEED
 *
 * So many callers send back to back. Other requests arrive at random, at a rate that changes by the slope each second.
 * If the gap is not 0, a parallel request comes after each such time. A request is timed from when it was due, so that
 * a stall is not hidden by sending less. LOG is a file that is mapped as a Log; client.py reads it. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <math.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define MAX_CONNECTIONS 64
#define REPLY_PATIENCE_SECONDS 20
#define REPLY_BYTES 4096
#define PGBENCH_ACCOUNTS 100000

typedef enum {
    KIND_SMALL,
    KIND_PARALLEL,
    KIND_UNSENT, /* it was still waiting for a connection when the load was replaced */
} Kind;

typedef struct {
    double due;
    float seconds;
    uint32_t kind;
} Entry;

typedef struct {
    _Atomic uint64_t count; /* the reader sets it back to 0 */
    uint64_t unused;
    Entry entries[];
} Log;

typedef struct {
    double began;
    int callers;
    double rate;
    double slope;
    double parallel_gap;
    unsigned seed;
} Load;

typedef struct {
    double due; /* 0 while it is free */
    Kind kind;
    bool is_caller;
    size_t received;
    char reply[REPLY_BYTES];
} Connection;

typedef struct {
    unsigned short arrivals[3];
    unsigned short keys[3];
    int index;
    int calling;
    int loads[2]; /* a pipe */
    Load load;
    double next_arrival;
    double next_parallel;
    struct pollfd streams[1 + MAX_CONNECTIONS]; /* the pipe, and then the connections */
    Connection connections[MAX_CONNECTIONS];
} Worker;

typedef struct {
    const char *name;
    int (*write_request)(char *text, size_t size, Kind kind, long key);
    const char *reply_start; /* unless it has failed */
    const char *reply_end;
    size_t end_length;
} Protocol;

static const Protocol *protocol;
static Log *request_log;
static uint64_t log_capacity;
static int thread_count;
static int connections_each;

static void need(bool succeeded, const char *what)
{
    if (!succeeded) {
        fprintf(stderr, "load: %s\n", what);
        _exit(1);
    }
}

static double now_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static int write_http(char *text, size_t size, Kind kind, long key)
{
    return snprintf(text, size, "GET /%s?key=%ld HTTP/1.1\r\nHost: localhost\r\n\r\n",
                    kind == KIND_PARALLEL ? "parallel" : "", key);
}

static int write_redis(char *text, size_t size, Kind kind, long key)
{
    return snprintf(text, size, "INCR counter%ld\r\n", key % 1000);
}

/* The query is that of pgbench -S. A message is its type, its length without that, and a text with its NUL. */
static int write_postgresql(char *text, size_t size, Kind kind, long key)
{
    int length = 5 + snprintf(text + 5, size - 5, "SELECT abalance FROM pgbench_accounts WHERE aid = %ld", key) + 1;
    text[0] = 'Q';
    memcpy(text + 1, &(uint32_t){htonl((uint32_t)length - 1)}, 4);
    return length;
}

/* Every HTTP server of the benchmark ends its body with a full stop and a newline. */
static const Protocol protocols[] = {
    {"http", write_http, "HTTP/1.1 200", ".\n", 2},
    {"redis", write_redis, ":", "\r\n", 2},
    {"postgresql", write_postgresql, "T", "Z\0\0\0\5I", 6},
};

/* Says whether the reply is whole. */
static bool receive(int stream, Connection *connection, const char *start)
{
    char *reply = connection->reply;
    ssize_t length = read(stream, reply + connection->received, REPLY_BYTES - connection->received);
    need(length > 0, "the server hung up, or its reply is too long");
    size_t received = connection->received += (size_t)length;
    need(strncmp(reply, start, received < strlen(start) ? received : strlen(start)) == 0, "a request has failed");
    bool is_whole = received >= protocol->end_length &&
                    memcmp(reply + received - protocol->end_length, protocol->reply_end, protocol->end_length) == 0;
    connection->received = is_whole ? 0 : received;
    return is_whole;
}

static int connect_to(uint16_t port, Connection *connection)
{
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    int stream = socket(AF_INET, SOCK_STREAM, 0);
    need(stream >= 0 && connect(stream, (struct sockaddr *)&address, sizeof address) == 0, "cannot connect");
    setsockopt(stream, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (protocol->write_request == write_postgresql) {
        /* Its length, version 3.0, and the parameters. */
        static const char startup[] = "\0\0\0\46\0\3\0\0user\0bench\0database\0postgres\0";
        need(write(stream, startup, sizeof startup) == sizeof startup, "cannot log in");
        while (!receive(stream, connection, "R")) {
        }
    }
    return stream;
}

static void log_request(double due, double now, Kind kind)
{
    uint64_t index = atomic_fetch_add_explicit(&request_log->count, 1, memory_order_relaxed);
    need(index < log_capacity, "the log is full");
    request_log->entries[index] = (Entry){due, (float)(now - due), kind};
}

/* Takes the first free connection, as a pool does. Says whether there was one. */
static bool send_request(Worker *worker, double due, Kind kind, bool is_caller)
{
    for (int i = 0; i < connections_each; i++) {
        Connection *connection = &worker->connections[i];
        if (connection->due > 0)
            continue;
        char text[128];
        int length = protocol->write_request(text, sizeof text, kind, 1 + nrand48(worker->keys) % PGBENCH_ACCOUNTS);
        need(write(worker->streams[1 + i].fd, text, (size_t)length) == length, "cannot send");
        connection->due = due;
        connection->kind = kind;
        connection->is_caller = is_caller;
        return true;
    }
    return false;
}

static void draw_arrival(Worker *worker)
{
    const Load *load = &worker->load;
    double rate = (load->rate + load->slope * (worker->next_arrival - load->began)) / thread_count;
    worker->next_arrival += rate > 0 ? -log(1 - erand48(worker->arrivals)) / rate : INFINITY;
}

/* A backlog of one arm or phase must not count against the next, and must not vanish either. */
static void replace_load(Worker *worker)
{
    Load load;
    need(read(worker->loads[0], &load, sizeof load) == sizeof load, "cannot take the next load");
    for (; worker->next_arrival < load.began; draw_arrival(worker))
        log_request(worker->next_arrival, load.began, KIND_UNSENT);
    load.callers = (load.callers + thread_count - 1 - worker->index) / thread_count;
    worker->load = load;
    memcpy(worker->arrivals, (unsigned short[]){(unsigned short)worker->index, load.seed & 0xffff, load.seed >> 16},
           sizeof worker->arrivals);
    worker->next_arrival = load.began;
    draw_arrival(worker);
    worker->next_parallel = worker->index == 0 && load.parallel_gap > 0 ? load.began + load.parallel_gap : INFINITY;
}

/* Gives the time at which more can be sent without a reply. */
static double send_what_is_due(Worker *worker, double now)
{
    while (worker->calling < worker->load.callers && send_request(worker, now, KIND_SMALL, true))
        worker->calling++;
    for (; worker->next_parallel <= now; worker->next_parallel += worker->load.parallel_gap)
        if (!send_request(worker, worker->next_parallel, KIND_PARALLEL, false))
            return INFINITY;
    for (; worker->next_arrival <= now; draw_arrival(worker))
        if (!send_request(worker, worker->next_arrival, KIND_SMALL, false))
            return INFINITY;
    return fmin(worker->next_arrival, worker->next_parallel);
}

static void wait_for_replies(Worker *worker, double until)
{
    int in_use = connections_each;
    while (in_use > 0 && worker->connections[in_use - 1].due == 0)
        in_use--;
    double wait = fmin(fmax(until - now_seconds(), 0), REPLY_PATIENCE_SECONDS);
    struct timespec timeout = {(time_t)wait, (long)((wait - floor(wait)) * 1e9)};
    int ready = ppoll(worker->streams, 1 + (nfds_t)in_use, &timeout, NULL);
    need(ready != 0 || in_use == 0 || wait < REPLY_PATIENCE_SECONDS, "the server does not reply");
    for (int i = 0; ready > 0 && i < in_use; i++) {
        Connection *connection = &worker->connections[i];
        if (!worker->streams[1 + i].revents || !receive(worker->streams[1 + i].fd, connection, protocol->reply_start))
            continue;
        need(connection->due > 0, "a reply was not asked for");
        log_request(connection->due, now_seconds(), connection->kind);
        connection->due = 0;
        worker->calling -= connection->is_caller;
    }
    if (ready > 0 && worker->streams[0].revents)
        replace_load(worker);
}

static void *work(void *worker)
{
    prctl(PR_SET_TIMERSLACK, 1);
    for (;;)
        wait_for_replies(worker, send_what_is_due(worker, now_seconds()));
    return NULL;
}

static void start_worker(Worker *worker, int index, uint16_t port)
{
    worker->index = index;
    worker->keys[1] = (unsigned short)index;
    worker->next_arrival = worker->next_parallel = INFINITY;
    need(pipe(worker->loads) == 0, "cannot make a pipe");
    worker->streams[0] = (struct pollfd){worker->loads[0], POLLIN};
    for (int i = 0; i < connections_each; i++)
        worker->streams[1 + i] = (struct pollfd){connect_to(port, &worker->connections[i]), POLLIN};
    pthread_t thread;
    need(pthread_create(&thread, NULL, work, worker) == 0, "cannot start a thread");
}

static void map_log(const char *path)
{
    int file = open(path, O_RDWR | O_CLOEXEC);
    struct stat status;
    need(file >= 0 && fstat(file, &status) == 0 && (size_t)status.st_size > sizeof(Log), "cannot open the log");
    request_log = mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file, 0);
    need(request_log != MAP_FAILED, "cannot map the log");
    log_capacity = ((size_t)status.st_size - sizeof(Log)) / sizeof(Entry);
}

static Load parse_load(char *line)
{
    Load load = {.began = now_seconds(), .callers = (int)strtol(line, &line, 10)};
    load.rate = strtod(line, &line);
    load.slope = strtod(line, &line);
    load.parallel_gap = strtod(line, &line);
    load.seed = (unsigned)strtoul(line, &line, 10);
    need(*line == '\n' && load.callers <= thread_count * connections_each, "that is no load for these connections");
    return load;
}

int main(int argc, char **argv)
{
    need(argc == 6, "usage: load http|redis|postgresql PORT CONNECTIONS THREADS LOG");
    for (size_t i = 0; i < sizeof protocols / sizeof *protocols; i++)
        protocol = strcmp(argv[1], protocols[i].name) == 0 ? &protocols[i] : protocol;
    long connections = strtol(argv[3], NULL, 10);
    thread_count = (int)strtol(argv[4], NULL, 10);
    need(protocol && thread_count > 0 && thread_count <= connections && connections <= MAX_CONNECTIONS &&
             connections % thread_count == 0,
         "give a known protocol, and at most 64 connections that divide among the threads");
    connections_each = (int)connections / thread_count;
    map_log(argv[5]);
    static Worker workers[MAX_CONNECTIONS];
    for (int i = 0; i < thread_count; i++)
        start_worker(&workers[i], i, (uint16_t)strtol(argv[2], NULL, 10));
    need(write(STDOUT_FILENO, "\n", 1) == 1, "cannot say that it is connected");
    for (char line[256]; fgets(line, sizeof line, stdin);) {
        Load load = parse_load(line);
        for (int i = 0; i < thread_count; i++)
            need(write(workers[i].loads[1], &load, sizeof load) == sizeof load, "cannot pass the load on");
    }
    return 0;
}
