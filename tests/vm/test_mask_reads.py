# SPDX-License-Identifier: GPL-2.0-or-later
"""A read of a narrowed mask waits, under each kind of watch and each way in which a kernel preempts."""

import json

import pytest

from live.rig import STEADY, WHILE_FORKING
from vm.guest import ALL_CPUS
from vm.system import Puppet, Unit, await_true

PREEMPTION = "/sys/kernel/debug/sched/preempt"
UNIT_DROP_IN = "/run/systemd/system/plbd.service.d"
# What takes the better watches away: fentry goes with the verdicts, and kprobes need perf events.
WATCHES = {
    "fentry": ((), ()),
    "kprobe": (("sources.verdicts=no",), ()),
    "syscalls": (("sources.verdicts=no",), ("SystemCallFilter=~perf_event_open",)),
}
JAVA = "java -Xint -cp /lab Spin"
JVMS = {
    "on the host": (JAVA.replace("java", "java -XX:-UseContainerSupport"),),
    "in a container": (f"unshare --pid --fork --mount-proc {JAVA}", "User=root", "AllowedCPUs=1-6"),
}


@pytest.fixture
def restrict_unit(guest):
    def restrict(*lines):
        text = "\\n".join(["[Service]", *lines])
        guest.run(f"mkdir -p {UNIT_DROP_IN}; printf '{text}\\n' >{UNIT_DROP_IN}/lab.conf; systemctl daemon-reload")

    yield restrict
    guest.run(f"systemctl stop plbd; rm -rf {UNIT_DROP_IN}; systemctl daemon-reload")


@pytest.fixture
def preemption(request, guest):
    before = guest.run(f"sed -E 's/.*\\((.*)\\).*/\\1/' {PREEMPTION}")
    if request.param != "default" and guest.attempt(f"echo {request.param} >{PREEMPTION}")[0] != 0:
        pytest.skip(f"this kernel has no preempt={request.param}, only: {guest.run(f'cat {PREEMPTION}')}")
    yield request.param
    guest.run(f"echo {before} >{PREEMPTION}")


def cpus_in_homes(status):
    return ",".join(domain["cpus"] for domain in status["topology"]["domains"])


class TestOnTwoCpus:
    """Here each of the guest's CPUs has one of the host's, so that they really read at the same time."""

    @pytest.fixture
    def guest(self, boot, kernel):
        return boot(kernel, cpus=2)

    def read_together(self, guest, mode="together"):
        return json.loads(guest.run(f"systemd-run --quiet --pipe /lab/mask_reads {mode} 3 200000 40 90"))

    @pytest.mark.each_kernel
    @pytest.mark.parametrize("watch", WATCHES)
    @pytest.mark.parametrize("preemption", ["default", "none", "full"], indirect=True)
    def test_readers_on_every_cpu_at_once(self, guest, service, restrict_unit, preemption, watch, record_figure):
        settings, restrictions = WATCHES[watch]
        restrict_unit(*restrictions)
        service.start(*settings, "thresholds.risk=0")
        seen = self.read_together(guest)
        status = service.status()
        sources = status["sources"]
        record_figure("homes, reads, at once", cpus_in_homes(status), seen["reads"], seen["at_once"], seen["cpu_us"])
        assert (sources["mask_reads"], seen["wrong"], sources["mask_wait_timeouts"]) == (watch, 0, 0)
        if "mask_reads" in sources["lacks"]:
            assert preemption == "none"
            assert (cpus_in_homes(status), seen["at_once"]) == ("1", 0)
        else:
            assert seen["at_once"] > 0

    @pytest.mark.parametrize("watch", WATCHES)
    def test_32_bit_readers_on_every_cpu_at_once(self, guest, service, restrict_unit, watch):
        settings, restrictions = WATCHES[watch]
        restrict_unit(*restrictions)
        service.start(*settings, "thresholds.risk=0")
        seen = self.read_together(guest, "compat")
        assert (seen["at_once"] > 0, seen["wrong"], service.status()["sources"]["mask_wait_timeouts"]) == (True, 0, 0)


