/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A load for the live tests. It reads one command a line, and answers each with the tids that it made.
 *
 *   hogs N          N threads that spin            sleepers N     N threads that sleep
 *   pair            two that wake each other       timer          one that only its timer wakes
 *   rally          two that wake each other with no work between
 *   churn           keeps making short-lived busy threads
 *   burst N         N threads that work briefly on timers of one period, each just after the last
 *   crowd N         N threads that spin once all have been made, which for hundreds is far quicker
 *   name TID TEXT   renames a thread; \n in TEXT is a newline
 *   TID thread      that hog makes a thread        TID fork       ... a process
 *   TID orphan      ... a process whose parent exits; TID daemon has that exec, too
 *   TID ring        ... an io_uring, for which the kernel makes a thread
 *   TID storm       ... processes that make processes, without end; it does not answer with their pids
 *   TID exit        it exits                       TID rest       it sleeps from now on
 *   TID look [OTHER]  it reads its mask, or that thread's, and answers with the count of CPUs
 *   TID look32      ... by the syscall of 32-bit x86 programs
 *   TID nproc       it makes a process, which does so first of all
 *   TID pin         it pins itself to the CPU that it is on
 *   TID flood       it reads its mask without end, and exits if that changes
 *   TID exec PATH   it execs PATH, which answers with its pid
 */
#include <dirent.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tests/live/count_cpus.h"

#define STORM_PAUSE_USEC 3000
#define STORM_LIFE_USEC 1500000
#define BURST_PERIOD_NS 2000000
#define BURST_STEP_NS 80000
#define BURST_WORK_NS 40000
#define SMALL_STACK_BYTES 65536

typedef struct {
    void (*work)(long);
    long argument;
    int announce;
} Job;

static atomic_int addressee;
static char order[4096];
static pthread_barrier_t crowd_is_whole;
static long loops_per_turn;

static void need(int succeeded, const char *what)
{
    if (!succeeded) {
        perror(what);
        _exit(1);
    }
}

static void *begin(void *pointer)
{
    Job job = *(Job *)pointer;
    pid_t tid = gettid();
    need(write(job.announce, &tid, sizeof tid) == sizeof tid, "write");
    job.work(job.argument);
    return NULL;
}

static pid_t start_thread(void (*work)(long), long argument)
{
    int ends[2];
    pthread_t thread;
    pthread_attr_t attributes;
    pid_t tid = 0;
    need(pipe(ends) == 0, "pipe");
    Job job = {work, argument, ends[1]};
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, (size_t)SMALL_STACK_BYTES + (size_t)sysconf(_SC_THREAD_STACK_MIN));
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    need(pthread_create(&thread, &attributes, begin, &job) == 0, "pthread_create");
    need(read(ends[0], &tid, sizeof tid) == sizeof tid, "read");
    close(ends[0]);
    close(ends[1]);
    return tid;
}

static void rest(long unused)
{
    for (;;)
        pause();
}

static void spin(long loops)
{
    for (volatile long i = 0; i < loops; i++)
        continue;
}

static pid_t make_process(int execs)
{
    pid_t pid = fork();
    need(pid >= 0, "fork");
    if (pid == 0) {
        close(STDOUT_FILENO);
        if (execs)
            execlp("sleep", "sleep", "infinity", NULL);
        rest(0);
    }
    return pid;
}

static void make_orphan(int execs)
{
    pid_t middle = fork();
    if (middle == 0) {
        dprintf(STDOUT_FILENO, "%d", make_process(execs));
        _exit(0);
    }
    waitpid(middle, NULL, 0);
}

static void storm(void)
{
    signal(SIGCHLD, SIG_IGN);
    dprintf(STDOUT_FILENO, "\n");
    for (;;) {
        spin(STORM_PAUSE_USEC * 1000L);
        if (fork() == 0) {
            need(fork() >= 0, "fork");
            usleep(STORM_LIFE_USEC);
            _exit(0);
        }
    }
}

/* Gives the tid of the ring's thread, which is the youngest; or 0 if the kernel refuses. */
static pid_t make_ring(void)
{
    if (syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){.flags = IORING_SETUP_SQPOLL}) < 0)
        return 0;
    pid_t youngest = 0;
    DIR *threads = opendir("/proc/self/task");
    for (const struct dirent *entry; (entry = readdir(threads));)
        youngest = (pid_t)strtol(entry->d_name, NULL, 10);
    closedir(threads);
    return youngest;
}

static void count_cpus_in_child(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(dprintf(STDOUT_FILENO, "%d", count_cpus(0)) < 0);
    waitpid(child, NULL, 0);
}

static void pin_here(void)
{
    cpu_set_t here = {0};
    CPU_SET(sched_getcpu(), &here);
    need(sched_setaffinity(0, sizeof here, &here) == 0, "sched_setaffinity");
}

static void flood(void)
{
    dprintf(STDOUT_FILENO, "\n");
    for (int first = count_cpus(0); count_cpus(0) == first;)
        continue;
    _exit(1);
}

