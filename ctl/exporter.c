/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/exporter.h"

#include <microhttpd.h>
#include <netdb.h>
#include <signal.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"

#define MAX_CLIENTS 64
#define CLIENT_SILENCE_SECONDS 15U
/* However many ask, the daemon is asked no more often. */
#define SCRAPE_LIFETIME_USEC (500 * USEC_PER_MSEC)

/* Only the library's one thread uses it. */
typedef struct {
    Scraper *scrape;
    const char *directory;
    GString *metrics;
    GError *silence;
    uint64_t stale_usec;
    GQueue connections; /* the oldest first */
} Exporter;

typedef struct addrinfo AddressList;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AddressList, freeaddrinfo)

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

static void forget_scrape(Exporter *exporter)
{
    if (exporter->metrics)
        g_string_free(exporter->metrics, TRUE);
    g_clear_error(&exporter->silence);
}

static enum MHD_Result reply(struct MHD_Connection *connection, unsigned status, const char *text)
{
    struct MHD_Response *response = MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    /* The version is that of Prometheus's text format, and means nothing to others. */
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8");
    MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *target,
                                  const char *method, const char *version, const char *body, size_t *body_size,
                                  void **request)
{
    Exporter *exporter = context;
    /* The library passes on a target that is a whole URI, and a request that lacks its host, as they are. */
    g_autoptr(GUri) uri = g_uri_parse(target, G_URI_FLAGS_NONE, NULL);
    const char *path = uri ? g_uri_get_path(uri) : target;
    bool is_probe = g_str_equal(path, "/healthz");
    if (!g_str_equal(version, MHD_HTTP_VERSION_1_0) &&
        !MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_HOST))
        return reply(connection, MHD_HTTP_BAD_REQUEST, "The request has no Host.\n");
    if (!g_str_equal(method, MHD_HTTP_METHOD_GET) && !g_str_equal(method, MHD_HTTP_METHOD_HEAD))
        return reply(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "");
    if (!is_probe && !g_str_equal(path, "/metrics"))
        return reply(connection, MHD_HTTP_NOT_FOUND, "There are only /metrics and /healthz.\n");
    if (clock_now_usec() >= exporter->stale_usec) {
        forget_scrape(exporter);
        exporter->metrics = exporter->scrape(exporter->directory, false, &exporter->silence);
        exporter->stale_usec = clock_now_usec() + SCRAPE_LIFETIME_USEC;
    }
    if (!is_probe)
        return reply(connection, MHD_HTTP_OK, exporter->metrics->str);
    g_autofree char *health = g_strconcat(exporter->silence ? exporter->silence->message : "ok", "\n", NULL);
    return reply(connection, exporter->silence ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_OK, health);
}

/* Silent clients must not keep a probe out, or the kubelet would restart the daemon. So the oldest makes room. */
static void on_connection(void *context, struct MHD_Connection *connection, void **own_context,
                          enum MHD_ConnectionNotificationCode change)
{
    GQueue *connections = &((Exporter *)context)->connections;
    if (change == MHD_CONNECTION_NOTIFY_STARTED)
        g_queue_push_tail(connections, connection);
    else
        g_queue_remove(connections, connection);
    if (connections->length > MAX_CLIENTS)
        shutdown(MHD_get_connection_info(g_queue_pop_head(connections), MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
                 SHUT_RDWR);
}

bool exporter_serve(const char *address, Scraper *scrape, const char *directory, GError **error)
{
    int listener = open_listener(address, error);
    if (listener < 0)
        return false;
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigaddset(&stop, SIGINT);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    Exporter exporter = {scrape, directory};
    struct MHD_Daemon *server =
        MHD_start_daemon(MHD_USE_AUTO_INTERNAL_THREAD, 0, NULL, NULL, on_request, &exporter, MHD_OPTION_LISTEN_SOCKET,
                         listener, MHD_OPTION_CONNECTION_TIMEOUT, CLIENT_SILENCE_SECONDS, MHD_OPTION_NOTIFY_CONNECTION,
                         on_connection, &exporter, MHD_OPTION_END);
    if (!server)
        return fail_errno(error, "cannot serve HTTP on %s", address);
    log_info("listening on %s", address);
    TEMP_FAILURE_RETRY(sigwaitinfo(&stop, NULL));
    MHD_stop_daemon(server);
    forget_scrape(&exporter);
    return true;
}
