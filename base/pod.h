/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Which Kubernetes container a cgroup belongs to, from what the kubelet leaves on the node. */
#pragma once

#include "base/json.h"

/* The kubelet has no setting for it. */
#define POD_LINK_DIRECTORY "/var/log/containers"

/* Each is empty where the cgroup does not have it. */
typedef struct {
    char pod[65]; /* its UID */
    char container[65];
} PodIds;

/* Each is empty while it is not known. They are DNS names, and so safe to show. */
typedef struct {
    char namespace_name[64];
    char pod[254];
    char container[64];
} PodNames;

/* Of the hierarchies in the text of /proc/TID/cgroup, the path that says most of a container; or NULL if none has a
 * sign of one. On a hybrid host, the v2 line can be the runtime's own. */
char *pod_find_cgroup(const char *text, PodIds *ids);
/* Sets `namespace`, `pod` and `container`, each to null if it is not known. `names` may be NULL. */
void pod_describe(const PodNames *names, json_object *object);
/* NAMESPACE/POD/CONTAINER of what pod_describe() wrote; or NULL if there is no pod. */
char *pod_format(const json_object *object);

/* The links to the containers' logs. Only their names and targets are read, so the logs need not be in reach. */
typedef struct PodIndex PodIndex;

/* Empty if there is no such directory. */
PodIndex *pod_index_read(const char *directory);
void pod_index_free(PodIndex *index);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PodIndex, pod_index_free)

/* Fills in what is known, and tells whether that is all. A container's link is made only after it has started, and a
 * pod's sandbox never has one. */
bool pod_index_find(const PodIndex *index, const PodIds *ids, PodNames *names);
