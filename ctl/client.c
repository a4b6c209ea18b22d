/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/client.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/log.h"
#include "daemon/lease/runtime.h"

/* In a crowd, a user can lose the connection before the request is sent. Users change nothing, so may ask again. */
#define USER_ATTEMPTS 5

static int connect_to(const char *directory, uint64_t patience_usec, bool *is_owner, GError **error)
{
    auto_close int folder = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    auto_close int stream = folder < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    *is_owner = stream >= 0 && faccessat(folder, RUNTIME_OWNER_SOCKET, W_OK, AT_EACCESS) == 0;
    struct sockaddr_un address =
        runtime_socket_address(folder, *is_owner ? RUNTIME_OWNER_SOCKET : RUNTIME_PUBLIC_SOCKET);
    struct timeval patience = {(time_t)(patience_usec / USEC_PER_SEC), (suseconds_t)(patience_usec % USEC_PER_SEC)};
    if (stream >= 0 && setsockopt(stream, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0 &&
        setsockopt(stream, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0 &&
        connect(stream, (struct sockaddr *)&address, sizeof address) == 0)
        return steal_descriptor(&stream);
    if (errno == ENOENT)
        fail(error, "no plbd is running in %s: start it with systemctl start plbd, or give --runtime-dir", directory);
    else if (errno == ECONNREFUSED)
        fail(error, "the plbd in %s has died: give its masks back with plbctl restore", directory);
    else
        fail_errno(error, "cannot reach the plbd in %s", directory);
    return -1;
}

/* False if the daemon is silent for too long. The reply stays empty if it hangs up. */
static bool exchange(int stream, json_object *members, GString *reply)
{
    g_autofree char *request = g_strconcat(json_compact(members), "\n", NULL);
    ssize_t length = send(stream, request, strlen(request), MSG_NOSIGNAL);
    for (char chunk[65536]; length > 0 && (length = recv(stream, chunk, sizeof chunk, 0)) > 0;)
        g_string_append_len(reply, chunk, length);
    return length >= 0 || errno != EAGAIN;
}

static bool fetch_reply(const char *directory, json_object *request, uint64_t patience_usec, GString *reply,
                        GError **error)
{
    bool is_owner = false;
    for (int attempt = 0; attempt < USER_ATTEMPTS && !is_owner; attempt++) {
        auto_close int stream = connect_to(directory, patience_usec, &is_owner, error);
        if (stream < 0)
            return false;
        if (!exchange(stream, request, reply))
            return fail(error, "plbd did not answer within %g s: is it stopped?", usec_to_seconds(patience_usec));
        if (reply->len > 0)
            return true;
    }
    return fail(error, "plbd hung up: it is stopping, or has too many clients");
}

json_object *client_request(const char *command)
{
    json_object *request = json_object_new_object();
    json_set_text(request, "command", command);
    return request;
}

json_object *client_ask(const char *directory, const char *command, GError **error)
{
    g_autoptr(json_object) request = client_request(command);
    return client_send(directory, request, error);
}

static json_object *send_within(const char *directory, json_object *request, uint64_t patience_usec, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    if (!fetch_reply(directory ?: runtime_default_directory(), request, patience_usec, text, error))
        return NULL;
    g_autoptr(json_object) reply = json_parse_object(text->str, text->len, error);
    if (reply && json_get(reply, "warning"))
        log_warning("%s", json_get_text(reply, "warning"));
    if (!reply || !json_get(reply, "error"))
        return g_steal_pointer(&reply);
    if (json_get_int(reply, "exit_status") == PLB_ERROR_USAGE)
        fail_usage(error, "%s", json_get_text(reply, "error"));
    else
        fail(error, "%s", json_get_text(reply, "error"));
    return NULL;
}

json_object *client_send(const char *directory, json_object *request, GError **error)
{
    return send_within(directory, request, CLIENT_PATIENCE_USEC, error);
}

json_object *client_ask_brief_status(const char *directory, int most_held, uint64_t patience_usec, GError **error)
{
    g_autoptr(json_object) request = client_request("status");
    json_set_int(request, "most_held", most_held);
    return send_within(directory, request, patience_usec, error);
}

json_object *client_ask_summary(const char *directory, GError **error)
{
    return client_ask_brief_status(directory, 0, CLIENT_PATIENCE_USEC, error);
}

json_object *client_suspend(const char *directory, const char *cpus, GError **error)
{
    g_autoptr(json_object) request = client_request("suspend");
    json_set_text(request, "cpus", cpus);
    return client_send(directory, request, error);
}
