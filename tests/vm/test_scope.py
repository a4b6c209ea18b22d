# SPDX-License-Identifier: GPL-2.0-or-later
"""Whom the service holds, and whose own arrangements it respects."""

import json
import re

import pytest

from live.rig import STEADY
from vm.guest import ALL_CPUS
from vm.system import Puppet, Service, Unit, await_true

MATCHES = [
    "unit=load-chos*.service",
    "cgroup=/system.slice/load-chosen.*",
    "process=systemd-journald",
    "thread=picked",
    "user=alice",
]


def test_rules_by_each_fact_as_an_allow_list_and_as_an_exception(guest, service):
    service.start("balancer.mode=off")
    guest.run("cp /lab/puppet /dev/shm/systemd-journald")
    puppet = Puppet(guest, "chosen", "User=alice", program="/dev/shm/systemd-journald")
    (chosen,) = puppet.ask("hogs 1")
    puppet.ask(f"name {chosen} picked")
    (other,) = Puppet(guest, "other", "User=bob").ask("hogs 1")
    for match in MATCHES:
        for usual, ruled, held, free in (("off", "balance", chosen, other), ("balance", "off", other, chosen)):
            service.reload(*STEADY, f"balancer.mode={usual}", f"rule a.{match}", f"rule a.mode={ruled}")
            await_true(lambda tids=(held, free): [*map(len, guest.masks(*tids))] == [1, 8], f"{match} is {ruled}")


def test_cpu_affinity_allowed_cpus_and_real_time_threads_are_respected(guest, service):
    service.start(*STEADY)
    # First, as it has systemd enable cpusets, and on 6.1 that wipes out every other service's CPUAffinity=.
    (confined,) = Puppet(guest, "confined", "AllowedCPUs=3-5").ask("hogs 1")
    (pinned,) = Puppet(guest, "pinned", "CPUAffinity=0-2").ask("hogs 1")
    (urgent,) = Puppet(guest, "urgent", "CPUSchedulingPolicy=rr").ask("timer")
    service.await_reason(pinned, "own_affinity")
    service.await_reason(urgent, "realtime")
    service.await_held(confined)
    assert guest.mask(confined) < {3, 4, 5}
    assert guest.masks(pinned, urgent) == [{0, 1, 2}, ALL_CPUS]
    service.stop()
    assert guest.masks(pinned, confined, urgent) == [{0, 1, 2}, {3, 4, 5}, ALL_CPUS]


def test_without_trials_threads_under_a_quota_are_left_alone_with_a_reason(guest, service):
    service.start(*STEADY, "balancer.trials=no")
    hogs = Puppet(guest, "quota", "CPUQuota=50%").ask("hogs 4")
    for hog in hogs:
        service.await_reason(hog, "throttled")
    assert set(guest.masks(*hogs)) == {ALL_CPUS}


def test_a_containers_thread_is_held_and_not_the_host_thread_of_its_number(guest, service):
    (namesake,) = Puppet(guest, "namesake", "CPUAffinity=0-5").ask("hogs 1")
    container = Puppet(guest, "container", program="unshare --pid --fork --mount-proc /lab/puppet")
    container.ask("sleepers 0")
    guest.run(f"nsenter --pid --target {max(container.tids())} sysctl kernel.ns_last_pid={namesake - 1}")
    assert container.ask("hogs 1") == [namesake]
    hog = container.outer_tid(namesake)
    service.start(*STEADY)
    service.await_held(hog)
    container.ask(f"{namesake} fork")
    service.await_masks([max(container.tids())])
    service.stop()
    assert guest.masks(hog, namesake) == [ALL_CPUS, set(range(6))]


def test_a_daemon_in_a_container_holds_its_own_threads(guest):
    (outsider,) = Puppet(guest, "outsider").ask("hogs 1")
    settings = " ".join(f"--set {setting}" for setting in STEADY)
    inside = Puppet(guest, "inside", program=f"unshare --pid --fork --mount-proc plbctl run {settings} /lab/puppet")
    hog = inside.outer_tid(*inside.ask("hogs 1"))
    Service(guest).await_held(hog)
    assert guest.mask(outsider) == ALL_CPUS
    verdicts = "unshare --pid --fork --mount-proc plbctl run --output /dev/stdout true | grep Verdicts"
    assert "inside a pid namespace" in guest.run(verdicts)

    # Its journal outlives the container, and must not fail the restore that removing the package makes.
    inside.stop()
    assert "another pid namespace" in guest.run("plbctl restore")
    left = guest.run("dirname /run/plbd-run-*/journal")
    assert guest.attempt(f"plbctl restore --runtime-dir {left}")[0] == 1
    guest.run(f"rm -r {left}")


def test_a_daemon_under_taskset_sees_the_same_domains_and_can_keep_to_a_cgroup(guest, service):
    inside, outside = (Puppet(guest, name).ask("hogs 1")[0] for name in ("inside", "outside"))
    service.configure(*STEADY)
    daemon = Unit(
        guest, "daemon", "plbd --cgroup /system.slice/load-inside.service", "CPUAffinity=1", "KillSignal=TERM"
    )
    service.await_held(inside)
    assert [domain["cpus"] for domain in service.status()["topology"]["domains"]] == ["0-3", "4-7"]
    assert guest.mask(outside) == ALL_CPUS
    daemon.stop()
    assert guest.mask(inside) == ALL_CPUS


def test_a_thread_has_one_owner(guest, service):
    service.start(*STEADY)
    (hog,) = Puppet(guest, "run", program="plbctl run --set balancer.mode=off /lab/puppet").ask("hogs 1")
    service.await_reason(hog, "claimed")
    assert guest.mask(hog) == ALL_CPUS
    status, output = guest.attempt("plbd --system")
    assert (status, "another plbd is running" in output) == (1, True)


