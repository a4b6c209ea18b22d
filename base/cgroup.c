/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "base/cgroup.h"

#include <glob.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/file.h"
#include "base/proc.h"
#include "base/text.h"

/* Whoever has been delegated a cgroup can nest others below it by the thousand, and each level costs us a read. */
#define MAX_DEPTH 32
#define MAX_TEXT_BYTES 16384
#define MAX_MOUNT_TABLE_BYTES (16 * 1024 * 1024)

typedef enum {
    TREE_UNIFIED,
    TREE_CPUSET,
    TREE_CPU,
} Tree;

typedef struct {
    Tree tree;
    char *root; /* the cgroup that is mounted */
    char *directory;
} Mount;

static int count_levels(const char *path)
{
    int levels = 0;
    for (; (path = strchr(path, '/')); path++)
        levels++;
    return levels;
}

/* In the text of /proc/TID/cgroup, whose last line it is; or NULL. */
static char *find_unified_path(char *text)
{
    char *line = g_str_has_prefix(text, "0::/") ? text : strstr(text, "\n0::/");
    return line ? strchr(line, '/') : NULL;
}

static void add_mounts(GArray *mounts, const char *line)
{
    g_auto(GStrv) halves = g_strsplit(line, " - ", 2);
    if (g_strv_length(halves) != 2 || !g_str_has_prefix(halves[1], "cgroup"))
        return;
    g_auto(GStrv) fields = g_strsplit(halves[0], " ", -1);
    g_auto(GStrv) words = g_strsplit_set(halves[1], " ,", -1);
    static const char *const marks[] = {[TREE_UNIFIED] = "cgroup2", [TREE_CPUSET] = "cpuset", [TREE_CPU] = "cpu"};
    for (Tree tree = 0; tree < G_N_ELEMENTS(marks) && g_strv_length(fields) > 4; tree++)
        if (g_strv_contains((const char *const *)words, marks[tree]))
            g_array_append_vals(mounts, &(Mount){tree, g_strcompress(fields[3]), g_strcompress(fields[4])}, 1);
}

/* How many times the path begins with "/..". */
static int count_climbs(const char *path)
{
    int climbs = 0;
    for (; cgroup_contains("/..", path); path += strlen("/.."))
        climbs++;
    return climbs;
}

static bool lists_us(const char *path)
{
    g_autoptr(GString) pids = file_read(path, MAX_MOUNT_TABLE_BYTES, NULL);
    g_autofree char *line = g_strdup_printf("\n%d\n", getpid());
    return pids && strstr(g_string_prepend_c(pids, '\n')->str, line);
}

/* A container has a cgroup namespace of its own, in which the node's tree is mounted from "/../..". That tells how deep
 * the namespace's root lies but not where, so it is looked for: our own cgroup is below it. NULL for any other mount.
 */
static char *find_namespace_root(const Mount *mount)
{
    int climbs = count_climbs(mount->root);
    char text[MAX_TEXT_BYTES];
    if (mount->tree != TREE_UNIFIED || climbs == 0 || strlen(mount->root) != climbs * strlen("/..") ||
        file_read_start(text, sizeof text, "/proc/self/cgroup") < 0 || !find_unified_path(text))
        return NULL;
    const char *own = g_strchomp(find_unified_path(text));
    g_autoptr(GString) pattern = g_string_new(mount->directory);
    for (int level = 0; level < climbs; level++)
        g_string_append(pattern, "/*");
    glob_t candidates = {0};
    glob(pattern->str, GLOB_ONLYDIR | GLOB_NOSORT, NULL, &candidates);
    char *root = NULL;
    for (size_t i = 0; i < candidates.gl_pathc && !root && count_climbs(own) == 0; i++) {
        g_autofree char *pids = g_build_filename(candidates.gl_pathv[i], own, "cgroup.procs", NULL);
        root = lists_us(pids) ? g_strdup(candidates.gl_pathv[i] + strlen(mount->directory)) : NULL;
    }
    globfree(&candidates);
    return root;
}

/* As it is spelt outside the namespace that has this root; but unchanged if it climbs above what we can see. */
static char *leave_namespace(const char *root, const char *path)
{
    if (count_climbs(path) > count_levels(root))
        return g_strdup(path);
    return g_canonicalize_filename(path + 1, root);
}

