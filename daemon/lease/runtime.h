/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The run-time directory: its lock, and the claims that `plbctl run` files with a running service. */
#pragma once

#include <sys/un.h>

#include "base/thread.h"

/* Both take the same requests. The owner has one of its own, so that it never queues behind other users. */
#define RUNTIME_PUBLIC_SOCKET "control.sock"
#define RUNTIME_OWNER_SOCKET "owner.sock"

/* In the state directory. The service's sandbox hides most other places, so plbctl brings a model to it. */
#define RUNTIME_OFFERED_MODEL "offered.json"

/* $PLBD_RUNTIME_DIR, or /run/plbd. */
const char *runtime_default_directory(void);

typedef enum {
    RUNTIME_SERVE,
    RUNTIME_RESTORE,
} RuntimeUse;

/* Makes the directory if need be, checks that only we can write to it, and locks it until the returned descriptor
 * is closed. Waits for a restore that has it. Returns -1 on failure, with `*busy` (if not NULL) telling whether a
 * daemon has the lock. */
int runtime_lock(const char *directory, RuntimeUse use, bool *busy, GError **error);

/* A socket's address, through a descriptor of the directory, whose path may be too long for one. */
struct sockaddr_un runtime_socket_address(int directory, const char *name);
void runtime_remove_sockets(int directory);

bool runtime_has_journal(const char *directory);
/* Undoes what a dead instance left in the directory, which the caller has locked. `restored` counts the threads. */
bool runtime_restore(const char *directory, uint64_t *restored, GError **error);

/* A new directory for one `plbctl run`. It counts as in use until `*lock` is closed. */
char *runtime_make_private(int *lock, GError **error);
/* Such a lock on one that is no longer in use; else -1. */
int runtime_take_private(const char *directory);
/* Those that this user has, in use or not. */
char **runtime_list_private(void);
/* Removes a private directory, unless it still has a journal. Leaves any other directory alone. */
void runtime_remove_private(const char *directory);

/* Tells the service in `directory` to leave this process's descendants alone, while this process lives.
 * Returns the claim's file, for the caller to remove; NULL with no error if no service has ever run. */
char *runtime_claim(const char *directory, GError **error);
/* Whether the process or one of its ancestors has filed a claim. */
bool runtime_is_claimed(const char *directory, pid_t pid);
