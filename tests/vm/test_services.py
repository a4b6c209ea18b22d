# SPDX-License-Identifier: GPL-2.0-or-later
"""Services in a guest with two L3s. It is emulated, so these show where threads are put, and not what that gains."""

import json

import pytest

from live.rig import AT_ANY_RISK, STEADY
from vm.guest import ALL_CPUS, L3_DOMAINS, parse_cpus
from vm.system import Puppet, Unit, await_true


def await_trial(guest, tids):
    """Of the service of just these threads."""

    def find():
        groups = json.loads(guest.run("plbctl trials --json"))["groups"]
        return next((group for group in groups if set(group["threads"]) == set(tids)), None)

    return await_true(find, f"{tids} have had a trial", seconds=120)


def is_in_one_cache(cpus):
    return any(cpus <= cache for cache in L3_DOMAINS)


@pytest.mark.each_kernel
def test_partners_over_tcp_are_found_and_tried(guest, service):
    service.start()
    guest.run("rm -f /dev/shm/ball; mkfifo /dev/shm/ball")
    server = Unit(guest, "echo", "socat TCP-LISTEN:7000,bind=127.0.0.1,reuseaddr,nodelay PIPE")
    # What it receives, it sends again.
    script = "exec 3<>/dev/shm/ball; echo >&3; exec socat TCP:127.0.0.1:7000,nodelay,retry=20 FD:3"
    client = Unit(guest, "client", f"sh -c '{script}'")
    assert await_trial(guest, server.tids() + client.tids())["signal"] in ("requests", "messages")


@pytest.mark.each_kernel
def test_a_long_wait_on_a_packed_cpu_spills(guest, service):
    service.start()
    pair = Puppet(guest, "rally").ask("rally")
    # Short jobs that visit each CPU in turn, so that the pair has to wait for one while other CPUs idle.
    Unit(guest, "visitor", "sh -c 'while :; do seq 0 7 | xargs -I CPU taskset -c CPU true; done'")

    def has_spilt():
        # A plan that loses rests for long, and under emulation that is chance.
        guest.run("plbctl model reset; sleep 3")
        return service.status()["sources"]["spills"] > 0

    await_true(has_spilt, "a burst has spilt", seconds=120)
    service.stop()
    assert set(guest.masks(*pair)) == {ALL_CPUS}


@pytest.mark.each_kernel
def test_a_wide_program_is_tried_on_as_many_cpus_as_its_quota_in_one_cache(guest, service):
    service.start()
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
    service.start(*AT_ANY_RISK)
    # Until both have been found, the first may be held where it was.
    await_true(
        lambda: is_in_one_cache(parse_cpus(await_trial(guest, pairs[0] + pairs[1])["home"])),
        "both have one cache",
        seconds=120,
    )


def test_a_virtual_machines_cpus_are_held_together(guest, service):
    status, output = guest.attempt("modprobe kvm-amd")
    if status != 0:
        pytest.skip(f"this emulator cannot nest a virtual machine: {output}")
    service.start(*STEADY)
    machine = Unit(guest, "machine", "/lab/vcpus")

    def share_a_cache():
        held = [mask for mask in machine.masks().values() if mask != ALL_CPUS]
        return len(held) == 3 and len(set(held)) == 1 and held[0] in L3_DOMAINS

    await_true(share_a_cache, "its three CPUs have one cache")
    guest.run(f"systemctl stop {machine.name}")
