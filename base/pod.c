/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "base/pod.h"

#include <string.h>

#include "base/cleanup.h"

/* A link's name is cut to 255 bytes, and its id with it. Fewer digits could be those of a pod's other container. */
#define MIN_ID_DIGITS 6

/* The cgroupfs driver's form, or systemd's. The colon is that of a runtime that has the other driver. */
#define POD_PATTERN \
    "kubepods(?|(?:/burstable|/besteffort)?/pod([\\w-]{1,64})|(?:-burstable|-besteffort)?-pod(\\w{1,64})\\.slice)" \
    "(?=[/:]|$)"
/* Each runtime puts words of its own around the id. CRI-O's monitor has that of its container. */
#define CONTAINER_PATTERN "(?<![0-9a-f])(?<!conmon-)[0-9a-f]{64}(?![0-9a-f])"
/* NAMESPACE_POD_UID/CONTAINER/RESTARTS.log */
#define TARGET_PATTERN "/([a-z0-9-]{1,63})_([a-z0-9.-]{1,253})_([\\w-]{1,64})/([a-z0-9-]{1,63})/[^/]+$"

typedef struct {
    PodIds ids; /* the container's may be only its start */
    PodNames names;
} Link;

struct PodIndex {
    GArray *links;
};

static void copy_group(const GMatchInfo *match, int group, char *buffer, size_t size)
{
    g_autofree char *text = g_match_info_fetch(match, group);
    g_strlcpy(buffer, text ?: "", size);
}

static PodIds parse_path(const char *path)
{
    static GRegex *pod_pattern, *container_pattern;
    pod_pattern = pod_pattern ?: g_regex_new(POD_PATTERN, G_REGEX_RAW, 0, NULL);
    container_pattern = container_pattern ?: g_regex_new(CONTAINER_PATTERN, G_REGEX_RAW, 0, NULL);
    PodIds ids = {0};
    int pod_end = 0;
    g_autoptr(GMatchInfo) pod = NULL;
    g_autoptr(GMatchInfo) container = NULL;
    if (g_regex_match(pod_pattern, path, 0, &pod) && g_match_info_fetch_pos(pod, 0, NULL, &pod_end))
        copy_group(pod, 1, ids.pod, sizeof ids.pod);
    if (g_regex_match(container_pattern, path + pod_end, 0, &container))
        copy_group(container, 0, ids.container, sizeof ids.container);
    /* In a slice's name, a dash would begin another level. */
    g_strdelimit(ids.pod, "_", '-');
    return ids;
}

char *pod_find_cgroup(const char *text, PodIds *ids)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    const char *best = NULL;
    int most_known = 0;
    *ids = (PodIds){0};
    for (char **line = lines; *line; line++) {
        const char *path = strchr(*line, '/') ?: "";
        PodIds found = parse_path(path);
        int known = 2 * !!*found.container + !!*found.pod + !!strstr(path, "kubepods");
        if (known <= most_known)
            continue;
        most_known = known;
        best = path;
        *ids = found;
    }
    return g_strdup(best);
}

void pod_describe(const PodNames *names, json_object *object)
{
    json_set_text(object, "namespace", names && *names->pod ? names->namespace_name : NULL);
    json_set_text(object, "pod", names && *names->pod ? names->pod : NULL);
    json_set_text(object, "container", names && *names->container ? names->container : NULL);
}

char *pod_format(const json_object *object)
{
    const char *container = json_get(object, "container") ? json_get_text(object, "container") : NULL;
    return json_get(object, "pod")
               ? g_strjoin("/", json_get_text(object, "namespace"), json_get_text(object, "pod"), container, NULL)
               : NULL;
}

/* The name is POD_NAMESPACE_CONTAINER-ID.log. */
static bool parse_link(const char *name, const char *target, const GRegex *target_pattern, Link *link)
{
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(target_pattern, target, 0, &match))
        return false;
    PodNames *names = &link->names;
    copy_group(match, 1, names->namespace_name, sizeof names->namespace_name);
    copy_group(match, 2, names->pod, sizeof names->pod);
    copy_group(match, 3, link->ids.pod, sizeof link->ids.pod);
    copy_group(match, 4, names->container, sizeof names->container);
    g_autofree char *start = g_strdup_printf("%s_%s_%s-", names->pod, names->namespace_name, names->container);
    const char *id = g_str_has_prefix(name, start) ? name + strlen(start) : "";
    g_strlcpy(link->ids.container, id, MIN(strcspn(id, ".") + 1, sizeof link->ids.container));
    return true;
}

PodIndex *pod_index_read(const char *directory)
{
    PodIndex *index = g_new(PodIndex, 1);
    index->links = array_new(Link);
    g_autoptr(GRegex) target_pattern = g_regex_new(TARGET_PATTERN, G_REGEX_RAW, 0, NULL);
    g_autoptr(DIR) entries = opendir(directory);
    for (struct dirent *entry; entries && (entry = readdir(entries));) {
        g_autofree char *path = g_build_filename(directory, entry->d_name, NULL);
        g_autofree char *target = g_file_read_link(path, NULL);
        Link link;
        if (target && parse_link(entry->d_name, target, target_pattern, &link))
            g_array_append_val(index->links, link);
    }
    return index;
}

void pod_index_free(PodIndex *index)
{
    g_array_unref(index->links);
    g_free(index);
}

bool pod_index_find(const PodIndex *index, const PodIds *ids, PodNames *names)
{
    ARRAY_FOREACH (Link, link, index->links) {
        bool has_its_id =
            strlen(link->ids.container) >= MIN_ID_DIGITS && g_str_has_prefix(ids->container, link->ids.container);
        if (*ids->pod ? !g_str_equal(link->ids.pod, ids->pod) : !has_its_id)
            continue;
        *names = link->names;
        if (has_its_id)
            return true;
        *names->container = '\0';
    }
    return false;
}
