/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "base/error.h"

#include <errno.h>

#include "base/log.h"

static GQuark error_domain(void)
{
    return g_quark_from_static_string("plb");
}

static void set_error(GError **error, PlbError code, const char *format, va_list arguments) G_GNUC_PRINTF(3, 0);
static void set_error(GError **error, PlbError code, const char *format, va_list arguments)
{
    if (error)
        *error = g_error_new_valist(error_domain(), (int)code, format, arguments);
}

bool fail(GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_error(error, PLB_ERROR_FAILED, format, arguments);
    va_end(arguments);
    return false;
}

bool fail_usage(GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_error(error, PLB_ERROR_USAGE, format, arguments);
    va_end(arguments);
    return false;
}

bool fail_errno(GError **error, const char *format, ...)
{
    int cause = errno;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *what = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    fail(error, "%s: %s", what, g_strerror(cause));
    errno = cause;
    return false;
}

int error_report(const GError *error)
{
    log_error("%s", error->message);
    bool usage = error->domain == G_OPTION_ERROR || g_error_matches(error, error_domain(), PLB_ERROR_USAGE);
    return usage ? PLB_ERROR_USAGE : PLB_ERROR_FAILED;
}