typedef struct {
    GArray *mounts;
    char *namespace_root; /* in the v2 tree; NULL if paths there stand as the kernel gives them */
} Trees;

/* Read once: the trees are mounted before any service starts. */
static const Trees *find_trees(void)
{
    static Trees trees;
    if (trees.mounts)
        return &trees;
    trees.mounts = array_new(Mount);
    g_autoptr(GString) table = file_read("/proc/self/mountinfo", MAX_MOUNT_TABLE_BYTES, NULL);
    for (char *rest = table ? table->str : NULL, *line; (line = strsep(&rest, "\n"));)
        add_mounts(trees.mounts, line);
    ARRAY_FOREACH (Mount, mount, trees.mounts)
        trees.namespace_root = trees.namespace_root ?: find_namespace_root(mount);
    ARRAY_FOREACH (Mount, mount, trees.mounts) {
        if (!trees.namespace_root || mount->tree != TREE_UNIFIED)
            continue;
        g_autofree char *inside = mount->root;
        mount->root = leave_namespace(trees.namespace_root, inside);
    }
    return &trees;
}

static const GArray *list_mounts(void)
{
    return find_trees()->mounts;
}

/* What follows `ancestor` in a path that it contains. */
static const char *path_below(const char *ancestor, const char *path)
{
    const char *rest = g_str_equal(ancestor, "/") ? path : path + strlen(ancestor);
    return *rest ? rest : "/";
}

/* A cgroup's place in the file system. */
typedef struct {
    const char *mount; /* NULL if the tree is not mounted, or the cgroup is out of reach */
    const char *path;
    bool out_of_reach;
} Place;

static Place locate(Tree tree, const char *path)
{
    Place place = {0};
    int depth = count_levels(path);
    ARRAY_FOREACH (Mount, mount, list_mounts()) {
        if (mount->tree != tree)
            continue;
        /* A cgroup namespace spells those outside it with "..". */
        if (depth <= MAX_DEPTH && cgroup_contains(mount->root, path) &&
            !cgroup_contains("/..", path_below(mount->root, path)))
            return (Place){mount->directory, path_below(mount->root, path)};
        place.out_of_reach = true;
    }
    return place;
}

static Place locate_cpuset(const Cgroups *cgroups)
{
    return cgroups->cpuset ? locate(TREE_CPUSET, cgroups->cpuset) : locate(TREE_UNIFIED, cgroups->unified);
}

static Place locate_quota(const Cgroups *cgroups)
{
    return cgroups->cpu ? locate(TREE_CPU, cgroups->cpu) : locate(TREE_UNIFIED, cgroups->unified);
}

