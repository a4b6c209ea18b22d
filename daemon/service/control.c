/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/control.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"
#include "daemon/lease/runtime.h"

#define MAX_CLIENTS_PER_USER 4
#define MAX_UNPRIVILEGED_CLIENTS 8
#define MAX_CLIENTS 12
#define BACKLOG 32
#define CLIENT_DEADLINE_USEC (2 * USEC_PER_SEC)
/* On a crowded machine, both ends can be kept from a CPU for seconds while a long reply is under way. */
#define OWNER_DEADLINE_USEC (20 * USEC_PER_SEC)
#define ADMISSIONS_PER_SECOND 200

struct Control {
    int directory;
    sd_event_source *public_listener;
    sd_event_source *owner_listener;
    GPtrArray *clients; /* the oldest first */
    RequestHandler *handler;
    void *context;
};

typedef struct {
    Control *control;
    uid_t uid;
    sd_event_source *stream;
    sd_event_source *deadline;
    char request[REQUEST_MAX_BYTES + 1];
    size_t received;
    char *reply;
    size_t sent;
} Client;

static bool is_privileged(uid_t uid)
{
    return uid == 0 || uid == geteuid();
}

static void client_free(gpointer pointer)
{
    Client *client = pointer;
    sd_event_source_disable_unref(client->stream);
    sd_event_source_disable_unref(client->deadline);
    g_free(client->reply);
    g_free(client);
}

static int hang_up(Client *client)
{
    g_ptr_array_remove(client->control->clients, client);
    return 0;
}

static int on_stream(sd_event_source *source, int descriptor, uint32_t events, void *context)
{
    Client *client = context;
    if (!client->reply) {
        ssize_t length =
            recv(descriptor, client->request + client->received, sizeof client->request - client->received, 0);
        if (length < 0)
            return errno == EAGAIN ? 0 : hang_up(client);
        client->received += (size_t)length;
        if (length > 0 && client->received <= REQUEST_MAX_BYTES && !memchr(client->request, '\n', client->received))
            return 0;
        const Control *control = client->control;
        client->reply = request_answer(client->request, client->received, is_privileged(client->uid), control->handler,
                                       control->context);
        sd_event_source_set_io_events(source, EPOLLOUT);
        if (is_privileged(client->uid))
            sd_event_source_set_time_relative(client->deadline, OWNER_DEADLINE_USEC);
    }
    const char *rest = client->reply + client->sent;
    ssize_t length = send(descriptor, rest, strlen(rest), MSG_NOSIGNAL);
    if (length < 0)
        return errno == EAGAIN ? 0 : hang_up(client);
    client->sent += (size_t)length;
    return client->reply[client->sent] ? 0 : hang_up(client);
}

static int on_deadline(sd_event_source *source, uint64_t now_usec, void *client)
{
    return hang_up(client);
}

static guint count_clients_of(const Control *control, uid_t uid)
{
    guint count = 0;
    for (guint i = 0; i < control->clients->len; i++)
        count += ((Client *)control->clients->pdata[i])->uid == uid;
    return count;
}

/* When the places are taken, the user who has most gives up the oldest. One who has none always gets a place, so no
 * number of users can keep another out by holding theirs. */
static bool make_room_for(Control *control, uid_t uid)
{
    if (is_privileged(uid))
        return control->clients->len < MAX_CLIENTS;
    guint own = count_clients_of(control, uid);
    if (own >= MAX_CLIENTS_PER_USER)
        return false;
    if (control->clients->len < MAX_UNPRIVILEGED_CLIENTS)
        return true;
    Client *yielder = NULL;
    guint most = 0;
    for (guint i = 0; i < control->clients->len; i++) {
        Client *client = control->clients->pdata[i];
        guint count = is_privileged(client->uid) ? 0 : count_clients_of(control, client->uid);
        if (count > most) {
            yielder = client;
            most = count;
        }
    }
    /* Two users with nearly equal shares would otherwise take a place from each other without end. */
    if (!yielder || (own > 0 && most <= own + 1))
        return false;
    hang_up(yielder);
    return true;
}

/* Takes over the descriptor. */
static void admit(Control *control, sd_event *loop, int descriptor, uid_t uid)
{
    Client *client = g_new0(Client, 1);
    client->control = control;
    client->uid = uid;
    g_ptr_array_add(control->clients, client);
    if (sd_event_add_time_relative(loop, &client->deadline, CLOCK_MONOTONIC, CLIENT_DEADLINE_USEC, 0, on_deadline,
                                   client) < 0 ||
        sd_event_add_io(loop, &client->stream, descriptor, EPOLLIN, on_stream, client) < 0) {
        close(descriptor);
        hang_up(client);
        return;
    }
    sd_event_source_set_io_fd_own(client->stream, true);
    /* A request that came during a long tick is not late. */
    sd_event_source_set_priority(client->deadline, SD_EVENT_PRIORITY_IDLE);
}

/* Admits one client. Refusals are cheap and do not count against the rate: if they did, users who have their share
 * could keep the queue full, and nobody else could join it. */
static int on_connection(sd_event_source *source, int listener, uint32_t events, void *context)
{
    Control *control = context;
    for (int refused = 0; refused < BACKLOG; refused++) {
        auto_close int descriptor = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        struct ucred peer;
        socklen_t size = sizeof peer;
        if (descriptor < 0 || getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
            break;
        if (make_room_for(control, peer.uid)) {
            admit(control, sd_event_source_get_event(source), steal_descriptor(&descriptor), peer.uid);
            break;
        }
    }
    return 0;
}

static bool listen_on(Control *control, sd_event *loop, const char *name, mode_t mode, sd_event_source **source)
{
    auto_close int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = runtime_socket_address(control->directory, name);
    unlinkat(control->directory, name, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        fchmodat(control->directory, name, mode, 0) < 0 || listen(listener, BACKLOG) < 0)
        return false;
    int result = sd_event_add_io(loop, source, listener, EPOLLIN, on_connection, control);
    if (result < 0) {
        errno = -result;
        return false;
    }
    sd_event_source_set_io_fd_own(*source, steal_descriptor(&listener) >= 0);
    sd_event_source_set_priority(*source, SD_EVENT_PRIORITY_IDLE);
    sd_event_source_set_ratelimit(*source, USEC_PER_SEC / 10, ADMISSIONS_PER_SECOND / 10);
    return true;
}

Control *control_open(sd_event *loop, const char *directory, RequestHandler *handler, void *context, GError **error)
{
    Control *control = g_new(Control, 1);
    *control =
        (Control){.clients = g_ptr_array_new_with_free_func(client_free), .handler = handler, .context = context};
    control->directory = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (control->directory >= 0 && listen_on(control, loop, RUNTIME_OWNER_SOCKET, 0600, &control->owner_listener) &&
        listen_on(control, loop, RUNTIME_PUBLIC_SOCKET, 0666, &control->public_listener))
        return control;
    fail_errno(error, "cannot listen in %s", directory);
    control_close(control);
    return NULL;
}

void control_close(Control *control)
{
    g_ptr_array_unref(control->clients);
    sd_event_source_disable_unref(control->public_listener);
    sd_event_source_disable_unref(control->owner_listener);
    runtime_remove_sockets(control->directory);
    close_descriptor(&control->directory);
    g_free(control);
}
