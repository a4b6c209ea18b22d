/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/lease/journal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

#define MAGIC "plbd-journal"
#define VERSION 1
#define MAX_JOURNAL_BYTES (64 * 1024 * 1024)
#define CHECKSUM_DIGITS 8

struct Journal {
    char *path;
    int descriptor; /* -1 while there is no file */
    bool torn;      /* the last write ended within a line */
};

static void read_boot_id(char *boot_id, size_t size)
{
    if (file_read_start(boot_id, size, "/proc/sys/kernel/random/boot_id") <= 0)
        g_strlcpy(boot_id, "unknown", size);
    g_strchomp(boot_id);
}

static uint64_t read_pid_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

/* The start of the line's MD5. It guards against a torn write, not against forgery: only the owner can write. */
static char *checksum(const char *line, size_t length)
{
    char *digest = g_compute_checksum_for_data(G_CHECKSUM_MD5, (const guchar *)line, length);
    digest[CHECKSUM_DIGITS] = '\0';
    return digest;
}

static void end_line(GString *text, size_t start)
{
    g_autofree char *sum = checksum(text->str + start, text->len - start);
    g_string_append_printf(text, " %s\n", sum);
}

static void format_header(GString *text)
{
    char boot_id[64];
    read_boot_id(boot_id, sizeof boot_id);
    size_t start = text->len;
    g_string_append_printf(text, MAGIC " %d %s %" PRIu64, VERSION, boot_id, read_pid_namespace());
    end_line(text, start);
}

void journal_format_hold(GString *text, const Hold *hold)
{
    g_autofree char *mask = cpuset_format(hold->mask);
    g_autofree char *release = cpuset_format(hold->release);
    size_t start = text->len;
    g_string_append_printf(text, "hold %d %" PRIu64 " %d %" PRIu64 " %" PRIu64 " %d %u %" PRIu64 " %d %s %s",
                           hold->thread.tid, hold->thread.start_ticks, hold->pid, hold->since_ticks,
                           hold->until_ticks == HOLD_OPEN ? 0 : hold->until_ticks, hold->session, hold->cgroup_hash,
                           hold->stack_address, hold->reaper, mask, release);
    end_line(text, start);
}

Journal *journal_new(const char *directory)
{
    Journal *journal = g_new(Journal, 1);
    *journal = (Journal){.path = g_build_filename(directory, JOURNAL_NAME, NULL), .descriptor = -1};
    return journal;
}

void journal_free(Journal *journal)
{
    close_descriptor(&journal->descriptor);
    g_free(journal->path);
    g_free(journal);
}

bool journal_adopt(Journal *journal, GError **error)
{
    journal->descriptor = open(journal->path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOFOLLOW);
    journal->torn = true;
    return journal->descriptor >= 0 || fail_errno(error, "cannot open %s", journal->path);
}

/* No fsync: the journal need only outlive the process, as masks do not outlive the machine. */
static bool write_whole(int descriptor, const GString *text)
{
    ssize_t written = write(descriptor, text->str, text->len);
    if (written >= 0 && (size_t)written < text->len)
        errno = ENOSPC;
    return written == (ssize_t)text->len;
}

static bool replace_file(Journal *journal, const GString *text, GError **error)
{
    g_autofree char *draft = g_strconcat(journal->path, ".new", NULL);
    auto_close int descriptor = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (descriptor < 0 || !write_whole(descriptor, text) || rename(draft, journal->path) < 0) {
        fail_errno(error, "cannot write %s", journal->path);
        unlink(draft);
        return false;
    }
    close_descriptor(&journal->descriptor);
    journal->descriptor = steal_descriptor(&descriptor);
    journal->torn = false;
    return true;
}

bool journal_append(Journal *journal, const Hold *hold, GError **error)
{
    g_autoptr(GString) text = g_string_new(journal->torn ? "\n" : "");
    if (journal->descriptor < 0)
        format_header(text);
    journal_format_hold(text, hold);
    if (journal->descriptor < 0)
        return replace_file(journal, text, error);
    journal->torn = !write_whole(journal->descriptor, text);
    return !journal->torn || fail_errno(error, "cannot write %s", journal->path);
}

bool journal_rewrite(Journal *journal, const GPtrArray *holds, GError **error)
{
    if (holds->len == 0) {
        if (unlink(journal->path) < 0 && errno != ENOENT)
            return fail_errno(error, "cannot remove %s", journal->path);
        close_descriptor(&journal->descriptor);
        journal->torn = false;
        return true;
    }
    g_autoptr(GString) text = g_string_new(NULL);
    format_header(text);
    for (guint i = 0; i < holds->len; i++)
        journal_format_hold(text, holds->pdata[i]);
    return replace_file(journal, text, error);
}

/* Cuts the checksum off the line, and says whether it was right. */
static bool verify_line(char *line)
{
    char *space = strrchr(line, ' ');
    if (!space)
        return false;
    g_autofree char *sum = checksum(line, (size_t)(space - line));
    *space = '\0';
    return g_str_equal(sum, space + 1);
}

