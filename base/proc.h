/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What /proc and /sys say about threads and CPUs. A thread can vanish at any moment, so every reader may fail. */
#pragma once

#include "base/cpuset.h"
#include "base/thread.h"

typedef struct {
    ThreadId id;
    char name[THREAD_NAME_SIZE];
    char state;
    pid_t parent;
    pid_t session;
    bool kernel_thread;
    bool never_execed;
    bool realtime;
    int nice;
    int cpu;
    uint64_t user_ticks;
    uint64_t stack_address; /* chosen anew at exec; 0 if we may not see it */
} ProcStat;

typedef struct {
    pid_t pid;
    uid_t uid; /* effective */
    uint64_t sleeps;
    uint64_t preemptions;
    bool is_nested; /* in a pid namespace below that of /proc */
} ProcStatus;

bool proc_parse_stat(const char *text, ProcStat *stat);
bool proc_read_stat(pid_t tid, ProcStat *stat);
bool proc_read_status(pid_t tid, ProcStatus *status);
/* False for a zombie too. A thread whose file cannot be read for another cause than its absence counts as alive. */
bool proc_is_alive(ThreadId thread);
bool proc_read_affinity(pid_t tid, CpuSet *mask);

/* The number after `key`, and any colon or blanks, at the start of a line. */
bool proc_find_number(const char *text, const char *key, uint64_t *value);

/* GArrays of pid_t; empty for a process that has gone. */
GArray *proc_list_processes(void);
GArray *proc_list_threads(pid_t pid);
/* `root` and its living descendants. */
GArray *proc_list_tree(pid_t root);

bool proc_read_online_cpus(CpuSet *cpus);
/* One more than the highest number that a CPU can ever have. */
int proc_cpu_limit(void);

/* Whether /proc is mounted so that users see only their own processes. */
bool proc_hides_processes(void);
