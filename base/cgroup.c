/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "base/cgroup.h"

#include <mntent.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/file.h"
#include "base/proc.h"

typedef struct {
    char *unified;
    char *cpuset;
    char *cpu;
} Mounts;

/* Read once: the trees are mounted before any service starts. */
static const Mounts *find_mounts(void)
{
    static Mounts mounts;
    static bool searched;
    FILE *table = searched ? NULL : setmntent("/proc/self/mounts", "re");
    if (!table)
        return &mounts;
    searched = true;
    for (struct mntent *entry; (entry = getmntent(table));) {
        bool is_v1 = g_str_equal(entry->mnt_type, "cgroup");
        if (!mounts.unified && g_str_equal(entry->mnt_type, "cgroup2"))
            mounts.unified = g_strdup(entry->mnt_dir);
        if (!mounts.cpuset && is_v1 && hasmntopt(entry, "cpuset"))
            mounts.cpuset = g_strdup(entry->mnt_dir);
        if (!mounts.cpu && is_v1 && hasmntopt(entry, "cpu"))
            mounts.cpu = g_strdup(entry->mnt_dir);
    }
    endmntent(table);
    return &mounts;
}

static void replace(char **field, const char *value)
{
    g_free(*field);
    *field = g_strdup(value);
}

void cgroups_parse(const char *text, Cgroups *cgroups)
{
    *cgroups = (Cgroups){.unified = g_strdup("/")};
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, ":", 3);
        if (g_strv_length(fields) != 3)
            continue;
        g_auto(GStrv) controllers = g_strsplit(fields[1], ",", -1);
        if (g_strv_contains((const char *const *)controllers, "cpuset"))
            replace(&cgroups->cpuset, fields[2]);
        if (g_strv_contains((const char *const *)controllers, "cpu"))
            replace(&cgroups->cpu, fields[2]);
        /* The v2 line comes last, so it wins unless that tree is unused. */
        if ((!*fields[1] || g_str_equal(fields[1], "name=systemd")) && !g_str_equal(fields[2], "/"))
            replace(&cgroups->unified, fields[2]);
    }
}

bool cgroups_read(pid_t tid, Cgroups *cgroups)
{
    char text[16384];
    if (file_read_start(text, sizeof text, "/proc/%d/task/%d/cgroup", tid, tid) < 0)
        return false;
    cgroups_parse(text, cgroups);
    return true;
}

void cgroups_clear(Cgroups *cgroups)
{
    g_free(cgroups->unified);
    g_free(cgroups->cpuset);
    g_free(cgroups->cpu);
    *cgroups = (Cgroups){0};
}

/* Shortens the path to its parent's. False at the root. */
static bool climb(char *path)
{
    char *slash = strrchr(path, '/');
    if (!slash || g_str_equal(path, "/"))
        return false;
    slash[slash == path] = '\0';
    return true;
}

void cgroups_effective_cpus(const Cgroups *cgroups, CpuSet *cpus)
{
    const char *mount = cgroups->cpuset ? find_mounts()->cpuset : find_mounts()->unified;
    const char *file = cgroups->cpuset ? "cpuset.effective_cpus" : "cpuset.cpus.effective";
    g_autofree char *path = g_strdup(cgroups->cpuset ? cgroups->cpuset : cgroups->unified);
    /* A cgroup without the controller is under its nearest ancestor's cpuset. */
    for (bool more = mount != NULL; more; more = climb(path)) {
        g_autofree char *full = g_build_filename(mount, path, file, NULL);
        if (file_read_cpus(full, cpus) && !cpuset_is_empty(cpus))
            return;
    }
    if (!proc_read_online_cpus(cpus))
        cpuset_fill(cpus);
}

uint64_t cgroups_throttle_count(const Cgroups *cgroups)
{
    const char *mount = cgroups->cpu ? find_mounts()->cpu : find_mounts()->unified;
    g_autofree char *path = g_strdup(cgroups->cpu ? cgroups->cpu : cgroups->unified);
    uint64_t total = 0;
    for (bool more = mount != NULL; more; more = climb(path)) {
        char text[1024];
        uint64_t count = 0;
        if (file_read_start(text, sizeof text, "%s%s/cpu.stat", mount, path) > 0 &&
            proc_find_number(text, "nr_throttled", &count))
            total += count;
    }
    return total;
}

char *cgroup_unit(const char *path)
{
    g_auto(GStrv) parts = g_strsplit(path, "/", -1);
    for (guint i = g_strv_length(parts); i > 0; i--)
        if (g_str_has_suffix(parts[i - 1], ".service") || g_str_has_suffix(parts[i - 1], ".scope"))
            return g_strdup(parts[i - 1]);
    return NULL;
}

bool cgroup_contains(const char *ancestor, const char *path)
{
    size_t length = g_str_equal(ancestor, "/") ? 0 : strlen(ancestor);
    return strncmp(ancestor, path, length) == 0 && (path[length] == '/' || path[length] == '\0');
}

bool cgroup_resolve(const char *given, char **path, uint64_t *id, GError **error)
{
    const char *mount = find_mounts()->unified;
    if (!mount)
        return fail_usage(error, "no cgroup v2 tree is mounted: use --pid or --system");
    g_autofree char *inside = g_canonicalize_filename(given, "/");
    const char *relative = cgroup_contains(mount, inside) ? inside + strlen(mount) : inside;
    g_autofree char *directory = g_build_filename(mount, relative, NULL);
    struct stat status;
    if (stat(directory, &status) < 0 || !S_ISDIR(status.st_mode))
        return fail_usage(error, "there is no cgroup %s: give a directory below %s", given, mount);
    *path = g_strdup(*relative ? relative : "/");
    *id = status.st_ino;
    return true;
}
