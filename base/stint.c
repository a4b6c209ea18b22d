/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "base/stint.h"

#include <errno.h>
#include <glib.h>

#include "base/clock.h"

/* About what it takes to attach one program, which cannot be split. */
#define STINT_USEC 100
/* A server that is three quarters busy works off the queue of a stint in this time. */
#define BREAK_USEC (3 * STINT_USEC)
/* A tick that has so much to do goes on without breaks, as half a placement is worse than none or all of it. */
#define LONGEST_SPAN_USEC (20 * USEC_PER_MSEC)

static uint64_t stint_began_usec;
static uint64_t breaks_until_usec;

void stints_begin(bool are_wanted)
{
    stint_began_usec = clock_now_usec();
    breaks_until_usec = are_wanted ? stint_began_usec + LONGEST_SPAN_USEC : 0;
}

void stints_end(void)
{
    breaks_until_usec = 0;
}

void stint_end_if_long(void)
{
    uint64_t now_usec = clock_now_usec();
    if (now_usec < stint_began_usec + STINT_USEC || now_usec >= breaks_until_usec)
        return;
    int cause = errno;
    g_usleep(BREAK_USEC);
    errno = cause;
    stint_began_usec = clock_now_usec();
}
