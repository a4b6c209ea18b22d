# SPDX-License-Identifier: GPL-2.0-or-later
"""Services in a guest with two L3s. It is emulated, so these show where threads are put, and not what that gains."""

import json

import pytest

from live.rig import EAGER, STEADY
from vm.guest import ALL_CPUS, parse_cpus
from vm.system import Puppet, Unit, await_true

CACHES = [frozenset(range(4)), frozenset(range(4, 8))]
JAVA = "java -Xint -cp /lab Spin"
JVMS = {
    "on the host": (JAVA.replace("java", "java -XX:-UseContainerSupport"),),
    "in a container": (f"unshare --pid --fork --mount-proc {JAVA}", "User=root", "AllowedCPUs=1-6"),
}


def await_trial(guest, tids):
    """Of the group of just these threads."""

    def find():
        groups = json.loads(guest.run("plbctl trials --json"))["groups"]
        return next((group for group in groups if set(group["threads"]) == set(tids)), None)

    return await_true(find, f"{tids} have had a trial", seconds=120)


def is_in_one_cache(cpus):
    return any(cpus <= cache for cache in CACHES)


@pytest.mark.each_kernel
def test_partners_over_tcp_are_found_and_tried(guest, service):
    service.start(*EAGER)
    guest.run("rm -f /dev/shm/ball; mkfifo /dev/shm/ball")
    server = Unit(guest, "echo", "socat TCP-LISTEN:7000,bind=127.0.0.1,reuseaddr,nodelay PIPE")
    # What it receives, it sends again.
    script = "exec 3<>/dev/shm/ball; echo >&3; exec socat TCP:127.0.0.1:7000,nodelay,retry=20 FD:3"
    client = Unit(guest, "client", f"sh -c '{script}'")
    assert await_trial(guest, server.tids() + client.tids())["signal"] == "messages"


@pytest.mark.each_kernel
@pytest.mark.parametrize("place", JVMS)
def test_a_jvm_is_held_and_keeps_its_count_of_cpus(guest, service, place):
    service.start(*STEADY)
    java = Unit(guest, "java", *JVMS[place])
    await_true(lambda: 1 in map(len, java.masks().values()), "a thread is held", seconds=180)
    await_true(lambda: service.status()["sources"]["masks_rewritten"] > 50, "its reads are rewritten")
    service.await_ticks(30)
    sources = service.status()["sources"]
    assert (sources["mask_rewrites"], sources["mask_rewrites_missed"]) == ("fexit", 0)
    service.stop()
    assert guest.run(f"systemctl is-active {java.name}") == "active", "availableProcessors() has changed"
    assert min(map(len, java.masks().values())) >= 6


def test_a_jvms_new_threads_keep_their_count_while_the_daemon_is_stalled(guest, service):
    service.start(*STEADY)
    java = Unit(guest, "java", *JVMS["on the host"])
    daemon = service.show("MainPID")

    def stall_with_children_narrowed():
        await_true(lambda: 1 in map(len, java.masks().values()), "a thread is held", seconds=180)
        guest.run(f"kill -STOP {daemon}; sleep 4")
        try:
            assert guest.attempt(f"systemctl is-active {java.name}")[1] == "active", "availableProcessors() has changed"
            return sum(len(mask) == 1 for mask in java.masks().values()) > 1
        finally:
            guest.run(f"kill -CONT {daemon}")

    await_true(stall_with_children_narrowed, "children have had the mask for seconds")


def test_a_jvms_thread_that_cannot_be_moved_is_released(guest, service):
    service.start(*EAGER, "balancer.trials=no")
    java = Unit(guest, "java", *JVMS["on the host"])
    (rival,) = Puppet(guest, "rival", "CPUAffinity=0").ask("hogs 1")

    def homes():
        return {tid: min(mask) for tid, mask in java.masks().items() if len(mask) == 1}

    await_true(homes, "a thread is held", seconds=180)
    # No move can be journalled from here on.
    guest.run(f"prlimit --pid {service.show('MainPID')} --fsize=1")

    def crowd_until_released():
        for home in homes().values():
            guest.run(f"taskset -pc {home} {rival}")
        actions = json.loads(guest.run("plbctl history --json --unit load-java"))["actions"]
        return ("release", "runtime") in {(action["action"], action["reason"]) for action in actions}

    await_true(crowd_until_released, "a move has failed")
    guest.run("sleep 4")
    assert guest.attempt(f"systemctl is-active {java.name}")[1] == "active", "availableProcessors() has changed"
    assert not homes()


def test_masks_are_rewritten_without_fexit_too(guest, service):
    service.start(*STEADY, "sources.verdicts=no")
    java = Unit(guest, "java", *JVMS["on the host"])
    await_true(lambda: service.status()["sources"]["masks_rewritten"] > 1000, "its reads are rewritten", seconds=180)
    service.await_ticks(30)
    assert service.status()["sources"]["mask_rewrites"] == "syscalls"
    assert guest.run(f"systemctl is-active {java.name}") == "active", "availableProcessors() has changed"


@pytest.mark.each_kernel
def test_a_wide_program_is_tried_on_as_many_cpus_as_its_quota_in_one_cache(guest, service):
    service.start(*EAGER)
    puppet = Puppet(guest, "quota", "CPUQuota=150%")
    hogs = puppet.ask("hogs 8")
    trial = await_trial(guest, hogs)
    home = parse_cpus(trial["home"])
    assert len(home) == 2
    assert is_in_one_cache(home)

    # Once the quota has gone, each is a lone thread again.
    puppet.set("CPUQuota=")
    await_true(lambda: len({service.thread(hog).get("group") for hog in hogs[:3]}) == 3, "they are no group")
    service.stop()
    assert set(guest.masks(*hogs)) == {ALL_CPUS}


def test_a_service_that_fits_one_cache_is_tried_in_one(guest, service):
    puppet = Puppet(guest, "pairs")
    pairs = [puppet.ask("pair") for _ in range(2)]
    # They begin in different caches, where the kernel has no cause to move them from.
    for pair, cpus in zip(pairs, ("0-3", "4-7"), strict=True):
        guest.run("; ".join(f"taskset -pc {mask} {tid}" for tid in pair for mask in (cpus, "0-7")))
    service.start(*EAGER)
    for pair in pairs:
        await_trial(guest, pair)
    # Until both have been found, the first may be held where it was.
    holds = [
        action for action in json.loads(guest.run("plbctl history --json"))["actions"] if action["action"] == "hold"
    ]
    homes = [[parse_cpus(hold["home"]) for hold in holds if hold["tid"] == pair[0]] for pair in pairs]
    assert any(is_in_one_cache(first | second) for first, second in zip(*homes, strict=False))


def test_a_virtual_machines_cpus_are_held_together(guest, service):
    status, output = guest.attempt("modprobe kvm-amd")
    if status != 0:
        pytest.skip(f"this emulator cannot nest a virtual machine: {output}")
    service.start(*STEADY)
    machine = Unit(guest, "machine", "/lab/vcpus")

    def share_a_cache():
        held = [mask for mask in machine.masks().values() if mask != ALL_CPUS]
        return len(held) == 3 and len(set(held)) == 1 and held[0] in CACHES

    await_true(share_a_cache, "its three CPUs have one cache")
    guest.run(f"systemctl stop {machine.name}")
