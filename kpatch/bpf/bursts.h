/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Threads that are packed on one CPU wait for each other by design. They are in a burst when one waits through a long
 * turn of another, or when too many queue. Beside an idle CPU, a releaser then gives all of them their masks back, and
 * the daemon narrows each again once the home has been open for a moment and that thread has slept. */
#pragma once

#include "kpatch/bpf/masks.h"

__u32 spills;

/* A home that spills again at once stays open for twice as long, so a lasting peak runs nearly as it would if free. */
static __noinline void spill(__u32 number)
{
    struct probe_cpu *cpu = cpu_state(number);
    __u64 now_ns = bpf_ktime_get_ns();
    if (!cpu || !releasers[0].task || now_ns < cpu->open_until_ns)
        return;
    bool is_relapse = now_ns - cpu->open_until_ns < SPILL_LEAST_OPEN_NS + cpu->open_ns / 4;
    cpu->open_ns = is_relapse ? lesser(2 * cpu->open_ns, SPILL_MOST_OPEN_NS) : SPILL_LEAST_OPEN_NS;
    cpu->open_until_ns = now_ns + cpu->open_ns;
    spills++;
    send_request(releasers[0].cpu == number, PROBE_SPILL | number);
}

static long look_for_burst(__u32 number, void *unused)
{
    struct probe_cpu *cpu = cpu_state(number);
    if (!cpu || !cpu->is_packed)
        return 0;
    const struct probe_cpu *peer = cpu_state(cpu->peer);
    __u64 switches = cpu->switches;
    bool is_stranded = peer && peer->idle_since_ns && rq_runnable_probed((const void *)cpu->rq) > 1;
    if (is_stranded && cpu->stranded_at_switch == switches)
        spill(number);
    cpu->stranded_at_switch = is_stranded ? switches : 0;
    return 0;
}

/* A long turn shows at a switch only once it is over. So while there are bursts, a timer on an idle CPU looks too. */
SEC("perf_event")
int on_burst_timer(void *context)
{
    bpf_loop(cpu_limit, look_for_burst, NULL, 0);
    return 0;
}
