/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/http.h"

#include <glib-unix.h>
#include <netdb.h>
#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"

#define MAX_CLIENTS 64
#define MAX_REQUEST_BYTES 8192
#define CLIENT_DEADLINE_SECONDS 15

typedef struct {
    HttpHandler *handler;
    void *context;
    GPtrArray *clients; /* the oldest first */
} Server;

typedef struct {
    Server *server;
    int descriptor;
    guint stream;
    guint deadline;
    char request[MAX_REQUEST_BYTES + 1];
    size_t received;
    GString *reply;
    size_t sent;
} Client;

typedef struct addrinfo AddressList;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AddressList, freeaddrinfo)

static const char *spell_status(HttpStatus status)
{
    switch (status) {
    case HTTP_OK:
        return "OK";
    case HTTP_BAD_REQUEST:
        return "Bad Request";
    case HTTP_NOT_FOUND:
        return "Not Found";
    case HTTP_METHOD_NOT_ALLOWED:
        return "Method Not Allowed";
    default:
        return "Service Unavailable";
    }
}

static void compose_reply(Client *client, bool is_whole)
{
    char *rest = client->request;
    const char *method = strsep(&rest, " ");
    char *target = strsep(&rest, " ");
    bool is_head = g_str_equal(method, "HEAD");
    g_autoptr(GString) body = g_string_new(NULL);
    HttpStatus status = HTTP_BAD_REQUEST;
    if (is_whole && rest && g_str_has_prefix(rest, "HTTP/1."))
        status = is_head || g_str_equal(method, "GET")
                     ? client->server->handler(strsep(&target, "?"), body, client->server->context)
                     : HTTP_METHOD_NOT_ALLOWED;
    /* The version is that of Prometheus's text format, and means nothing to others. */
    g_string_printf(client->reply,
                    "HTTP/1.1 %d %s\r\nAllow: GET, HEAD\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
                    "Content-Length: %zu\r\nConnection: close\r\n\r\n%s",
                    (int)status, spell_status(status), body->len, is_head ? "" : body->str);
}

static void client_free(gpointer pointer)
{
    Client *client = pointer;
    g_source_remove(client->stream);
    g_source_remove(client->deadline);
    close(client->descriptor);
    g_string_free(client->reply, TRUE);
    g_free(client);
}

static gboolean hang_up(gpointer client)
{
    g_ptr_array_remove(((Client *)client)->server->clients, client);
    return G_SOURCE_REMOVE;
}

static gboolean on_writable(int descriptor, GIOCondition events, gpointer context)
{
    Client *client = context;
    ssize_t length =
        send(descriptor, client->reply->str + client->sent, client->reply->len - client->sent, MSG_NOSIGNAL);
    if (length < 0)
        return errno == EAGAIN ? G_SOURCE_CONTINUE : hang_up(client);
    client->sent += (size_t)length;
    return client->sent < client->reply->len ? G_SOURCE_CONTINUE : hang_up(client);
}

static gboolean on_readable(int descriptor, GIOCondition events, gpointer context)
{
    Client *client = context;
    ssize_t length = recv(descriptor, client->request + client->received, MAX_REQUEST_BYTES - client->received, 0);
    if (length <= 0)
        return length < 0 && errno == EAGAIN ? G_SOURCE_CONTINUE : hang_up(client);
    client->received += (size_t)length;
    bool is_whole = strstr(client->request, "\r\n\r\n") || strstr(client->request, "\n\n");
    if (!is_whole && client->received < MAX_REQUEST_BYTES)
        return G_SOURCE_CONTINUE;
    compose_reply(client, is_whole);
    client->stream = g_unix_fd_add(descriptor, G_IO_OUT, on_writable, client);
    return G_SOURCE_REMOVE;
}

static gboolean on_connection(int listener, GIOCondition events, gpointer context)
{
    Server *server = context;
    int descriptor = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (descriptor < 0)
        return G_SOURCE_CONTINUE;
    /* Silent clients must not keep a probe out, or the kubelet would restart the daemon. */
    if (server->clients->len == MAX_CLIENTS)
        hang_up(server->clients->pdata[0]);
    Client *client = g_new0(Client, 1);
    client->server = server;
    client->descriptor = descriptor;
    client->reply = g_string_new(NULL);
    client->stream = g_unix_fd_add(descriptor, G_IO_IN, on_readable, client);
    client->deadline = g_timeout_add_seconds(CLIENT_DEADLINE_SECONDS, hang_up, client);
    g_ptr_array_add(server->clients, client);
    return G_SOURCE_CONTINUE;
}

static int listen_on(const char *host, const char *port)
{
    g_autoptr(AddressList) found = NULL;
    const AddressList hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    if (getaddrinfo(host, port, &hints, &found) != 0) {
        errno = EINVAL;
        return -1;
    }
    int listener = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener < 0)
        return -1;
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (found->ai_family == AF_INET6)
        setsockopt(listener, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    if (bind(listener, found->ai_addr, found->ai_addrlen) < 0 || listen(listener, MAX_CLIENTS) < 0)
        close_descriptor(&listener);
    return listener;
}

static int open_listener(const char *address, GError **error)
{
    g_auto(GStrv) parts = g_regex_split_simple("^(?|\\[(.+)\\]|([^:]*)):(\\d+)$", address, G_REGEX_RAW, 0);
    uint64_t port = 0;
    int listener = -1;
    if (g_strv_length(parts) < 3 || !text_to_u64(parts[2], UINT16_MAX, &port) || port == 0) {
        errno = EINVAL;
    } else {
        listener = listen_on(*parts[1] ? parts[1] : "::", parts[2]);
        if (listener < 0 && !*parts[1] && errno == EAFNOSUPPORT)
            listener = listen_on("0.0.0.0", parts[2]);
    }
    if (listener < 0 && errno == EINVAL)
        fail_usage(error, "\"%.80s\" is not an address with a port: give 127.0.0.1:9753, [::1]:9753, or :9753 for all",
                   address);
    else if (listener < 0)
        fail_errno(error, "cannot listen on %s", address);
    return listener;
}

static gboolean on_signal(gpointer loop)
{
    g_main_loop_quit(loop);
    return G_SOURCE_CONTINUE;
}

bool http_serve(const char *address, HttpHandler *handler, void *context, GError **error)
{
    auto_close int listener = open_listener(address, error);
    if (listener < 0)
        return false;
    g_autoptr(GMainLoop) loop = g_main_loop_new(NULL, FALSE);
    g_autoptr(GPtrArray) clients = g_ptr_array_new_with_free_func(client_free);
    Server server = {handler, context, clients};
    const guint sources[] = {
        g_unix_fd_add(listener, G_IO_IN, on_connection, &server),
        g_unix_signal_add(SIGTERM, on_signal, loop),
        g_unix_signal_add(SIGINT, on_signal, loop),
    };
    log_info("listening on %s", address);
    g_main_loop_run(loop);
    for (size_t i = 0; i < G_N_ELEMENTS(sources); i++)
        g_source_remove(sources[i]);
    return true;
}