static const CpuSet *parse_mask(const char *field, CpuSetPool *masks)
{
    CpuSet mask;
    return field && cpuset_parse(field, &mask, NULL) && !cpuset_is_empty(&mask) ? cpuset_pool_intern(masks, &mask)
                                                                                : NULL;
}

static bool parse_hold(char *fields, CpuSetPool *masks, Hold *hold)
{
    enum {
        TID,
        START,
        PID,
        SINCE,
        UNTIL,
        SESSION,
        CGROUP,
        STACK,
        REAPER,
        NUMBERS
    };
    uint64_t numbers[NUMBERS];
    for (int i = 0; i < NUMBERS; i++) {
        bool is_pid = i == TID || i == PID || i == SESSION || i == REAPER;
        if (!text_to_u64(text_next_field(&fields), is_pid ? INT32_MAX : UINT64_MAX, &numbers[i]))
            return false;
    }
    *hold = (Hold){
        .thread = {(pid_t)numbers[TID], numbers[START]},
        .pid = (pid_t)numbers[PID],
        .since_ticks = numbers[SINCE],
        .until_ticks = numbers[UNTIL] ?: HOLD_OPEN,
        .session = (pid_t)numbers[SESSION],
        .cgroup_hash = (uint32_t)numbers[CGROUP],
        .stack_address = numbers[STACK],
        .reaper = (pid_t)numbers[REAPER],
    };
    hold->mask = parse_mask(text_next_field(&fields), masks);
    hold->release = parse_mask(text_next_field(&fields), masks);
    /* To the syscall, thread 0 is the caller. */
    return hold->mask && hold->release && hold->thread.tid > 0;
}

static bool parse_header(char *fields, JournalContent *content, GError **error)
{
    uint64_t version = 0;
    if (!text_to_u64(text_next_field(&fields), UINT64_MAX, &version) || version != VERSION)
        return fail(error,
                    "the journal has version %" PRIu64 ", and this plbd reads version %d: restore with the plbd "
                    "that wrote it",
                    version, VERSION);
    g_free(content->boot_id);
    content->boot_id = g_strdup(text_next_field(&fields));
    text_to_u64(text_next_field(&fields), UINT64_MAX, &content->pid_namespace);
    return true;
}

static void take_hold(JournalContent *content, GHashTable *latest, const Hold *hold)
{
    char *key = g_strdup_printf("%d %" PRIu64 " %p", hold->thread.tid, hold->thread.start_ticks, (void *)hold->mask);
    Hold *known = g_hash_table_lookup(latest, key);
    if (!known) {
        known = g_new(Hold, 1);
        g_ptr_array_add(content->holds, known);
    }
    *known = *hold;
    g_hash_table_insert(latest, key, known);
}

bool journal_parse(char *text, size_t length, JournalContent *content, GError **error)
{
    *content = (JournalContent){.holds = g_ptr_array_new_with_free_func(g_free), .masks = cpuset_pool_new()};
    /* A hole in the file must not hide the lines after it. */
    for (size_t i = 0; i < length; i++)
        if (text[i] == '\0')
            text[i] = '\n';

    g_autoptr(GHashTable) latest = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (char *line; (line = strsep(&text, "\n"));) {
        if (!*line)
            continue;
        const char *kind = verify_line(line) ? text_next_field(&line) : NULL;
        Hold hold;
        if (g_strcmp0(kind, MAGIC) == 0) {
            if (!parse_header(line, content, error))
                return false;
        } else if (g_strcmp0(kind, "hold") == 0 && parse_hold(line, content->masks, &hold)) {
            take_hold(content, latest, &hold);
        } else {
            content->damaged_lines++;
        }
    }
    return true;
}

bool journal_read(const char *directory, JournalContent *content, GError **error)
{
    g_autofree char *path = g_build_filename(directory, JOURNAL_NAME, NULL);
    bool missing = access(path, F_OK) < 0 && errno == ENOENT;
    g_autoptr(GString) text = missing ? g_string_new(NULL) : file_read(path, MAX_JOURNAL_BYTES, error);
    if (!text || !journal_parse(text->str, text->len, content, error))
        return false;
    char boot_id[64];
    read_boot_id(boot_id, sizeof boot_id);
    if (content->boot_id && !g_str_equal(content->boot_id, boot_id))
        g_ptr_array_set_size(content->holds, 0);
    else if (content->boot_id && content->pid_namespace != read_pid_namespace())
        return fail(error, "%s was written in another pid namespace: restore from there", path);
    return true;
}

bool journal_is_foreign(const char *directory)
{
    g_auto(JournalContent) content = {0};
    return !journal_read(directory, &content, NULL) && content.boot_id && content.pid_namespace != read_pid_namespace();
}

void journal_content_clear(JournalContent *content)
{
    g_clear_pointer(&content->holds, g_ptr_array_unref);
    g_clear_pointer(&content->masks, cpuset_pool_free);
    g_clear_pointer(&content->boot_id, g_free);
}
