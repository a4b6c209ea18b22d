/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pmu/names.h"

#include <perfmon/pfmlib_perf_event.h>
#include <string.h>

const char *names_encode(const char *event, void *attributes, size_t size)
{
    struct perf_event_attr encoded = {.size = sizeof encoded};
    pfm_perf_encode_arg_t argument = {.attr = &encoded, .size = sizeof argument};
    int result = pfm_initialize();
    /* Without the kernel's level, cpu-migrations reads 0. */
    if (result == PFM_SUCCESS)
        result = pfm_get_os_event_encoding(event, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &argument);
    if (result != PFM_SUCCESS)
        return pfm_strerror(result);
    encoded.size = (uint32_t)(size < sizeof encoded ? size : sizeof encoded);
    memset(attributes, 0, size);
    memcpy(attributes, &encoded, encoded.size);
    return NULL;
}