bool cgroups_are_in_reach(const Cgroups *cgroups)
{
    return !locate_cpuset(cgroups).out_of_reach && !locate_quota(cgroups).out_of_reach;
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

char *cgroups_read_text(pid_t tid)
{
    const char *root = find_trees()->namespace_root;
    char text[MAX_TEXT_BYTES];
    if (file_read_start(text, sizeof text, "/proc/%d/task/%d/cgroup", tid, tid) < 0)
        return NULL;
    char *inside = root ? find_unified_path(text) : NULL;
    if (!inside)
        return g_strdup(text);
    inside[strcspn(inside, "\n")] = '\0';
    g_autofree char *outside = leave_namespace(root, inside);
    return g_strdup_printf("%.*s%s\n", (int)(inside - text), text, outside);
}

bool cgroups_read(pid_t tid, Cgroups *cgroups)
{
    g_autofree char *text = cgroups_read_text(tid);
    if (text)
        cgroups_parse(text, cgroups);
    return text != NULL;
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
    Place place = locate_cpuset(cgroups);
    const char *file = cgroups->cpuset ? "cpuset.effective_cpus" : "cpuset.cpus.effective";
    g_autofree char *path = g_strdup(place.path);
    /* A cgroup without the controller is under its nearest ancestor's cpuset. */
    for (bool more = place.mount != NULL; more; more = climb(path)) {
        g_autofree char *full = g_build_filename(place.mount, path, file, NULL);
        if (file_read_cpus(full, cpus) && !cpuset_is_empty(cpus))
            return;
    }
    if (!proc_read_online_cpus(cpus))
        cpuset_fill(cpus);
}

/* "max" in the v2 tree and -1 in a v1 tree mean that there is none, and neither is a number here. */
static bool read_quota(const char *mount, const char *path, bool is_v1, Quota *quota)
{
    char limit[64];
    char period[32];
    if (file_read_start(limit, sizeof limit, "%s%s/%s", mount, path, is_v1 ? "cpu.cfs_quota_us" : "cpu.max") <= 0 ||
        (is_v1 && file_read_start(period, sizeof period, "%s%s/cpu.cfs_period_us", mount, path) <= 0))
        return false;
    char *rest = limit;
    uint64_t limit_usec = 0;
    uint64_t period_usec = 0;
    if (!text_to_u64(strsep(&rest, " \n"), INT64_MAX, &limit_usec) || !rest ||
        !text_to_u64(g_strchomp(is_v1 ? period : rest), UINT32_MAX, &period_usec) || period_usec == 0)
        return false;
    *quota = (Quota){(float)limit_usec / (float)period_usec, (uint32_t)period_usec, g_str_hash(path)};
    return true;
}

uint64_t cgroups_read_throttling(const Cgroups *cgroups, Quota *quota)
{
    Place place = locate_quota(cgroups);
    g_autofree char *path = g_strdup(place.path);
    uint64_t total = 0;
    *quota = (Quota){0};
    for (bool more = place.mount != NULL; more; more = climb(path)) {
        char text[1024];
        uint64_t count = 0;
        Quota here;
        if (file_read_start(text, sizeof text, "%s%s/cpu.stat", place.mount, path) <= 0 ||
            !proc_find_number(text, "nr_throttled", &count) || count == 0)
            continue;
        total += count;
        if (read_quota(place.mount, path, cgroups->cpu != NULL, &here) &&
            (quota->cpus == 0 || here.cpus <= quota->cpus))
            *quota = here;
    }
    return total;
}

bool cgroup_is_unit_name(const char *name)
{
    static const char *const types[] = {".service", ".scope", ".slice", ".socket", ".mount", ".swap", NULL};
    const char *type = strrchr(name, '.');
    return type && type != name && g_strv_contains(types, type);
}

char **cgroup_list_units(const char *path)
{
    g_autoptr(GStrvBuilder) units = g_strv_builder_new();
    g_auto(GStrv) parts = g_strsplit(path, "/", -1);
    /* systemd puts an underscore before a name that could be taken for one of the kernel's files. */
    for (char **part = parts; *part; part++)
        if (cgroup_is_unit_name(*part))
            g_strv_builder_add(units, *part + (**part == '_'));
    return g_strv_builder_end(units);
}

char *cgroup_unit(const char *path)
{
    g_auto(GStrv) parts = g_strsplit(path, "/", -1);
    char **part = parts;
    while (*part && (!**part || g_str_has_suffix(*part, ".slice")))
        part++;
    return *part && cgroup_is_unit_name(*part) ? g_strdup(*part + (**part == '_')) : NULL;
}

bool cgroup_contains(const char *ancestor, const char *path)
{
    size_t length = g_str_equal(ancestor, "/") ? 0 : strlen(ancestor);
    return strncmp(ancestor, path, length) == 0 && (path[length] == '/' || path[length] == '\0');
}

bool cgroup_resolve(const char *given, char **path, uint64_t *id, GError **error)
{
    g_autofree char *inside = g_canonicalize_filename(given, "/");
    g_autofree char *spelt = NULL;
    const char *unified = NULL;
    ARRAY_FOREACH (Mount, mount, list_mounts()) {
        if (mount->tree != TREE_UNIFIED)
            continue;
        unified = unified ?: mount->directory;
        if (!spelt && cgroup_contains(mount->directory, inside)) {
            const char *below = path_below(mount->directory, inside);
            spelt = g_build_filename(mount->root, g_str_equal(below, "/") ? NULL : below, NULL);
        }
    }
    if (!unified)
        return fail_usage(error, "no cgroup v2 tree is mounted: use --pid or --system");
    Place place = locate(TREE_UNIFIED, spelt ?: inside);
    g_autofree char *directory = place.mount ? g_build_filename(place.mount, place.path, NULL) : NULL;
    struct stat status;
    if (!directory || stat(directory, &status) < 0 || !S_ISDIR(status.st_mode))
        return fail_usage(error, "there is no cgroup %s: give a directory below %s", given, unified);
    *path = g_strdup(spelt ?: inside);
    *id = status.st_ino;
    return true;
}
