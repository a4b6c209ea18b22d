/* SPDX-License-Identifier: GPL-2.0-or-later */
/* As much of an HTTP server as a probe and a scrape need: GET and HEAD, one to a connection. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef enum {
    HTTP_OK = 200,
    HTTP_BAD_REQUEST = 400,
    HTTP_NOT_FOUND = 404,
    HTTP_METHOD_NOT_ALLOWED = 405,
    HTTP_UNAVAILABLE = 503,
} HttpStatus;

/* Appends plain text to `body`. The path has no query. */
typedef HttpStatus HttpHandler(const char *path, GString *body, void *context);

/* Serves until SIGTERM or SIGINT. `address` is IPV4:PORT, [IPV6]:PORT, or :PORT for every address. */
bool http_serve(const char *address, HttpHandler *handler, void *context, GError **error);
