/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/priority.h"

#include <sched.h>
#include <sys/resource.h>

#define OUR_NICE (-20)

void priority_raise(void)
{
    if (getpriority(PRIO_PROCESS, 0) == 0 && sched_getscheduler(0) == SCHED_OTHER &&
        sched_setscheduler(0, SCHED_OTHER | SCHED_RESET_ON_FORK, &(struct sched_param){0}) == 0)
        setpriority(PRIO_PROCESS, 0, OUR_NICE);
}
