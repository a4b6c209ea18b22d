# SPDX-License-Identifier: GPL-2.0-or-later
"""Cases that need a guest of their own."""

import random

import pytest

from live.rig import AT_ANY_RISK, STEADY, WHILE_FORKING, WITHOUT_BPF
from vm.system import Puppet, Service

pytestmark = pytest.mark.each_kernel
KILLS_OF_EACH_KIND = 50


def start_and_kill(guest, seconds, resting=None):
    """The kill comes that long after there is a journal. The unit `resting` is frozen until the daemon is up, which
    under emulation takes seconds."""
    freezer = resting and f"{resting.cgroup}/cgroup.freeze"
    thaw = f"while [[ ! -e /run/plbd/owner.sock ]]; do kill -0 $!; sleep 0.1; done; echo 0 >{freezer}"
    guest.run(
        f"{f'echo 1 >{freezer}' if resting else ''}\n"
        "nice -n -5 plbd --system 2>/dev/null &\n"
        f"{thaw if resting else ''}\n"
        "while [[ ! -e /run/plbd/journal ]]; do kill -0 $!; sleep 0.05; done\n"
        f"sleep {seconds:.3f}; kill -KILL $!; wait $! || [[ $? == 137 ]]"
    )


def test_isolated_cpus_are_left_out_and_2048_possible_cpus_work(boot, kernel):
    guest = boot(kernel, "isolcpus=3,7 possible_cpus=2048", megabytes=4096)
    if kernel == "6.1":
        assert guest.run("cat /sys/devices/system/cpu/possible") == "0-2047"
    service = Service(guest)
    service.start(*STEADY)
    status = service.status()
    assert [domain["cpus"] for domain in status["topology"]["domains"]] == ["0-2", "4-6"]
    assert status["sources"]["activity"] == "bpf"
    (isolated,) = Puppet(guest, "isolated", "CPUAffinity=3 7").ask("hogs 1")
    hogs = Puppet(guest, "hogs").ask("hogs 2")
    original = guest.mask(1)
    service.await_held(*hogs)
    service.await_reason(isolated, "own_affinity")
    assert not frozenset().union(original, *guest.masks(*hogs)) & {3, 7}
    service.stop()
    assert guest.masks(*hogs, isolated) == [original, original, {3, 7}]


@pytest.mark.parametrize("bpf", ["yes", "no"])
def test_kills_at_random_moments_under_a_forking_load(boot, kernel, bpf, record_figure):
    """100 on each kernel, over both sources. Two CPUs, as eight would make each round take far longer."""
    guest = boot(kernel, cpus=2)
    rotating = ("thresholds.max_lag=100ms", "thresholds.min_stay=0")
    Service(guest).configure(
        *AT_ANY_RISK, *WHILE_FORKING, *rotating, *(() if bpf == "yes" else WITHOUT_BPF), "sources.verdicts=no"
    )
    puppet = Puppet(guest, "storm")
    puppet.ask(f"{puppet.ask('hogs 3')[0]} storm")

    def narrowed():
        return [tid for tid, mask in puppet.masks().items() if mask != {0, 1}]

    moments = random.Random(kernel + bpf)
    left = []
    for index in range(KILLS_OF_EACH_KIND):
        start_and_kill(guest, moments.uniform(0, 0.4), puppet)
        left.append(len(narrowed()))
        if index % 5 == 0:
            # This one finds a journal at once, and dies as it starts or restores.
            start_and_kill(guest, moments.uniform(0, 0.8))
        journal = guest.run("cat /run/plbd/journal || :; plbctl restore")
        assert narrowed() == [], f"after kill {index + 1}, with this journal:\n{journal}"
    record_figure("kills, and the threads that they left to be restored", len(left), sum(left))
    assert sum(map(bool, left)) >= KILLS_OF_EACH_KIND / 2
