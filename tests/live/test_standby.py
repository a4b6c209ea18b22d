# SPDX-License-Identifier: GPL-2.0-or-later
"""Under a sched_ext scheduler the daemon stands by. A file stands in for the kernel's own report of one."""

import pytest

from live.rig import STEADY, await_held, mask, with_mounts
from live.test_compare import bpf_descriptors
from live.test_operator import ask
from support import eventually

MOUNTS = '{ mount --bind /sys/kernel/btf "$0/btf"; mount --rbind "$0" /sys/kernel; }'


@pytest.fixture
def state(tmp_path):
    for name in ("btf", "sched_ext"):
        (tmp_path / "kernel" / name).mkdir(parents=True)
    return tmp_path / "kernel" / "sched_ext" / "state"


def test_it_lets_go_says_why_and_comes_back(start_load, start_daemon, two_cpus, state):
    state.write_text("disabled\n")
    load = start_load("hogs 1")
    daemon = start_daemon(load, *STEADY, prefix=with_mounts(MOUNTS, state.parent.parent))
    await_held(*load.tids)
    state.write_text("enabled\n")
    eventually(lambda: daemon.status()["standby"], "it stands by")
    assert (mask(*load.tids), bpf_descriptors(daemon)) == (two_cpus, [])
    assert "standing by: a sched_ext scheduler" in daemon.log
    assert "Standing by: a sched_ext scheduler" in ask(daemon, "status").stdout
    assert "sched_ext" in ask(daemon, "compare", "--live", "10s", expect=1).stderr
    ask(daemon, "resume")
    assert mask(*load.tids) == two_cpus

    state.write_text("disabled\n")
    await_held(*load.tids)
    assert daemon.status()["standby"] is None


def test_one_that_is_there_at_the_start_is_never_interfered_with(start_load, start_daemon, state):
    state.write_text("enabled\n")
    daemon = start_daemon(start_load("hogs 1"), *STEADY, prefix=with_mounts(MOUNTS, state.parent.parent))
    eventually(lambda: daemon.status()["standby"], "it stands by")
    assert daemon.status()["leases"]["taken"] == 0
