/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/lease/runtime.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/proc.h"
#include "daemon/lease/journal.h"
#include "daemon/lease/lease.h"

#define PRIVATE_PREFIX "plbd-run-"
#define PRIVATE_ATTEMPTS 3
#define CLAIMS_NAME "claims"
#define MAX_GENERATIONS 256

const char *runtime_default_directory(void)
{
    const char *directory = g_getenv("PLBD_RUNTIME_DIR");
    return directory && *directory ? directory : "/run/plbd";
}

/* flock() says that the directory has an owner. This second lock on the same file says that the owner is a restore, and
 * so is worth waiting for. */
static bool set_restore_lock(int descriptor, short type)
{
    return fcntl(descriptor, F_OFD_SETLKW, &(struct flock){.l_type = type}) == 0;
}

int runtime_lock(const char *directory, RuntimeUse use, bool *busy, GError **error)
{
    struct stat status;
    if (g_mkdir_with_parents(directory, 0755) < 0 || stat(directory, &status) < 0) {
        fail_errno(error, "cannot make the run-time directory %s (choose another with --runtime-dir)", directory);
        return -1;
    }
    /* Whoever can write the journal chooses whose masks a restore sets. */
    if (status.st_uid != geteuid() || (status.st_mode & S_IWOTH)) {
        fail(error,
             "the run-time directory %s is another user's, or is writable by all: act as its owner, or give a "
             "private one with --runtime-dir",
             directory);
        return -1;
    }
    /* Not the directory itself: any user can open that, and could keep the service from starting. */
    g_autofree char *path = g_build_filename(directory, "lock", NULL);
    auto_close int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (descriptor >= 0 && set_restore_lock(descriptor, F_WRLCK) && flock(descriptor, LOCK_EX | LOCK_NB) == 0 &&
        (use == RUNTIME_RESTORE || set_restore_lock(descriptor, F_UNLCK)))
        return steal_descriptor(&descriptor);
    if (busy)
        *busy = errno == EWOULDBLOCK;
    if (errno == EWOULDBLOCK)
        fail(error, "another plbd is running in %s: stop it first, or give another --runtime-dir", directory);
    else
        fail_errno(error, "cannot lock %s", path);
    return -1;
}

struct sockaddr_un runtime_socket_address(int directory, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", directory, name);
    return address;
}

void runtime_remove_sockets(int directory)
{
    unlinkat(directory, RUNTIME_PUBLIC_SOCKET, 0);
    unlinkat(directory, RUNTIME_OWNER_SOCKET, 0);
}

bool runtime_has_journal(const char *directory)
{
    g_autofree char *path = g_build_filename(directory, JOURNAL_NAME, NULL);
    return access(path, F_OK) == 0;
}

bool runtime_restore(const char *directory, uint64_t *restored, GError **error)
{
    g_autoptr(LeaseTable) leases = lease_table_open(directory, error);
    if (!leases)
        return false;
    bool complete = lease_restore(leases, error);
    *restored += lease_counts(leases)->released + lease_counts(leases)->children_repaired;
    return complete;
}

static const char *private_parent(void)
{
    const char *choices[] = {geteuid() == 0 ? "/run" : g_getenv("XDG_RUNTIME_DIR"), g_get_tmp_dir()};
    return choices[0] && access(choices[0], W_OK) == 0 ? choices[0] : choices[1];
}

int runtime_take_private(const char *directory)
{
    struct stat status;
    auto_close int folder = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool is_ours = folder >= 0 && flock(folder, LOCK_EX | LOCK_NB) == 0 && fstat(folder, &status) == 0;
    return is_ours && status.st_nlink > 0 ? steal_descriptor(&folder) : -1;
}

char *runtime_make_private(int *lock, GError **error)
{
    /* Until it is locked, a restore can take it for abandoned. */
    for (int attempt = 0; attempt < PRIVATE_ATTEMPTS; attempt++) {
        g_autofree char *directory = g_build_filename(private_parent(), PRIVATE_PREFIX "XXXXXX", NULL);
        if (!g_mkdtemp(directory))
            break;
        *lock = runtime_take_private(directory);
        if (*lock >= 0)
            return g_steal_pointer(&directory);
        rmdir(directory);
    }
    fail_errno(error, "cannot make a directory in %s", private_parent());
    return NULL;
}

char **runtime_list_private(void)
{
    g_autoptr(GStrvBuilder) paths = g_strv_builder_new();
    g_autoptr(DIR) parent = opendir(private_parent());
    for (struct dirent *entry; parent && (entry = readdir(parent));) {
        g_autofree char *path = g_build_filename(private_parent(), entry->d_name, NULL);
        struct stat status;
        if (g_str_has_prefix(entry->d_name, PRIVATE_PREFIX) && lstat(path, &status) == 0 && S_ISDIR(status.st_mode) &&
            status.st_uid == geteuid())
            g_strv_builder_add(paths, path);
    }
    return g_strv_builder_end(paths);
}

void runtime_remove_private(const char *directory)
{
    g_autofree char *prefix = g_build_filename(private_parent(), PRIVATE_PREFIX, NULL);
    g_autoptr(DIR) entries = g_str_has_prefix(directory, prefix) ? opendir(directory) : NULL;
    if (!entries || runtime_has_journal(directory))
        return;
    for (struct dirent *entry; (entry = readdir(entries));)
        unlinkat(dirfd(entries), entry->d_name, 0);
    rmdir(directory);
}

static char *claim_path(const char *directory, ThreadId process)
{
    return g_strdup_printf("%s/" CLAIMS_NAME "/%d-%" PRIu64, directory, process.tid, process.start_ticks);
}

char *runtime_claim(const char *directory, GError **error)
{
    ProcStat self;
    if (!g_file_test(directory, G_FILE_TEST_IS_DIR) || !proc_read_stat(getpid(), &self))
        return NULL;
    g_autofree char *claims = g_build_filename(directory, CLAIMS_NAME, NULL);
    g_autofree char *path = claim_path(directory, self.id);
    mkdir(claims, 0700);
    auto_close int descriptor = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (descriptor >= 0)
        return g_steal_pointer(&path);
    fail_errno(error, "cannot claim the command from the service in %s", directory);
    return NULL;
}

bool runtime_is_claimed(const char *directory, pid_t pid)
{
    g_autofree char *claims = g_build_filename(directory, CLAIMS_NAME, NULL);
    if (access(claims, F_OK) < 0)
        return false;
    ProcStat process;
    for (int generation = 0; generation < MAX_GENERATIONS && proc_read_stat(pid, &process); generation++) {
        g_autofree char *path = claim_path(directory, process.id);
        if (access(path, F_OK) == 0)
            return true;
        pid = process.parent;
    }
    return false;
}
