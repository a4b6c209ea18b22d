/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "accel/channel.h"

#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/un.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"

#define COMPILE_WAIT_USEC (ACCEL_PATIENCE_SECONDS * USEC_PER_SEC)
#define TOLERANCE 1e-5F
/* As many as the widest vector holds, so they cost the CPU what one row would. */
#define SPOT_CHECKS 16

Channel *channel_connect(const char *path, GError **error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (g_strlcpy(address.sun_path, path, sizeof address.sun_path) >= sizeof address.sun_path) {
        fail(error, "%s is too long for the path of a socket", path);
        return NULL;
    }
    Channel *channel = g_new0(Channel, 1);
    channel->socket = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (channel->socket >= 0 && connect(channel->socket, (struct sockaddr *)&address, sizeof address) == 0)
        return channel;
    fail_errno(error, "cannot reach plb-accel at %s", path);
    channel_close(channel);
    return NULL;
}

void channel_close(Channel *channel)
{
    if (channel->memory)
        munmap(channel->memory, sizeof *channel->memory);
    close_descriptor(&channel->socket);
    g_free(channel);
}

void channel_interrupt(const Channel *channel)
{
    shutdown(channel->socket, SHUT_RDWR);
}

/* `memory` is a descriptor to pass, or -1. */
static bool send_request(Channel *channel, size_t count, int memory, GError **error)
{
    AccelRequest request = {ACCEL_VERSION, (uint32_t)count, ++channel->sequence, channel->awaits_idle};
    DescriptorMessage control = {.header = {CMSG_LEN(sizeof memory), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &memory, sizeof memory);
    struct msghdr message = {.msg_iov = &(struct iovec){&request, sizeof request},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = memory < 0 ? 0 : sizeof control};
    /* One that has ended may have said why. */
    return sendmsg(channel->socket, &message, MSG_NOSIGNAL) >= 0 || errno == EPIPE ||
           fail_errno(error, "plb-accel has gone");
}

static bool await_reply(Channel *channel, uint64_t wait_usec, GError **error)
{
    struct timespec wait = {(time_t)(wait_usec / USEC_PER_SEC), (long)(wait_usec % USEC_PER_SEC * NSEC_PER_USEC)};
    if (ppoll(&(struct pollfd){channel->socket, POLLIN}, 1, &wait, NULL) <= 0)
        return fail(error, "plb-accel did not answer within %g ms", (double)wait_usec / USEC_PER_MSEC);
    AccelReply *reply = &channel->reply;
    ssize_t length = recv(channel->socket, reply, sizeof *reply, MSG_TRUNC);
    reply->text[sizeof reply->text - 1] = '\0';
    if (length <= 0)
        return fail(error, "plb-accel has gone");
    if (length != sizeof *reply || reply->version != ACCEL_VERSION)
        return fail(error, "plb-accel does not speak version %d of the protocol", ACCEL_VERSION);
    if (reply->state == ACCEL_BUSY || reply->state == ACCEL_UNUSED) {
        channel->parting = reply->state;
        return fail(error, "%s", reply->text);
    }
    if (reply->state != ACCEL_OK)
        return fail(error, "plb-accel failed: %s", reply->text);
    return reply->sequence == channel->sequence || fail(error, "plb-accel answered another request");
}

bool channel_send_model(Channel *channel, const Model *model, GError **error)
{
    /* If the helper could shrink it, our next access would be a SIGBUS. */
    auto_close int memory = memfd_create("plb-accel", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    bool is_sealed = memory >= 0 && ftruncate(memory, sizeof(SharedMemory)) == 0 &&
                     fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0;
    void *mapping = is_sealed ? mmap(NULL, sizeof(SharedMemory), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0) : NULL;
    if (!mapping || mapping == MAP_FAILED)
        return fail_errno(error, "cannot make memory to share with plb-accel");
    channel->memory = mapping;
    channel->columns = columns_find(model);
    size_t length = 0;
    const char *text = g_bytes_get_data(model->text, &length);
    g_assert(length <= MODEL_MAX_BYTES);
    memcpy(channel->memory->model, text, length);
    /* The last seal leaves the two mappings writable, but forbids holes, whose making would hold up our page faults. */
    return send_request(channel, length, memory, error) && await_reply(channel, COMPILE_WAIT_USEC, error) &&
           (fcntl(memory, F_ADD_SEALS, F_SEAL_FUTURE_WRITE) == 0 || fail_errno(error, "cannot seal the shared memory"));
}

bool channel_check_risk(Risk theirs, Risk ours, GError **error)
{
    return (fabsf(theirs.forced - ours.forced) <= TOLERANCE && fabsf(theirs.any - ours.any) <= TOLERANCE) ||
           fail(error, "plb-accel gave the risks %.6f and %.6f where the CPU gives %.6f and %.6f", theirs.forced,
                theirs.any, ours.forced, ours.any);
}

static bool check_batch(const Model *model, const Batch *batch, GError **error)
{
    for (const Risk *risk = batch->risks; risk < batch->risks + batch->count; risk++)
        if (!(risk->forced >= 0 && risk->forced <= 1 && risk->any >= 0 && risk->any <= 1))
            return fail(error, "plb-accel gave a risk that is not from 0 to 1");
    /* Evenly spread from a random start, so that a wrong stretch is found at once and a wrong row in time. */
    size_t count = MIN(batch->count, SPOT_CHECKS);
    size_t start = g_random_int();
    size_t picks[SPOT_CHECKS];
    const FeatureRow *rows[SPOT_CHECKS] = {0};
    Risk ours[SPOT_CHECKS];
    for (size_t i = 0; i < count; i++) {
        picks[i] = (start + i * batch->count / count) % batch->count;
        rows[i] = batch->rows[picks[i]];
    }
    model_predict(model, rows, count, ours);
    for (size_t i = 0; i < count; i++)
        if (!channel_check_risk(batch->risks[picks[i]], ours[i], error))
            return false;
    return true;
}

bool channel_score(Channel *channel, const Model *model, const Batch *batch, uint64_t wait_usec, double *cost_usec,
                   GError **error)
{
    uint64_t began_usec = clock_now_usec();
    uint64_t our_usec = clock_read_usec(CLOCK_THREAD_CPUTIME_ID);
    uint64_t their_usec = channel->reply.cpu_usec;
    const Columns *columns = &channel->columns;
    float *value = channel->memory->rows;
    for (size_t i = 0; i < batch->count; i++) {
        for (int column = 0; column < columns->count; column++)
            *value++ = batch->rows[i]->values[columns->sources[column]];
        /* Else the last batch's answer could pass for this one's. */
        channel->memory->risks[i] = (Risk){NAN, NAN};
    }
    if (!send_request(channel, batch->count, -1, error) || !await_reply(channel, wait_usec, error))
        return false;
    /* We check a copy, as the helper can still write to the original. */
    memcpy(batch->risks, channel->memory->risks, batch->count * sizeof(Risk));
    if (!check_batch(model, batch, error))
        return false;
    double cpu_usec = (double)(clock_read_usec(CLOCK_THREAD_CPUTIME_ID) - our_usec) +
                      (double)advance(their_usec, channel->reply.cpu_usec);
    *cost_usec = fmax((double)(clock_now_usec() - began_usec), cpu_usec);
    return true;
}