def test_compare_live_has_a_clean_off_arm(guest, service):
    service.start(*STEADY)
    (hog,) = Puppet(guest, "hog").ask("hogs 1")
    service.await_held(hog)
    guest.run("rm -f /dev/shm/seen")
    metric = f"grep Cpus_allowed_list /proc/{hog}/status >>/dev/shm/seen; sleep 1; echo ops=1"
    script = (
        f"plbctl compare --json --runs 2 --live 16s --unit load-hog.service --metric-command '{metric}' 2>/dev/null"
    )
    assert "verdict" in json.loads(guest.run(script))
    assert [line.split()[1] == "0-7" for line in guest.run("cat /dev/shm/seen").splitlines()].count(True) == 2
    service.await_held(hog)


@pytest.mark.smoke
def test_other_users_programs_are_examined_under_the_units_limits(guest, service):
    guest.run("install -o alice -m 700 /lab/puppet /home/alice/chosen; install -o alice -m 700 /lab/puppet /home/alice")
    service.start(*STEADY, "rule a.process=/home/alice/chosen", "rule a.mode=off")
    chosen, plain = (
        Puppet(guest, name, "User=alice", program=f"/home/alice/{name}").ask("hogs 1")[0]
        for name in ("chosen", "puppet")
    )
    service.await_reason(chosen, "off")
    service.await_held(plain)
    assert "counted" in service.status()["sources"], "perf events do not open"


def test_a_rule_on_a_unit_or_its_slice_reaches_the_cgroups_below(guest, service):
    puppet = Puppet(guest, "ci", "Delegate=yes")
    (hog,) = puppet.ask("hogs 1")
    guest.run(f"mkdir {puppet.cgroup}/job-7.scope; echo {hog} >{puppet.cgroup}/job-7.scope/cgroup.procs")
    service.start(*STEADY)
    for match in ("unit=load-ci", "unit=system.slice", f"cgroup={puppet.cgroup}"):
        service.reload(*STEADY)
        service.await_held(hog)
        service.reload(*STEADY, f"rule a.{match}", "rule a.mode=off")
        service.await_reason(hog, "off")
    assert service.thread(hog)["unit"] == "load-ci.service"


@pytest.fixture
def link_directory(guest):
    guest.run("mkdir /var/log/containers")
    yield "/var/log/containers"
    guest.run("rm -r /var/log/containers")


@pytest.mark.parametrize("match", ["namespace=bank", "container=vault"])
def test_a_container_is_not_held_before_it_is_named_if_a_rule_could_match(guest, service, link_directory, match):
    """The kubelet makes the link a moment after the container starts. With no kubelet, that moment can last."""
    pod_uid, container_id = "86c170a0-5fca-48f1-876e-910f7c756291", "5e" * 32
    puppet = Puppet(guest, "unnamed")
    (hog,) = puppet.ask("hogs 1")
    cgroup = f"{puppet.cgroup}/kubepods/pod{pod_uid}/{container_id}"
    guest.run(f"mkdir -p {cgroup}; echo {hog} >{cgroup}/cgroup.procs")
    service.start(*STEADY)
    service.await_held(hog)
    assert service.thread(hog)["pod"] is None
    service.reload(*STEADY, f"rule a.{match}", "rule a.mode=off")
    service.await_reason(hog, "unexamined")
    service.await_ticks(10)
    assert (service.thread(hog)["reason"], guest.mask(hog)) == ("unexamined", ALL_CPUS)
    guest.run(f"ln -s /var/log/pods/shop_cart_{pod_uid}/app/0.log {link_directory}/cart_shop_app-{container_id}.log")
    service.await_held(hog)
    assert service.thread(hog)["pod"] == "cart"


def test_a_daemon_in_a_cgroup_namespace_does_not_guess_at_the_cgroups_outside(guest, service):
    (outsider,) = Puppet(guest, "outsider", "CPUQuota=50%").ask("hogs 1")
    settings = " ".join(f"--set {setting}" for setting in STEADY)
    script = f"umount /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup; exec plbd --system {settings}"
    inside = Unit(guest, "inside", f"unshare --cgroup --mount sh -ec '{script}'", "KillSignal=TERM")
    await_true(lambda: guest.attempt("plbctl status")[0] == 0, "it has started")
    service.await_reason(outsider, "unexamined")
    service.await_ticks(10)
    assert (service.thread(outsider)["reason"], guest.mask(outsider)) == ("unexamined", ALL_CPUS)
    inside.stop()


@pytest.fixture
def counted_tids(guest):
    """Gives every thread that a counter was opened on. In a guest each is soon closed, as it costs so much there."""
    tracing = "/sys/kernel/tracing/instances/counters"
    guest.run(f"mkdir {tracing}; echo 1 >{tracing}/events/syscalls/sys_enter_perf_event_open/enable")
    yield lambda: {int(tid, 16) for tid in re.findall(r"pid: (\w+),", guest.run(f"cat {tracing}/trace"))}
    guest.run(f"rmdir {tracing}")


def test_no_counter_is_opened_on_a_thread_that_must_not_be_interrupted(guest, service, counted_tids):
    (urgent,) = Puppet(guest, "realtime", "CPUSchedulingPolicy=rr", "CPUAffinity=7").ask("hogs 1")
    (spared,) = Puppet(guest, "spared").ask("hogs 1")
    service.start(*STEADY, "balancer.mode=off", "rule a.unit=load-realtime load-plain", "rule a.mode=balance")
    service.await_reason(urgent, "realtime")
    service.await_reason(spared, "off")
    (plain,) = Puppet(guest, "plain").ask("hogs 1")
    await_true(lambda: plain in counted_tids(), "the ordinary thread is counted")
    assert not {urgent, spared} & counted_tids()
