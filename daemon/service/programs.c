/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/programs.h"

#include <pwd.h>

#include "base/clock.h"
#include "daemon/lease/runtime.h"
#include "daemon/service/workers.h"

/* For what no stamp shows, such as a new title in argv. /proc has fewer stamps than BPF. */
#define TRACED_REFRESH_USEC (30 * USEC_PER_SEC)
#define UNTRACED_REFRESH_USEC (2 * USEC_PER_SEC)
/* An ordinary answer takes a tenth of this, and so comes in the tick that asked. */
#define PATIENCE_USEC (2 * USEC_PER_MSEC)
#define PENDING_USEC USEC_PER_SEC
#define PASSWD_ENTRY_BYTES 16384

/* One thing that a worker finds out: a process's program, or a user's name. */
typedef struct {
    ThreadRecord record; /* its tid is the pid, or the uid */
    uint64_t question;   /* the number of the one that is still open; or 0 */
    uint64_t asked_usec;
    uint64_t revision; /* the number of the last that was answered; or 0 */
    uint32_t stamp;    /* the program_stamp that the answer holds for */
    Program program;
    char *user_name;
} Entry;

typedef struct {
    Entry answer;
    pid_t tid;
    uid_t user;
    char *runtime_directory;
} Question;

struct Programs {
    char *runtime_directory;
    Workers *workers;
    ThreadTable *processes;
    ThreadTable *users;
    uint64_t questions;
    uint64_t pending_until_usec;
};

static void clear_entry(void *record, void *context)
{
    Entry *entry = record;
    program_clear(&entry->program);
    g_free(entry->user_name);
}

Programs *programs_new(const char *runtime_directory)
{
    Programs *programs = g_new(Programs, 1);
    *programs = (Programs){
        .runtime_directory = g_strdup(runtime_directory),
        .workers = workers_new(),
        .processes = thread_table_new(sizeof(Entry), clear_entry, NULL),
        .users = thread_table_new(sizeof(Entry), clear_entry, NULL),
    };
    return programs;
}

void programs_free(Programs *programs)
{
    workers_free(programs->workers);
    thread_table_free(programs->processes);
    thread_table_free(programs->users);
    g_free(programs->runtime_directory);
    g_free(programs);
}

static void question_free(gpointer pointer)
{
    Question *question = pointer;
    clear_entry(&question->answer, NULL);
    g_free(question->runtime_directory);
    g_free(question);
}

static void examine_process(void *job)
{
    Question *question = job;
    pid_t pid = question->answer.record.id.tid;
    question->answer.program = program_examine(pid, question->tid);
    if (runtime_is_claimed(question->runtime_directory, pid))
        question->answer.program.traits |= TRAIT_CLAIMED;
}

static void look_up_user(void *job)
{
    Question *question = job;
    char strings[PASSWD_ENTRY_BYTES];
    struct passwd entry;
    struct passwd *found = NULL;
    int failure = getpwuid_r(question->user, &entry, strings, sizeof strings, &found);
    question->answer.user_name = found ? g_strdup(found->pw_name) : NULL;
    /* A directory server that is down has not said that there is no such user. */
    if (failure != 0 && failure != ENOENT && failure != ESRCH)
        question->answer.revision = 0;
}

static void take_answer(ThreadTable *table, Question *question)
{
    Entry *entry = thread_table_find(table, question->answer.record.id.tid);
    if (!entry || entry->question != question->answer.question)
        return;
    entry->question = 0;
    if (question->answer.revision == 0)
        return;
    clear_entry(entry, NULL);
    entry->revision = question->answer.revision;
    entry->stamp = question->answer.stamp;
    entry->program = question->answer.program;
    entry->user_name = question->answer.user_name;
    question->answer = (Entry){0};
}

static void take_program(void *job, void *programs)
{
    take_answer(((Programs *)programs)->processes, job);
}

static void take_user_name(void *job, void *programs)
{
    take_answer(((Programs *)programs)->users, job);
}

static bool is_due(const Entry *entry, const Snapshot *snapshot)
{
    uint64_t lifetime_usec = snapshot->traced && entry->revision ? TRACED_REFRESH_USEC : UNTRACED_REFRESH_USEC;
    return entry->asked_usec == 0 || snapshot->time_usec >= entry->asked_usec + lifetime_usec;
}

static void ask(Programs *programs, Entry *entry, const JobKind *kind, Question question, uint64_t now_usec)
{
    if (entry->question)
        return;
    uint64_t number = ++programs->questions;
    question.answer.record = entry->record;
    question.answer.question = question.answer.revision = number;
    question.runtime_directory = g_strdup(programs->runtime_directory);
    if (!workers_submit(programs->workers, question.user, kind, g_memdup2(&question, sizeof question)))
        return;
    entry->question = number;
    entry->asked_usec = now_usec;
}

static bool is_current(const Entry *entry, const ThreadSample *thread)
{
    return entry->revision && entry->stamp == thread->program_stamp;
}

static void note_pending(Programs *programs, const Entry *entry)
{
    if (entry->question)
        programs->pending_until_usec = MAX(programs->pending_until_usec, entry->asked_usec + PENDING_USEC);
}

void programs_ask(Programs *programs, const Snapshot *snapshot, const ThreadSample *thread, uid_t user)
{
    static const JobKind kind = {examine_process, take_program, question_free};
    /* A reused pid shows in the stamp. */
    Entry *entry = thread_table_touch(programs->processes, (ThreadId){.tid = thread->pid});
    if (is_current(entry, thread) && !is_due(entry, snapshot))
        return;
    Question question = {{.stamp = thread->program_stamp}, thread->id.tid, user};
    ask(programs, entry, &kind, question, snapshot->time_usec);
}

void programs_ask_user_name(Programs *programs, const Snapshot *snapshot, uid_t user)
{
    static const JobKind kind = {look_up_user, take_user_name, question_free};
    Entry *entry = thread_table_touch(programs->users, (ThreadId){.tid = (pid_t)user});
    if (is_due(entry, snapshot))
        ask(programs, entry, &kind, (Question){.user = user}, snapshot->time_usec);
}

void programs_collect(Programs *programs)
{
    workers_collect(programs->workers, PATIENCE_USEC, programs);
    thread_table_sweep(programs->processes);
    thread_table_sweep(programs->users);
    programs->pending_until_usec = 0;
}

bool programs_are_pending(const Programs *programs, uint64_t now_usec)
{
    return now_usec < programs->pending_until_usec;
}

const Program *programs_find(Programs *programs, const ThreadSample *thread, uint64_t *revision)
{
    Entry *entry = thread_table_find(programs->processes, thread->pid);
    if (!entry)
        return NULL;
    if (!is_current(entry, thread)) {
        note_pending(programs, entry);
        return NULL;
    }
    *revision = entry->revision;
    return &entry->program;
}

bool programs_find_user_name(Programs *programs, uid_t user, const char **name)
{
    const Entry *entry = thread_table_find(programs->users, (pid_t)user);
    if (entry && !entry->revision)
        note_pending(programs, entry);
    *name = entry ? entry->user_name : NULL;
    return entry && entry->revision;
}