@pytest.mark.each_kernel
@pytest.mark.parametrize("preemption", ["none"], indirect=True)
def test_where_a_waiter_cannot_be_preempted_one_cpu_is_in_no_home(guest, service, preemption):
    service.start(*STEADY)
    puppet = Puppet(guest, "readers", "User=alice")
    (hog,) = puppet.ask("hogs 1")
    # A lone thread on a CPU that is in no home is left there.
    guest.run(f"taskset -pc 6 {hog}; taskset -pc 0-7 {hog}")
    service.await_held(hog)
    assert cpus_in_homes(service.status()) == "1-3,4-7"
    assert "CPU 0 is left out of every home" in guest.run("plbctl doctor --watch 0s")
    service.await_held(hog)
    assert puppet.ask(f"{hog} look") == [len(ALL_CPUS)]

    # It follows the CPUs that may be used, and a reload that changes nothing resets nothing.
    service.reload(*STEADY, "topology.cpus=2-7")
    assert cpus_in_homes(service.status()) == "3,4-7"
    guest.run(f"taskset -pc 6 {hog}; taskset -pc 0-7 {hog}")
    service.await_held(hog)
    before = guest.run("plbctl history | grep -c reset || :")
    service.reload(*STEADY, "topology.cpus=2-7")
    assert guest.run("plbctl history | grep -c reset || :") == before


@pytest.mark.smoke
@pytest.mark.each_kernel
def test_reads_and_births_of_a_held_thread(guest, service):
    service.start(*STEADY)
    sources = service.status()["sources"]
    assert (sources["mask_reads"], sources["lacks"].get("mask_reads")) == ("fentry", None)
    assert (
        guest.run(f"ps -L -p {service.show('MainPID')} -o comm=,class= | grep FF").split()[::2] == ["plbd-releaser"] * 2
    )
    puppet = Puppet(guest, "reader", "User=alice")
    (hog,) = puppet.ask("hogs 1")
    for deed in ("look", "look32", "nproc"):
        service.await_held(hog)
        assert puppet.ask(f"{hog} {deed}") == [len(ALL_CPUS)]
    service.await_held(hog)
    service.await_masks(puppet.ask(f"{hog} ring"))
    service.await_held(hog)
    puppet.ask(f"{hog} pin")
    service.await_reason(hog, "own_affinity")
    service.stop()
    assert len(guest.mask(hog)) == 1


@pytest.mark.each_kernel
def test_a_flood_of_reads_and_a_stopped_daemon_stall_nothing(guest, service):
    service.start(*STEADY)
    puppet = Puppet(guest, "reader", "User=alice")
    flooder, hog = puppet.ask("hogs 2")
    service.await_held(flooder, hog)
    puppet.ask(f"{flooder} flood")
    service.await_reason(flooder, "runtime")
    before = service.status()["sources"]
    service.await_ticks(5)
    service.await_held(hog)
    after = service.status()["sources"]
    assert after["mask_waits"] - before["mask_waits"] < (after["mask_reads_seen"] - before["mask_reads_seen"]) / 100

    puppet.ask(f"{hog} look")
    service.await_held(hog)
    before = service.status()["sources"]
    guest.run(f"kill -STOP {service.show('MainPID')}; sleep 0.5")
    assert [puppet.ask(f"{hog} look") for _ in range(5)] == [[1]] * 5
    guest.run(f"kill -CONT {service.show('MainPID')}")
    after = service.status()["sources"]
    assert after["mask_wait_timeouts"] - before["mask_wait_timeouts"] == 1
    assert after["mask_waits"] - before["mask_waits"] == 1


def test_without_a_real_time_policy_reads_still_wait_and_doctor_says_so(guest, service, restrict_unit):
    restrict_unit("RestrictRealtime=yes")
    service.start(*STEADY)
    puppet = Puppet(guest, "reader")
    (hog,) = puppet.ask("hogs 1")
    service.await_held(hog)
    assert puppet.ask(f"{hog} look") == [len(ALL_CPUS)]
    assert "a real-time policy is refused" in guest.run("plbctl doctor --watch 0s")


@pytest.mark.each_kernel
@pytest.mark.parametrize("place", JVMS)
def test_a_jvm_is_held_and_keeps_its_count_of_cpus(guest, service, place):
    service.start(*STEADY, *WHILE_FORKING)
    java = Unit(guest, "java", *JVMS[place])
    await_true(lambda: service.status()["sources"]["mask_waits"] >= 20, "its reads have waited", seconds=180)
    service.stop()
    assert guest.run(f"systemctl is-active {java.name}") == "active", "availableProcessors() has changed"
    assert min(map(len, java.masks().values())) >= 6
