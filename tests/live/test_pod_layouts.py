# SPDX-License-Identifier: GPL-2.0-or-later
"""A rule for a pod holds in any layout of cgroups. The node's files are made up, in the daemon's mount namespace."""

import subprocess
from pathlib import Path

import pytest

from live.rig import STEADY, with_mounts
from support import eventually

POD, ID, UNKNOWN_ID = "5c1e7a90-3b2d-4f68-a1c4-92d07e6b3f15", "ab12cd34" * 8, "7d40c9e2" * 8
RUNTIME = "0::/system.slice/containerd.service\n"
OPT_OUT = ("rule cluster.namespace=kube-system", "rule cluster.mode=off")
MOUNTS = 'mount --bind "$0/log" /var/log && mount --bind "$0/cgroup" /proc/{0}/task/{0}/cgroup'


@pytest.fixture
def watch(start_load, start_daemon, needs_bpf, tmp_path):
    def start(cgroup, *settings):
        links = tmp_path / "log" / "containers"
        links.mkdir(parents=True)
        (links / f"dns-0_kube-system_dns-{ID}.log").symlink_to(f"/var/log/pods/kube-system_dns-0_{POD}/dns/0.log")
        (tmp_path / "cgroup").write_text(cgroup)
        load = start_load(prefix=("sh", "-c"), program="while :; do :; done")
        return load.pid, start_daemon(load, *STEADY, *settings, prefix=with_mounts(MOUNTS.format(load.pid), tmp_path))

    return start


@pytest.mark.parametrize(
    "cgroup", [f"2:memory:/kubepods/burstable/pod{POD}/{ID}\n{RUNTIME}", f"0::/k8s.io/{ID}\n"], ids=["hybrid", "no QoS"]
)
def test_a_container_is_found_by_its_id(watch, cgroup):
    pid, daemon = watch(cgroup, *OPT_OUT)
    daemon.await_reason(pid, "off")
    assert (daemon.thread(pid)["container"], daemon.status()["leases"]["taken"]) == ("dns", 0)


@pytest.mark.parametrize("cgroup", [f"0::/k8s.io/{UNKNOWN_ID}\n", f"2:pids:/kubepods/odd/name\n{RUNTIME}"])
def test_one_that_cannot_be_named_is_left_alone_and_the_status_says_so(watch, cgroup):
    pid, daemon = watch(cgroup, *OPT_OUT)
    eventually(lambda: daemon.hindrances() == ["unexamined"], "it is hindered")
    daemon.await_ticks(1)
    assert (daemon.thread(pid)["reason"], daemon.status()["leases"]["taken"]) == ("unexamined", 0)


def test_but_not_for_a_rule_that_cannot_match_it(watch):
    _, daemon = watch(f"0::/k8s.io/{UNKNOWN_ID}\n", *OPT_OUT, "rule cluster.process=coredns")
    eventually(lambda: daemon.status()["leases"]["taken"], "it is held")


def test_a_pid_namespace_may_be_a_container_too(start_load, start_daemon, needs_bpf):
    prefix = ("unshare", "--pid", "--kill-child")
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("this needs to make a pid namespace")
    load = start_load(prefix=(*prefix, "sh", "-c"), program="while :; do :; done")
    inner = int(eventually(Path(f"/proc/{load.pid}/task/{load.pid}/children").read_text, "it has started"))
    daemon = start_daemon(load, *STEADY, *OPT_OUT, "thresholds.min_age=0")
    daemon.await_reason(inner, "unexamined")
    daemon.await_ticks(1)
    assert (daemon.thread(inner)["reason"], daemon.status()["leases"]["taken"]) == ("unexamined", 0)
