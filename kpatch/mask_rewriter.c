/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "kpatch/mask_rewriter.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/proc.h"
#include "kpatch/bpf/rewrite.h"
#include "kpatch/fexit.h"
#include "kpatch/heap.h"
#include "kpatch/rewrite.skel.h"

/* The programs know the registers of these two architectures alone. */
#if defined(__x86_64__) && defined(__LP64__)
#define SYSCALL_FUNCTION "__x64_sys_sched_getaffinity"
#elif defined(__aarch64__)
#define SYSCALL_FUNCTION "__arm64_sys_sched_getaffinity"
#else
#define SYSCALL_FUNCTION ""
#endif

#define MAX_CPUS (REWRITE_MASK_WORDS * 64)
/* Time for a read or a fork that is under way to end. */
#define LINGER_USEC USEC_PER_SEC

struct MaskRewriter {
    struct rewrite *bpf;
    GHashTable *keys; /* tid -> struct rewrite_key, of those that are held */
    uint64_t maintained_usec;
};

static bool load(struct rewrite *bpf, bool may_use_fexit)
{
    int function_id = may_use_fexit ? libbpf_find_vmlinux_btf_id(SYSCALL_FUNCTION, BPF_TRACE_FEXIT) : 0;
    bool with_fexit = fexit_is_permitted(function_id);
    bpf->rodata->getaffinity_syscall = SYS_sched_getaffinity;
    bpf->rodata->mask_bytes = ((__u32)proc_cpu_limit() + 63) / 64 * sizeof(__u64);
    bpf_program__set_autoload(bpf->progs.on_getaffinity_exit, with_fexit);
    bpf_program__set_autoattach(bpf->progs.on_getaffinity_exit, false);
    bpf_program__set_autoattach(bpf->progs.on_syscall_exit, false);
    if ((with_fexit && bpf_program__set_attach_target(bpf->progs.on_getaffinity_exit, 0, SYSCALL_FUNCTION) != 0) ||
        rewrite__load(bpf) != 0 || rewrite__attach(bpf) != 0)
        return false;
    if (with_fexit)
        bpf->links.on_getaffinity_exit = bpf_program__attach(bpf->progs.on_getaffinity_exit);
    return true;
}

MaskRewriter *mask_rewriter_open(bool may_use_fexit, GError **error)
{
    if (!*SYSCALL_FUNCTION || proc_cpu_limit() > MAX_CPUS) {
        fail(error, "it needs x86-64 or arm64, and at most %d CPUs", MAX_CPUS);
        return NULL;
    }
    HeapLoan loan = heap_borrow();
    struct rewrite *bpf = rewrite__open();
    bool loaded = bpf && load(bpf, may_use_fexit);
    int cause = errno;
    heap_give_back(loan);
    if (!loaded) {
        fail(error, "%s; it needs CAP_SYS_ADMIN, and a kernel that allows bpf_probe_write_user", g_strerror(cause));
        rewrite__destroy(bpf);
        return NULL;
    }
    MaskRewriter *rewriter = g_new(MaskRewriter, 1);
    *rewriter = (MaskRewriter){bpf, g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    return rewriter;
}

void mask_rewriter_close(MaskRewriter *rewriter)
{
    rewrite__destroy(rewriter->bpf);
    g_hash_table_unref(rewriter->keys);
    g_free(rewriter);
}

static bool ensure_attached(struct rewrite *bpf)
{
    if (!bpf->links.on_getaffinity_exit && !bpf->links.on_syscall_exit)
        bpf->links.on_syscall_exit = bpf_program__attach(bpf->progs.on_syscall_exit);
    return bpf->links.on_getaffinity_exit || bpf->links.on_syscall_exit;
}

bool mask_rewriter_begin(MaskRewriter *rewriter, pid_t tid, pid_t host_tid, const CpuSet *home, const CpuSet *original)
{
    struct rewrite_key key = {(__u64)host_tid};
    struct rewrite_value value = {REWRITE_NOT_ENDED};
    memcpy(key.home, home, sizeof key.home);
    memcpy(value.original, original, sizeof value.original);
    mask_rewriter_end(rewriter, tid);
    if (!ensure_attached(rewriter->bpf) ||
        bpf_map_update_elem(bpf_map__fd(rewriter->bpf->maps.entries), &key, &value, BPF_ANY) != 0)
        return false;
    g_hash_table_insert(rewriter->keys, GINT_TO_POINTER(tid), g_memdup2(&key, sizeof key));
    return true;
}

void mask_rewriter_end(MaskRewriter *rewriter, pid_t tid)
{
    int entries = bpf_map__fd(rewriter->bpf->maps.entries);
    const struct rewrite_key *key = g_hash_table_lookup(rewriter->keys, GINT_TO_POINTER(tid));
    struct rewrite_value value;
    if (key && bpf_map_lookup_elem(entries, key, &value) == 0) {
        value.ended_ns = clock_now_usec() * NSEC_PER_USEC;
        bpf_map_update_elem(entries, key, &value, BPF_EXIST);
    }
    g_hash_table_remove(rewriter->keys, GINT_TO_POINTER(tid));
}

void mask_rewriter_maintain(MaskRewriter *rewriter, uint64_t repaired_usec)
{
    if (repaired_usec < rewriter->maintained_usec + LINGER_USEC)
        return;
    rewriter->maintained_usec = repaired_usec;
    uint64_t expired_ns = (repaired_usec - LINGER_USEC) * NSEC_PER_USEC;
    int entries = bpf_map__fd(rewriter->bpf->maps.entries);
    bool any_left = false;
    struct rewrite_key next;
    for (bool more = bpf_map_get_next_key(entries, NULL, &next) == 0; more;) {
        struct rewrite_key key = next;
        struct rewrite_value value;
        more = bpf_map_get_next_key(entries, &key, &next) == 0;
        if (bpf_map_lookup_elem(entries, &key, &value) == 0 && value.ended_ns < expired_ns)
            bpf_map_delete_elem(entries, &key);
        else
            any_left = true;
    }
    if (!any_left)
        g_clear_pointer(&rewriter->bpf->links.on_syscall_exit, bpf_link__destroy);
}

const char *mask_rewriter_source(const MaskRewriter *rewriter)
{
    return rewriter->bpf->links.on_getaffinity_exit ? "fexit" : "syscalls";
}

uint64_t mask_rewriter_rewritten(const MaskRewriter *rewriter)
{
    return rewriter->bpf->bss->rewritten;
}

uint64_t mask_rewriter_missed(const MaskRewriter *rewriter)
{
    return rewriter->bpf->bss->missed;
}
