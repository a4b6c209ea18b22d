/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "base/proc.h"

#include <mntent.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"

#define PF_FORKNOEXEC 0x00000040
#define PF_KTHREAD 0x00200000
#define MAX_STATUS_BYTES (1024 * 1024)

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
    STAT_STATE = 3,
    STAT_PARENT = 4,
    STAT_SESSION = 6,
    STAT_FLAGS = 9,
    STAT_USER_TIME = 14,
    STAT_NICE = 19,
    STAT_START = 22,
    STAT_STACK = 28,
    STAT_CPU = 39,
    STAT_POLICY = 41,
};

bool proc_parse_stat(const char *text, ProcStat *stat)
{
    /* The name may hold anything, brackets too, but no later field has one. */
    const char *name = strchr(text, '(');
    const char *name_end = strrchr(text, ')');
    if (!name || !name_end || name_end < name || name_end[1] != ' ' || !name_end[2])
        return false;

    uint64_t fields[STAT_POLICY + 1] = {0};
    const char *cursor = name_end + 3;
    for (int field = STAT_STATE + 1; field <= STAT_POLICY; field++) {
        char *end = NULL;
        fields[field] = strtoull(cursor, &end, 10);
        if (end == cursor)
            return false;
        cursor = end;
    }
    uint64_t policy = fields[STAT_POLICY];
    *stat = (ProcStat){
        .id = {(pid_t)strtol(text, NULL, 10), fields[STAT_START]},
        .state = name_end[2],
        .parent = (pid_t)fields[STAT_PARENT],
        .session = (pid_t)fields[STAT_SESSION],
        .kernel_thread = (fields[STAT_FLAGS] & PF_KTHREAD) != 0,
        .never_execed = (fields[STAT_FLAGS] & PF_FORKNOEXEC) != 0,
        .realtime = policy == SCHED_FIFO || policy == SCHED_RR || policy == SCHED_DEADLINE,
        .nice = (int)fields[STAT_NICE],
        .cpu = (int)fields[STAT_CPU],
        .user_ticks = fields[STAT_USER_TIME],
        .stack_address = fields[STAT_STACK],
    };
    memcpy(stat->name, name + 1, MIN((size_t)(name_end - name - 1), sizeof stat->name - 1));
    return true;
}

bool proc_read_stat(pid_t tid, ProcStat *stat)
{
    char text[1024];
    /* The file of the process would add up all its threads. */
    return file_read_start(text, sizeof text, "/proc/%d/task/%d/stat", tid, tid) > 0 && proc_parse_stat(text, stat);
}

static const char *find_value(const char *text, const char *key)
{
    size_t length = strlen(key);
    for (const char *at = strstr(text, key); at; at = strstr(at + 1, key)) {
        size_t gap = strspn(at + length, ": \t");
        if ((at == text || at[-1] == '\n') && gap > 0 && g_ascii_isdigit(at[length + gap]))
            return at + length + gap;
    }
    return NULL;
}

bool proc_find_number(const char *text, const char *key, uint64_t *value)
{
    const char *digits = find_value(text, key);
    if (digits)
        *value = strtoull(digits, NULL, 10);
    return digits != NULL;
}

bool proc_read_status(pid_t tid, ProcStatus *status)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/status", tid);
    g_autoptr(GString) text = file_read(path, MAX_STATUS_BYTES, NULL);
    const char *uids = text ? find_value(text->str, "Uid") : NULL;
    uint64_t pid = 0;
    ProcStatus read = {0};
    if (!uids || !proc_find_number(text->str, "Tgid", &pid) ||
        !proc_find_number(text->str, "voluntary_ctxt_switches", &read.sleeps) ||
        !proc_find_number(text->str, "nonvoluntary_ctxt_switches", &read.preemptions))
        return false;
    read.pid = (pid_t)pid;
    read.uid = (uid_t)strtoul(uids + strcspn(uids, "\t"), NULL, 10);
    const char *pids = find_value(text->str, "NSpid");
    read.is_nested = pids && pids[strcspn(pids, "\t\n")] == '\t';
    *status = read;
    return true;
}

bool proc_is_alive(ThreadId thread)
{
    ProcStat stat;
    errno = ESRCH;
    if (!proc_read_stat(thread.tid, &stat))
        return errno != ENOENT && errno != ESRCH;
    return thread_id_equal(stat.id, thread) && stat.state != 'Z' && stat.state != 'X';
}

bool proc_read_affinity(pid_t tid, CpuSet *mask)
{
    return sched_getaffinity(tid, sizeof *mask, (cpu_set_t *)mask) == 0;
}

static GArray *list_numbers(const char *path)
{
    GArray *numbers = array_new(pid_t);
    g_autoptr(DIR) directory = opendir(path);
    for (struct dirent *entry; directory && (entry = readdir(directory));) {
        uint64_t number = 0;
        if (text_to_u64(entry->d_name, INT32_MAX, &number))
            g_array_append_vals(numbers, &(pid_t){(pid_t)number}, 1);
    }
    return numbers;
}

GArray *proc_list_processes(void)
{
    return list_numbers("/proc");
}

GArray *proc_list_threads(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
    return list_numbers(path);
}

GArray *proc_list_tree(pid_t root)
{
    g_autoptr(GArray) processes = proc_list_processes();
    g_autoptr(GHashTable) parents = g_hash_table_new(NULL, NULL);
    ARRAY_FOREACH (pid_t, pid, processes) {
        ProcStat stat;
        if (proc_read_stat(*pid, &stat))
            g_hash_table_insert(parents, GINT_TO_POINTER(*pid), GINT_TO_POINTER(stat.parent));
    }
    GArray *tree = array_new(pid_t);
    ARRAY_FOREACH (pid_t, pid, processes) {
        pid_t ancestor = *pid;
        /* The list is not read at one instant, so with pid reuse it could hold a loop. */
        for (guint steps = 0; ancestor != 0 && ancestor != root && steps < processes->len; steps++)
            ancestor = GPOINTER_TO_INT(g_hash_table_lookup(parents, GINT_TO_POINTER(ancestor)));
        if (ancestor == root)
            g_array_append_vals(tree, pid, 1);
    }
    return tree;
}

bool proc_read_online_cpus(CpuSet *cpus)
{
    return file_read_cpus("/sys/devices/system/cpu/online", cpus);
}

int proc_cpu_limit(void)
{
    CpuSet possible = {0};
    if (!file_read_cpus("/sys/devices/system/cpu/possible", &possible))
        return CPUSET_CAPACITY;
    int limit = 1;
    CPUSET_FOREACH (cpu, &possible)
        limit = cpu + 1;
    return limit;
}

bool proc_hides_processes(void)
{
    /* The unit gives us a /proc of our own, with other options than the users' one. */
    FILE *table = setmntent("/proc/1/mounts", "re");
    if (!table)
        return true;
    bool hides = false;
    for (struct mntent *entry; (entry = getmntent(table));)
        hides |= g_str_equal(entry->mnt_dir, "/proc") && hasmntopt(entry, "hidepid");
    endmntent(table);
    return hides;
}