static void hog(long unused)
{
    for (pid_t self = gettid();;) {
        while (addressee != self)
            continue;
        addressee = 0;
        char verb = order[0];
        if (strcmp(order, "thread") == 0)
            dprintf(STDOUT_FILENO, "%d", start_thread(rest, 0));
        else if (strcmp(order, "fork") == 0)
            dprintf(STDOUT_FILENO, "%d", make_process(0));
        else if (strcmp(order, "orphan") == 0 || strcmp(order, "daemon") == 0)
            make_orphan(verb == 'd');
        else if (strcmp(order, "ring") == 0)
            dprintf(STDOUT_FILENO, "%d", make_ring());
        else if (strcmp(order, "storm") == 0)
            storm();
        else if (strcmp(order, "look32") == 0)
            dprintf(STDOUT_FILENO, "%d", count_cpus_in_32_bits());
        else if (strncmp(order, "look", 4) == 0)
            dprintf(STDOUT_FILENO, "%d", count_cpus((pid_t)strtol(order + 4, NULL, 10)));
        else if (strcmp(order, "nproc") == 0)
            count_cpus_in_child();
        else if (strcmp(order, "pin") == 0)
            pin_here();
        else if (strcmp(order, "flood") == 0)
            flood();
        else if (strncmp(order, "exec ", 5) == 0)
            need(execl(order + 5, order + 5, "execed", NULL) == 0, "exec");
        int rests = strcmp(order, "rest") == 0;
        dprintf(STDOUT_FILENO, "\n");
        if (verb == 'e')
            return;
        if (rests)
            rest(0);
    }
}

static void join_crowd(long unused)
{
    pthread_barrier_wait(&crowd_is_whole);
    hog(0);
}

static void start_crowd(long count)
{
    pthread_barrier_init(&crowd_is_whole, NULL, (unsigned)count);
    for (long i = 0; i < count; i++)
        dprintf(STDOUT_FILENO, "%d ", start_thread(join_crowd, 0));
}

/* The argument holds two descriptors. */
static void bounce(long ends)
{
    for (char ball = 0; read((int)(ends >> 16), &ball, 1) == 1;) {
        spin(loops_per_turn);
        need(write((int)(ends & 0xffff), &ball, 1) == 1, "write");
    }
}

static void start_pair(long loops)
{
    loops_per_turn = loops;
    int there[2];
    int back[2];
    need(pipe(there) == 0 && pipe(back) == 0 && write(there[1], "", 1) == 1, "pipe");
    dprintf(STDOUT_FILENO, "%d ", start_thread(bounce, (long)there[0] << 16 | back[1]));
    dprintf(STDOUT_FILENO, "%d", start_thread(bounce, (long)back[0] << 16 | there[1]));
}

static void follow_timer(long unused)
{
    for (;; usleep(1000))
        spin(500000);
}

static long long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* Each has ended before the next is due. If they queued, the kernel would shuffle their order. */
static void join_burst(long place)
{
    need(prctl(PR_SET_TIMERSLACK, 1L) == 0, "prctl");
    for (;;) {
        long long due_ns = (now_ns() / BURST_PERIOD_NS + 1) * BURST_PERIOD_NS + place * BURST_STEP_NS;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &(struct timespec){due_ns / 1000000000, due_ns % 1000000000},
                        NULL);
        for (long long end_ns = now_ns() + BURST_WORK_NS; now_ns() < end_ns;)
            continue;
    }
}

static void churn(long unused)
{
    for (;; usleep(20000))
        start_thread(spin, 5000000);
}

static void rename_thread(char *arguments)
{
    char *name = NULL;
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%ld/comm", strtol(arguments, &name, 10));
    char *escape = strstr(++name, "\\n");
    if (escape) {
        *escape = '\n';
        memmove(escape + 1, escape + 2, strlen(escape + 1));
    }
    int file = open(path, O_WRONLY);
    need(file >= 0 && write(file, name, strlen(name)) > 0, path);
    close(file);
}

static void obey(char *line)
{
    char *arguments = strchrnul(line, ' ');
    long count = strtol(arguments, NULL, 10);
    if (strncmp(line, "name", 4) == 0)
        rename_thread(arguments);
    else if (strcmp(line, "pair") == 0 || strcmp(line, "rally") == 0)
        start_pair(*line == 'p' ? 50000 : 0);
    else if (strncmp(line, "crowd", 5) == 0)
        start_crowd(count);
    else if (strncmp(line, "burst", 5) == 0)
        for (long i = 0; i < count; i++)
            dprintf(STDOUT_FILENO, "%d ", start_thread(join_burst, i));
    else if (strcmp(line, "timer") == 0 || strcmp(line, "churn") == 0)
        dprintf(STDOUT_FILENO, "%d", start_thread(*line == 't' ? follow_timer : churn, 0));
    else
        for (long i = 0; i < count; i++)
            dprintf(STDOUT_FILENO, "%d ", start_thread(*line == 'h' ? hog : rest, 0));
    dprintf(STDOUT_FILENO, "\n");
}

int main(int argc, char **argv)
{
    if (argc > 1)
        dprintf(STDOUT_FILENO, "%d\n", getpid());
    for (char line[sizeof order]; fgets(line, sizeof line, stdin);) {
        line[strcspn(line, "\n")] = '\0';
        char *rest_of_line = NULL;
        long tid = strtol(line, &rest_of_line, 10);
        if (tid > 0) {
            snprintf(order, sizeof order, "%s", rest_of_line + 1);
            addressee = (int)tid;
        } else {
            obey(line);
        }
    }
    return 0;
}
