/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Errors are GErrors in one domain, whose code is the exit status that they deserve. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef enum {
    PLB_ERROR_FAILED = 1,
    PLB_ERROR_USAGE = 2, /* a wrong call or wrong settings */
} PlbError;

/* Each sets `error` and returns false, so that a caller can `return fail(...)`. */
bool fail(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
bool fail_usage(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Appends the text of the current errno, and leaves errno as it was. */
bool fail_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Logs the error and returns the exit status for it. */
int error_report(const GError *error);
