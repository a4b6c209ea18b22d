/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/workers.h"

#include <unistd.h>

#include "base/clock.h"

#define MAX_THREADS 64
#define MAX_WAITING_JOBS 1024
/* A worker has the daemon's priority, so after a job that took longer than this it rests for many times as long. */
#define QUICK_JOB_USEC USEC_PER_MSEC
#define REST_FACTOR 9

typedef struct {
    const JobKind *kind;
    void *data;
    uint64_t round;
} Job;

/* Counted by reference: the daemon has one, and each thread. */
struct Workers {
    GMutex lock;
    GCond progress;
    GHashTable *lanes; /* uid -> Lane */
    GQueue finished;
    uint64_t round;      /* of collection */
    unsigned unfinished; /* of this round's jobs */
    bool closed;
};

typedef struct {
    Workers *workers;
    uid_t user;
    GQueue jobs;
} Lane;

static void job_free(gpointer pointer)
{
    Job *job = pointer;
    job->kind->free(job->data);
    g_free(job);
}

static void workers_clear(gpointer pointer)
{
    Workers *workers = pointer;
    g_queue_clear_full(&workers->finished, job_free);
    g_hash_table_unref(workers->lanes);
    g_cond_clear(&workers->progress);
    g_mutex_clear(&workers->lock);
}

Workers *workers_new(void)
{
    Workers *workers = g_atomic_rc_box_new0(Workers);
    g_mutex_init(&workers->lock);
    g_cond_init(&workers->progress);
    workers->lanes = g_hash_table_new(NULL, NULL);
    return workers;
}

void workers_free(Workers *workers)
{
    g_mutex_lock(&workers->lock);
    workers->closed = true;
    g_mutex_unlock(&workers->lock);
    g_atomic_rc_box_release_full(workers, workers_clear);
}

/* NULL once the lane is empty, and then no more can be added to it. */
static Job *take_job(Lane *lane)
{
    g_mutex_lock(&lane->workers->lock);
    Job *job = lane->workers->closed ? NULL : g_queue_pop_head(&lane->jobs);
    if (!job)
        g_hash_table_remove(lane->workers->lanes, GUINT_TO_POINTER(lane->user));
    g_mutex_unlock(&lane->workers->lock);
    return job;
}

static void hand_back(Workers *workers, Job *job)
{
    g_mutex_lock(&workers->lock);
    g_queue_push_tail(&workers->finished, job);
    if (job->round == workers->round && --workers->unfinished == 0)
        g_cond_signal(&workers->progress);
    g_mutex_unlock(&workers->lock);
}

static gpointer work(gpointer pointer)
{
    Lane *lane = pointer;
    /* A read can be stuck beyond the reach of SIGKILL, and must not then keep the run-time directory locked. */
    close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_UNSHARE);
    for (Job *job; (job = take_job(lane));) {
        uint64_t began_usec = clock_read_usec(CLOCK_THREAD_CPUTIME_ID);
        job->kind->run(job->data);
        uint64_t excess_usec = advance(began_usec + QUICK_JOB_USEC, clock_read_usec(CLOCK_THREAD_CPUTIME_ID));
        hand_back(lane->workers, job);
        if (excess_usec > 0)
            g_usleep(REST_FACTOR * excess_usec);
    }
    g_queue_clear_full(&lane->jobs, job_free);
    g_atomic_rc_box_release_full(lane->workers, workers_clear);
    g_free(lane);
    return NULL;
}

static Lane *open_lane(Workers *workers, uid_t user)
{
    if (g_hash_table_size(workers->lanes) >= MAX_THREADS)
        return NULL;
    Lane *lane = g_new0(Lane, 1);
    *lane = (Lane){workers, user};
    /* It waits for the lock, which the caller has. */
    g_autoptr(GThread) thread = g_thread_try_new("plbd", work, lane, NULL);
    if (!thread) {
        g_free(lane);
        return NULL;
    }
    g_atomic_rc_box_acquire(workers);
    g_hash_table_insert(workers->lanes, GUINT_TO_POINTER(user), lane);
    return lane;
}

bool workers_submit(Workers *workers, uid_t user, const JobKind *kind, void *job)
{
    g_mutex_lock(&workers->lock);
    Lane *lane = g_hash_table_lookup(workers->lanes, GUINT_TO_POINTER(user)) ?: open_lane(workers, user);
    bool accepted = lane && lane->jobs.length < MAX_WAITING_JOBS;
    if (accepted) {
        g_queue_push_tail(&lane->jobs, g_memdup2(&(Job){kind, job, workers->round}, sizeof(Job)));
        workers->unfinished++;
    }
    g_mutex_unlock(&workers->lock);
    if (!accepted)
        kind->free(job);
    return accepted;
}

void workers_collect(Workers *workers, uint64_t patience_usec, void *context)
{
    gint64 deadline = g_get_monotonic_time() + (gint64)patience_usec;
    g_mutex_lock(&workers->lock);
    while (workers->unfinished > 0 && g_cond_wait_until(&workers->progress, &workers->lock, deadline))
        continue;
    GQueue finished = workers->finished;
    g_queue_init(&workers->finished);
    workers->unfinished = 0;
    workers->round++;
    g_mutex_unlock(&workers->lock);
    for (Job *job; (job = g_queue_pop_head(&finished));) {
        job->kind->finish(job->data, context);
        job_free(job);
    }
}
